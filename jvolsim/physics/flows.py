"""What the systems that surrogates learn have in common."""

import abc
import dataclasses
from typing import Any, ClassVar

from jaxtyping import Array, Float, PRNGKeyArray


@dataclasses.dataclass(frozen=True, kw_only=True)
class Flow(abc.ABC):
    """A system that is stepped from frame to frame. Its other dataclass fields are its physical constants."""

    size: int
    """Cells along the longest axis."""

    periodic: ClassVar[tuple[bool, ...]]
    units: ClassVar[str] = "none"

    @property
    @abc.abstractmethod
    def time_step(self) -> float:
        """From frame to frame."""

    @abc.abstractmethod
    def start(self, key: PRNGKeyArray) -> Any:
        """The state at the first frame: a random one, after it has been spun up."""

    @abc.abstractmethod
    def advance(self, state: Any) -> Any:
        """The state one frame later."""

    @abc.abstractmethod
    def observe(self, state: Any) -> dict[str, Float[Array, "*space"]]:
        """The fields that are stored."""
