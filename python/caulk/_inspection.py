"""`caulk.why` and `caulk.census`: questions about this moment. They need no watch, and change nothing."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from caulk import _command, _engine
from caulk._report import Answer, fields_from


@dataclass(frozen=True)
class Holder:
    name: str
    kind: Literal["variable", "results", "traceback", "shell", "library", "native", "garbage"]
    bytes: int
    """All that it reaches."""
    freed_bytes: int
    """What only it keeps."""
    path: str
    """The way to most of that."""
    advice: str | None
    """How to let go, where the holder is not the program's own."""


@dataclass(frozen=True, repr=False)
class Census(Answer):
    tensor_bytes: int
    holders: tuple[Holder, ...]
    """The largest first."""


@dataclass(frozen=True, repr=False)
class Why(Answer):
    paths: tuple[str, ...]
    """The ways from a name to the object. Each must be cut before it is freed."""
    freed_bytes: int
    """What would be freed with it."""
    shared_bytes: int
    """What it refers to, and others keep too."""
    advice: tuple[str, ...]


def census() -> Census:
    """What holds memory right now, by name."""
    text, data = _command.run(_engine.trace_with_census([]), "inspect")
    holders = tuple(Holder(**fields_from(Holder, holder)) for holder in data["holders"])
    return Census(**fields_from(Census, data, _text=text, _data=data, holders=holders))


def why(obj: object, /) -> Why:
    """What keeps this object alive, apart from this call, and what it keeps."""
    box, obj = [obj], None
    try:
        trace = _engine.trace_with_census(box)
    finally:
        # A traceback through this frame must not keep the object.
        box.clear()
    text, data = _command.run(trace, "inspect")
    paths = tuple(route["path"] for route in data["routes"] if route["certain"])
    return Why(**fields_from(Why, data, _text=text, _data=data, paths=paths))
