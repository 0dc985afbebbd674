"""What scoring a surrogate finds. From the step at which any rollout diverges, means are NaN."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float


class Scores(NamedTuple):
    scaled_l2: Float[np.ndarray, "step field"]
    volsim: Float[np.ndarray, " step"]
    spectrum: Float[np.ndarray, "shell field"]
    """At the last step."""

    @classmethod
    def mean(cls, many: Sequence["Scores"]) -> "Scores":
        return cls(*(np.mean(parts, axis=0) for parts in zip(*many, strict=True)))


@dataclasses.dataclass(frozen=True, kw_only=True)
class Verdict:
    fields: Sequence[str]
    rollouts: Sequence[str]
    """Where each began."""
    surrogate: Scores
    persistence: Scores
    spectrum: Float[np.ndarray, "shell field"]
    """The truth's."""
    diverged: Mapping[str, int]
    """The rollouts that did, each with its step, from 1."""
    floor: float
    truth: Float[np.ndarray, "step *space field"]
    """Of the first rollout, as is `prediction`."""
    prediction: Float[np.ndarray, "step *space field"]

    def table(self) -> tuple[list[str], list[list[str]]]:
        """A header, and a row for each step."""
        several = len(self.fields) > 1

        def row(step: int) -> list[str]:
            gone = sum(first <= step + 1 for first in self.diverged.values())
            l2, still = self.surrogate.scaled_l2[step], self.persistence

            def ours(value: float) -> str:
                return f"{gone} of {len(self.rollouts)} diverged" if gone else f"{value:.4g}"

            cells = [ours(l2.mean()), f"{still.scaled_l2[step].mean():.4g}", ours(self.surrogate.volsim[step])]
            return [str(step + 1), *cells, f"{still.volsim[step]:.4g}", *map(ours, l2 if several else [])]

        header = ["step", "scaled L2", "persistence", "VolSiM", "persistence", *(self.fields if several else [])]
        return header, [row(step) for step in range(len(self.truth))]

    def as_dict(self) -> dict[str, Any]:
        def by_field(values: np.ndarray) -> dict[str, list[float]]:
            return dict(zip(self.fields, values.T.tolist(), strict=True))

        def figures(scores: Scores) -> dict[str, Any]:
            return {
                "scaled_l2": scores.scaled_l2.mean(axis=1).tolist(),
                "scaled_l2_by_field": by_field(scores.scaled_l2),
                "volsim": scores.volsim.tolist(),
                "spectrum": by_field(scores.spectrum),
            }

        return {
            "steps": len(self.truth),
            "rollouts": [{"start": name, "diverged_at": self.diverged.get(name)} for name in self.rollouts],
            "diverged_at": min(self.diverged.values(), default=None),
            "floor": self.floor,
            "surrogate": figures(self.surrogate),
            "persistence": figures(self.persistence),
            "truth": {"spectrum": by_field(self.spectrum)},
        }
