"""Reads pickles and PyTorch's checkpoints as plain data. No class is imported, and no code of theirs runs."""

from __future__ import annotations

import io
import math
import pickle
import re
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import IO, Any

OLD_CHECKPOINT_MARK = 0x1950A86A20F9469CFC6C
STORAGE_TYPES = {"Double": "float64", "Float": "float32", "Half": "float16", "BFloat16": "bfloat16", "Long": "int64"}
STORAGE_TYPES |= {"Int": "int32", "Short": "int16", "ComplexFloat": "complex64", "ComplexDouble": "complex128"}
STORAGE_TYPES |= {"QInt32": "qint32"}


@dataclass
class Array:
    kind: str
    shape: object
    data: bytes | memoryview  # in row-major order


@dataclass
class Storage:
    kind: str
    read: Callable[[], bytes]


class Made:
    """Stands in for every class and function that a pickle names, and keeps what it is given."""

    args: tuple[Any, ...]
    items: list[Any]
    entries: dict[Any, Any]
    state: Any = None

    def __new__(cls, *args: Any, **keywords: Any) -> Made:
        made = super().__new__(cls)
        made.args, made.items, made.entries = args, [], keywords
        return made

    def __call__(self, *args: Any) -> Made:
        return Made(self, *args)

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        self.entries[key] = value

    def append(self, item: Any) -> None:
        self.items.append(item)


@cache
def stand_in(name: str) -> type[Made]:
    return type(name, (Made,), {})


def width_of(kind: str) -> int:
    bits = re.search(r"\d+", kind)
    return max(int(bits[0]) // 8, 1) if bits else 1


class Reader(pickle.Unpickler):
    def __init__(self, stream: IO[bytes], read_storage: Callable[[str], bytes]) -> None:
        super().__init__(stream)
        self.read_storage = read_storage
        self.kinds: dict[str, str] = {}

    def find_class(self, module: str, name: str) -> Any:
        return stand_in(name)

    def persistent_load(self, pid: Any) -> Any:
        kind, storage_type, key, *_ = pid
        if kind == "module":  # the older format's way to name a module's class
            return storage_type
        self.kinds[key] = STORAGE_TYPES.get(storage_type.__name__.removesuffix("Storage"), "bytes")
        return Storage(self.kinds[key], lambda: self.read_storage(key))


def load_checkpoint(archive: zipfile.ZipFile, name: str) -> Any:
    folder = name.removesuffix(".pkl")
    return Reader(io.BytesIO(archive.read(name)), lambda key: archive.read(f"{folder}/{key}")).load()


def load_pickles(stream: IO[bytes]) -> Iterator[Any]:
    """Each in turn. PyTorch's older format is five of them, and then the storages."""
    storages: dict[str, bytes] = {}
    while stream.read(1):
        stream.seek(-1, io.SEEK_CUR)
        value = Reader(stream, storages.__getitem__).load()
        if isinstance(value, int) and value == OLD_CHECKPOINT_MARK:
            readers = [Reader(stream, storages.__getitem__) for _ in range(4)]
            *_, value, keys = (reader.load() for reader in readers)
            for key in keys:
                count = int.from_bytes(stream.read(8), "little")
                storages[key] = stream.read(count * width_of(readers[2].kinds[key]))
        yield value


def gather(data: memoryview, width: int, offset: int, sizes: list[int], strides: list[int]) -> Iterator[memoryview]:
    """The bytes of a tensor that may be any view of its storage."""
    if all(size == 1 or strides[n] == math.prod(sizes[n + 1 :]) for n, size in enumerate(sizes)):
        yield data[offset * width : (offset + math.prod(sizes)) * width]
    elif len(sizes) == 1 and strides[0] and width <= 8:
        code: Any = {1: "B", 2: "H", 4: "I", 8: "Q"}[width]
        yield memoryview(data.cast(code)[offset : offset + sizes[0] * strides[0] : strides[0]].tobytes())
    else:
        for index in range(sizes[0]):
            yield from gather(data, width, offset + index * strides[0], sizes[1:], strides[1:])


def as_array(made: Made) -> Array | None:
    """A tensor's or NumPy array's values. Its history, and the rest of its storage, do not count."""
    name = type(made).__name__
    if name.startswith("_rebuild_parameter"):
        return as_array(made.args[0])
    if name.startswith("_rebuild_tensor"):
        storage, offset, sizes, strides = made.args[:4]
        if isinstance(storage, Made):
            storage = next(load_pickles(io.BytesIO(as_bytes(storage.args[0]))))
        kind = made.args[6].__name__ if name.endswith("v3") else storage.kind
        parts = gather(memoryview(storage.read()), width_of(kind), offset, list(sizes), list(strides))
        return Array(kind, tuple(sizes), b"".join(parts))
    fields = made.state if isinstance(made.state, tuple) else made.args
    kinds = [field.args[0] for field in fields if type(field).__name__ == "dtype"]
    data = [field for field in fields if isinstance(field, (bytes, bytearray))]
    if kinds and data:
        return Array(kinds[0], [field for field in fields if isinstance(field, (tuple, bool, str))], bytes(data[0]))
    return None


def as_bytes(value: Any) -> bytes:
    """Protocol 2 writes bytes as a call that encodes a string."""
    return bytes(value.args[0].encode(value.args[1]) if isinstance(value, Made) else value)
