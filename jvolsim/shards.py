"""One of several jobs that divide a list between them."""

import re
from collections.abc import Sequence
from typing import NamedTuple, Self, TypeVar

Item = TypeVar("Item")


class Shard(NamedTuple):
    number: int = 0
    total: int = 1

    @classmethod
    def parse(cls, text: str, flag: str = "--shard") -> Self:
        if not (match := re.fullmatch(r"\s*(\d+)\s*/\s*(\d+)\s*", text)) or int(match[1]) >= int(match[2]):
            raise ValueError(f"{flag} takes i/n with i from 0 to n - 1, such as 0/4. Got {text!r}.")
        return cls(int(match[1]), int(match[2]))

    def of(self, items: Sequence[Item]) -> Sequence[Item]:
        return items[self.number :: self.total]


WHOLE = Shard()
