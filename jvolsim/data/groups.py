"""Files that keep each time step, or each run, in a numbered group: step_0/u, step_1/u, and so on."""

import collections
import dataclasses
import re
from collections.abc import Mapping

from jvolsim.data.axes import TRAJECTORY
from jvolsim.data.field import TIME, Field, concatenate, unnamed

_STEP = r"t|time|(?:time[ _-]?)?step|frame|snap(?:shot)?|it|iter(?:ation)?|cycle|dump|out(?:put)?"
_RUN = r"run|sample|traj(?:ectory)?|sim(?:ulation)?|member|case|seed"
_NUMBERED = re.compile(rf"(?:(?P<step>{_STEP})|(?P<run>{_RUN}))?[ _=#:-]*(?P<number>\d+(?:\.\d+)?(?:e[-+]?\d+)?)", re.I)
_SHORT = re.compile(r"[tT]\d")  # T1 and T2 alone are more likely two fields than two steps.


def with_groups_joined(arrays: Mapping[str, Field]) -> dict[str, Field]:
    """Adds u, which has them along a first axis. They stay, but are no longer listed as fields."""
    families: dict[tuple[str, str | None], list[tuple[float, Field]]] = collections.defaultdict(list)
    for name, field in arrays.items():
        parts = name.split("/")
        for i, found in [(i, found) for i, part in enumerate(parts) if (found := _NUMBERED.fullmatch(part))][-1:]:
            role = TRAJECTORY if found["run"] else TIME if found["step"] or field.ndim == 2 else None
            families["/".join(parts[:i] + parts[i + 1 :]), role].append((float(found["number"]), field))

    joined = dict(arrays)
    for (name, role), members in families.items():
        fields = [field for _, field in sorted(members, key=lambda member: member[0])]
        if all(_SHORT.fullmatch(field.name) for field in fields):
            continue
        alike = len({(field.dims, field.shape, field.dtype.kind) for field in fields}) == 1
        if len(fields) > 1 and alike and fields[0].ndim > 1 and name not in joined and role not in fields[0].dims:
            joined |= {field.name: dataclasses.replace(field, auxiliary=True) for field in fields}
            joined[name] = dataclasses.replace(_stacked(fields, role or unnamed(0)), name=name)
    return joined


def _stacked(fields: list[Field], dim: str) -> Field:
    later = {unnamed(axis): unnamed(axis + 1) for axis in range(fields[0].ndim)}
    return concatenate([field.rename(later).expand(dim, 0) for field in fields], dim)
