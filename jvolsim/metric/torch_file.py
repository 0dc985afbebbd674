"""Reads a PyTorch checkpoint of float32 tensors without PyTorch.

Such a file is a pickle, which is a program. It is never run: its instructions are listed, and the few that build
plain data are followed here. Any other is refused.
"""

import dataclasses
import io
import pickletools
import zipfile
from collections.abc import Callable
from typing import Any, BinaryIO

import numpy as np

from jvolsim import folders
from jvolsim.buckets import Place

MAX_BYTES = 2**28
"""Of the file, of what it unpacks to, and of its tensors, which may share their values."""

_MAX_INSTRUCTIONS = 200_000  # A tensor takes about 25.
_LEGACY_MAGIC = 0x1950A86A20F9469CFC6C
_DICTIONARY, _STORAGE, _TENSOR = "collections OrderedDict", "torch FloatStorage", "torch._utils _rebuild_tensor_v2"
_LITERALS = {"BININT", "BININT1", "BININT2", "LONG1", "BINFLOAT", "BINUNICODE", "SHORT_BINSTRING", "BINSTRING", "NONE"}
_CONSTANTS: dict[str, Callable[[], Any]] = {
    "NEWTRUE": lambda: True,
    "NEWFALSE": lambda: False,
    "EMPTY_DICT": dict,
    "EMPTY_LIST": list,
    "EMPTY_TUPLE": list,
}


@dataclasses.dataclass(frozen=True)
class Tensor:
    """A view of a storage, which is filled in once the pickle has been read. All figures count elements."""

    storages: dict[str, np.ndarray]
    key: str
    offset: int
    shape: list[int]
    strides: list[int]

    def numpy(self) -> np.ndarray:
        return self.view().astype(np.float32)

    def view(self) -> np.ndarray:
        storage = self.storages[self.key]
        # Given a buffer, NumPy refuses a view that reaches outside it.
        view = np.ndarray(self.shape, "<f4", storage, 4 * int(self.offset), [4 * int(n) for n in self.strides])
        if view.size > storage.size:
            raise ValueError(f"a tensor of shape {view.shape} has only {storage.size} values")
        return view


def read(path: Place) -> Any:
    """What was saved, with tuples as lists and a `Tensor` for each tensor."""
    with folders.opened(path) as source:
        if source.seek(0, io.SEEK_END) > MAX_BYTES:
            raise ValueError(f"it is over the limit of {MAX_BYTES >> 20} MiB")
        source.seek(0)
        file = io.BytesIO(source.read())
    tensors: list[Tensor] = []
    content = (_read_zip if file.getvalue().startswith(b"PK") else _read_legacy)(file, tensors)
    if sum(tensor.view().nbytes for tensor in tensors) > MAX_BYTES:
        raise ValueError(f"its tensors are over the limit of {MAX_BYTES >> 20} MiB")
    return content


def _read_zip(file: BinaryIO, tensors: list[Tensor]) -> Any:
    with zipfile.ZipFile(file) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
            raise ValueError(f"it unpacks to over the limit of {MAX_BYTES >> 20} MiB")
        members = {name.partition("/")[2]: archive.read(name) for name in archive.namelist()}
    storages = {name[5:]: np.frombuffer(data, "<f4") for name, data in members.items() if name.startswith("data/")}
    return _follow(io.BytesIO(members["data.pkl"]), storages, tensors)


def _read_legacy(file: BinaryIO, tensors: list[Tensor]) -> Any:
    storages: dict[str, np.ndarray] = {}
    if _follow(file, storages, tensors) != _LEGACY_MAGIC:
        raise ValueError("it does not start as a PyTorch file does")
    _version, _system, content, keys = (_follow(file, storages, tensors) for _ in range(4))
    for key in keys:
        count = int.from_bytes(file.read(8), "little")
        storages[key] = np.frombuffer(file.read(4 * count), "<f4")
        if len(storages[key]) != count or not count:
            raise ValueError("it is cut off")
    return content


def _follow(file: BinaryIO, storages: dict[str, np.ndarray], tensors: list[Tensor]) -> Any:
    """The data of one pickle, whose tensors are added to the list too.

    Tuples become lists, so that nothing deeply nested can be hashed as a key.
    """
    stack: list[Any] = []
    marks: list[int] = []
    memo: dict[int, Any] = {}

    def pop_from(start: int) -> list[Any]:
        items, stack[start:] = stack[start:], []
        return items

    for count, (opcode, argument, _) in enumerate(pickletools.genops(file)):
        if count > _MAX_INSTRUCTIONS:
            raise ValueError(f"it is over the limit of {_MAX_INSTRUCTIONS:,} instructions")
        match opcode.name:
            case name if name in _LITERALS:
                stack.append(argument)
            case name if name in _CONSTANTS:
                stack.append(_CONSTANTS[name]())
            case "GLOBAL" if argument in (_DICTIONARY, _STORAGE, _TENSOR):
                stack.append(argument)
            case "MARK":
                marks.append(len(stack))
            case "BINPUT" | "LONG_BINPUT":
                memo[int(str(argument))] = stack[-1]
            case "BINGET" | "LONG_BINGET":
                stack.append(memo[int(str(argument))])
            case "TUPLE" | "TUPLE1" | "TUPLE2" | "TUPLE3" as name:
                stack.append(pop_from(marks.pop() if name == "TUPLE" else -int(name[-1])))
            case "APPEND" | "APPENDS" as name:
                items = pop_from(marks.pop() if name == "APPENDS" else -1)
                stack[-1].extend(items)
            case "SETITEM" | "SETITEMS" as name:
                items = pop_from(marks.pop() if name == "SETITEMS" else -2)
                stack[-1].update(zip(items[::2], items[1::2], strict=True))
            case "BINPERSID":
                stack[-1] = stack[-1][2]  # ("storage", type, key, device, count)
            case "REDUCE":
                function, arguments = pop_from(-2)
                if function == _TENSOR:
                    tensors.append(Tensor(storages, *arguments[:4]))
                    stack.append(tensors[-1])
                else:
                    stack.append(dict(*arguments))
                    for items in arguments:
                        items.clear()  # Else a few bytes could copy them again and again.
            case "BUILD":
                stack.pop()  # A state dictionary's notes on its modules' versions.
            case "PROTO" | "STOP":
                pass
            case name:
                raise ValueError(f"it holds more than float32 tensors and plain data ({name} {argument or ''})")
    return stack.pop()
