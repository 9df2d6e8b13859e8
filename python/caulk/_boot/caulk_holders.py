"""Finds, in a probe trial, the expressions by which the user's frames reach a holder, for caulk/fix/holders.py."""

from __future__ import annotations

import re
import sys
from collections import deque
from contextlib import suppress
from itertools import islice
from types import ModuleType

import caulk_probe

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from types import FrameType
    from typing import Any

    Trail = tuple[tuple[str, Any], ...]  # each expression on the way, with its value

FRAMES, DEPTH, OBJECTS, ITEMS, LAST_LOOK = 6, 7, 20_000, 16, 256
MODULE_TABLES = ("_buffers", "_modules")
ENTERED = (list, tuple, dict, type, ModuleType)  # of Python's own types

visits = 0


def is_module(value: Any) -> bool:
    torch = sys.modules.get("torch")
    return bool(torch and issubclass(type(value), torch.nn.Module))


def attributes_of(value: Any, words: set[str]) -> dict[str, Any]:
    """Without running any of the program's code. Python's modules and classes lead everywhere, so only by name."""
    try:
        own = dict(object.__getattribute__(value, "__dict__"))
    except (AttributeError, TypeError, RuntimeError):
        return {}
    if issubclass(type(value), (ModuleType, type)):
        return {name: own[name] for name in words & own.keys()}
    for table in MODULE_TABLES if is_module(value) else ():
        own.update(own.pop(table, {}))
    return {name: each for name, each in own.items() if isinstance(name, str) and not name.endswith("_hooks")}


def steps_from(text: str, value: Any, attributes: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, each in attributes.items():
        yield (f"{text}.{name}" if name.isidentifier() else f"{text}[{name if name.isdigit() else repr(name)}]"), each
    if type(value) in (list, tuple):
        yield from ((f"{text}[{n}]", each) for n, each in enumerate(value[:ITEMS]))
    elif type(value) is dict and len(value) <= ITEMS:
        yield from ((f"{text}[{key!r}]", each) for key, each in list(value.items()) if type(key) is str)


def size_of(value: Any) -> int | None:
    if issubclass(type(value), (list, dict, set, deque)):
        return len(value)
    return value.cache_info().currsize if type(value).__name__ == "_lru_cache_wrapper" else None


def is_computed(fact: dict[str, Any]) -> bool:
    return not fact.get("is_leaf", True) or any(map(is_computed, fact.get("items", ())))


def holders_from(roots: dict[str, Any], words: set[str]) -> Iterator[tuple[Trail, str, Any]]:
    """Each attribute of every object that has one of those names, the nearest first."""
    waiting: deque[Trail] = deque(((name, value),) for name, value in roots.items())
    seen: set[int] = set()
    while waiting and len(seen) < OBJECTS:
        trail = waiting.popleft()
        text, value = trail[-1]
        if id(value) in seen or (type(value).__module__ == "builtins" and type(value) not in ENTERED):
            continue
        seen.add(id(value))
        attributes = attributes_of(value, words)
        if words & attributes.keys():
            yield from ((trail, name, each) for name, each in attributes.items() if name.isidentifier())
        if len(trail) < DEPTH:
            waiting += ((*trail, step) for step in steps_from(text, value, attributes))


def emptiers(trail: Trail, name: str) -> list[str]:
    """The methods on the way that may empty it: first those that name the next step, and of those the outermost."""
    found = []
    for (text, value), following in zip(trail, [*(text for text, _ in trail[1:]), name], strict=True):
        for method in caulk_probe.releasing_methods(type(value)):
            body = getattr(getattr(type(value), method), "__code__", None)
            found.append((not (body and following.rpartition(".")[2] in body.co_names), f"{text}.{method}"))
    return [text for _, text in sorted(found, key=lambda pair: pair[0])]


def look_from(frame: FrameType, paths: str) -> None:
    words = set(re.findall(r"\w+", paths))
    dotted = (name.split(".") for name in re.findall(r"[\w.]+", paths))
    named = {".".join(parts[:n]) for parts in dotted for n in range(1, len(parts))} - {"__main__"}
    own = {**frame.f_globals, **frame.f_locals}
    roots = {name: value for name, value in own.items() if name.isidentifier() and not name.startswith("__")}
    roots |= {name: sys.modules[name] for name in named if name in sys.modules and name.split(".")[0] not in own}
    for trail, name, value in holders_from(roots, words):
        fact, size = caulk_probe.describe(value), size_of(value)
        if size is None and not is_computed(fact):
            continue
        owner = trail[-1][1]
        holder: dict[str, Any] = {"trail": [text for text, _ in trail], "name": name, "emptiers": emptiers(trail, name)}
        holder["needs_import"] = trail[0][0] not in own
        holder["is_of_optimizer"] = "Optimizer" in caulk_probe.describe(owner)["types"]
        if is_module(owner):
            holder["network"] = next(text for text, each in trail if is_module(each))
            holder["is_buffer"] = name in owner._buffers
        caulk_probe.write(holder=holder, at=caulk_probe.place_of(frame), fact=fact, size=size)


def survey(paths: str, value: Any) -> Any:
    """At ever longer intervals, which is enough to see what grows."""
    global visits
    visits += 1
    if visits <= LAST_LOOK and not visits & (visits - 1):
        for frame in islice(caulk_probe.users_frames(sys._getframe(1)), FRAMES):
            with suppress(RuntimeError):  # another thread has changed a container meanwhile
                look_from(frame, paths)
    return value
