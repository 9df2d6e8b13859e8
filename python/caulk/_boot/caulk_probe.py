"""Describes the values that pass through the probes of `caulk fix`. caulk/fix/facts.py reads what it writes."""

from __future__ import annotations

import os
import sys
import time
from contextlib import suppress
from itertools import islice

from caulk_compiler import would_be_compiled

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from types import FrameType
    from typing import Any

FOLDER = os.environ["CAULK_TRIAL"]
LOOKS = 64  # at each probe
HOOKED_LOOKS = 3
RELEASING = {"reset", "clear", "empty", "flush", "free", "detach", "close", "shutdown", "release", "remove", "stop"}
RELEASING |= {"cleanup", "clean", "dispose", "terminate"}

looks: dict[int, int] = {}
first_updates: dict[int, int] = {}  # of each module's weights
methods_of: dict[type, list[str]] = {}
written: set[str] = set()
passes = module_count = 0
# Probes on the keeping line have negative numbers. These are its runs, and the time and pass of its first.
hits, first_time, first_pass = 0, 0.0, 0


def is_pinning(value: Any) -> bool:
    """Whether it keeps more than its own values: a far larger storage, or a mapping and its descriptor."""
    whole = value
    while getattr(whole, "base", None) is not None:
        whole = whole.base
    is_tensor = hasattr(whole, "untyped_storage")
    size = whole.untyped_storage().nbytes() if is_tensor else memoryview(whole).nbytes
    return bool(size > 2 * value.nbytes + 64 or (is_tensor and whole.is_cpu and whole.is_shared()))


def releasing_methods(kind: type) -> list[str]:
    """Those that sound as if they let go of something other than what is learned, and that need no argument."""
    if kind in methods_of:
        return methods_of[kind]
    found = methods_of[kind] = []
    for name in dir(kind) if kind.__module__ not in ("builtins", "collections") else ():
        if name.split("_")[0] in RELEASING and not any(word in name for word in ("param", "weight", "seed", "running")):
            method = getattr(kind, name, None)
            body, defaults = getattr(method, "__code__", None), getattr(method, "__defaults__", None) or ()
            found += [name] if callable(method) and (not body or body.co_argcount - len(defaults) <= 1) else []
    return found


def describe(value: Any, depth: int = 0) -> dict[str, Any]:
    torch, numpy = sys.modules.get("torch"), sys.modules.get("numpy")
    fact: dict[str, Any] = {"types": [kind.__name__ for kind in type(value).__mro__]}
    is_tensor = torch and isinstance(value, torch.Tensor)
    if is_tensor or (numpy and isinstance(value, numpy.ndarray)):
        fact["is_scalar"] = value.ndim == 0
        if is_tensor:
            # Reading grad_fn would wrap the node, and a long chain of wrapped nodes crashes when it is freed.
            fact["has_history"], fact["is_leaf"] = value.requires_grad, value.is_leaf
        with suppress(RuntimeError, TypeError, ValueError):  # sparse, or on a foreign buffer
            fact["is_pinning"] = is_pinning(value)
    elif hasattr(type(value), "__dataclass_fields__") and depth < 2:
        names = list(type(value).__dataclass_fields__)[:16]
        fact["fields"] = names
        fact["items"] = [describe(getattr(value, name, None), depth + 1) for name in names]
    elif isinstance(value, (tuple, list, dict)) and depth < 2:
        items = islice(value.values() if isinstance(value, dict) else value, 8)
        fact["items"] = list({repr(item): item for item in (describe(item, depth + 1) for item in items)}.values())
    elif methods := [*releasing_methods(type(value)), *["__exit__"] * hasattr(type(value), "__exit__")]:
        fact["methods"] = methods
    if torch and isinstance(value, torch.nn.Module):
        updates = sum(weight._version for weight in value.parameters() if not weight.is_inference())
        fact["learns"] = first_updates.setdefault(id(value), updates) != updates
    fact["is_iterator"] = hasattr(type(value), "__next__")
    return fact


def write(**entry: Any) -> None:
    import json

    line = json.dumps(entry)
    if line not in written:
        written.add(line)
        with open(os.path.join(FOLDER, "seen"), "a") as file:
            file.write(line + "\n")


def is_users(path: str) -> bool:
    return bool(sys.modules["caulk._capture"].is_user_file(path))


def users_frames(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        if is_users(frame.f_code.co_filename):
            yield frame
        frame = frame.f_back


def place_of(frame: FrameType) -> tuple[str, int]:
    return os.path.abspath(frame.f_code.co_filename), frame.f_lineno


def list_modules() -> None:
    """As the trial goes, since it may be killed at any moment."""
    global module_count
    if module_count == len(sys.modules):
        return
    module_count = len(sys.modules)
    paths = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
    script = getattr(sys.modules["__main__"], "__file__", None)
    found = [os.path.abspath(path) for path in paths if isinstance(path, str) and is_users(path)]
    write(modules=found, scripts=[os.path.abspath(script)] if script else [])


def note_progress(passes_so_far: int) -> None:
    """Tells caulk to end the trial once the keeping line, and all that is around it, has had a few turns."""
    global passes
    passes = passes_so_far
    if looks:
        list_modules()
    if not hits or os.path.exists(os.path.join(FOLDER, "enough")):
        return
    has_lasted = passes - first_pass >= 8 or (passes == first_pass and time.monotonic() - first_time > 1)
    if (hits >= 3 and has_lasted) or passes - first_pass >= 100:
        open(os.path.join(FOLDER, "enough"), "w").close()


def await_gradient(number: int, value: Any) -> None:
    """A term whose weight is still zero can be cut off, and no result shows it."""
    torch = sys.modules.get("torch")
    if not torch or type(value) is not torch.Tensor or value.is_leaf:
        return

    def look(gradient: Any) -> None:
        with suppress(RuntimeError):  # sparse, or batched by vmap
            if gradient is not None and gradient.abs().sum().item() == 0:
                write(zero_gradient=number)

    with suppress(RuntimeError):  # inside a transform of torch.func
        value.register_hook(look)


def see(number: int, value: Any) -> Any:
    global hits, first_time, first_pass
    count = looks[number] = looks.get(number, 0) + 1
    if count <= LOOKS:
        stack = [*map(place_of, users_frames(sys._getframe(1)))]
        list_modules()
        write(probe=number, fact=describe(value) | {"is_compiled": would_be_compiled(sys._getframe(1))}, stack=stack)
    if count <= HOOKED_LOOKS:
        await_gradient(number, value)
    if number < 0 and count > hits:
        if not hits:
            first_time, first_pass = time.monotonic(), passes
        hits = count
        note_progress(passes)
    return value
