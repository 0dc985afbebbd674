"""Flags that several commands take, as people type them."""

import re
from collections.abc import Iterable


def parse_shape(text: str | None) -> tuple[int, ...] | None:
    if text is None:
        return None
    sizes = [size for size in re.split(r"[\s,x×]+", text.strip("()[] ").lower()) if size]
    if not sizes or not all(size.isdecimal() for size in sizes):
        raise ValueError(f"--shape takes sizes such as 41,128,128, got {text!r}.")
    return tuple(int(size) for size in sizes)


def chosen_measures(entries: Iterable[str], known: Iterable[str]) -> list[str]:
    names = [name for entry in entries for name in entry.lower().replace(",", " ").split()]
    return list(known) if "all" in names else names
