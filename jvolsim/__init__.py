"""A learned distance between simulated fields, and networks that step them forward, in JAX."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jvolsim.comparison import compare
    from jvolsim.data.reading import read_field
    from jvolsim.metric import Metric, distance, load_metric
    from jvolsim.surrogate import Surrogate, load_surrogate

__all__ = ["Metric", "Surrogate", "compare", "distance", "load_metric", "load_surrogate", "read_field"]

# Names load on first use, so that `jvolsim --help` does not wait for JAX.
_HOMES = {
    "Metric": "metric",
    "Surrogate": "surrogate",
    "load_surrogate": "surrogate",
    "compare": "comparison",
    "distance": "metric",
    "load_metric": "metric",
    "read_field": "data.reading",
}


def __getattr__(name: str) -> Any:
    if name in ("surrogate", "testing"):
        return importlib.import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
