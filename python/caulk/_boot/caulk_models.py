"""Reads a model through its dicts, so that none of the program's code runs."""

from __future__ import annotations

import sys
from functools import partial

from caulk_frameworks import CHECKPOINTING_FLAGS, CHECKPOINTING_METHODS, attributes, field

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Container, Iterator
    from typing import Any


def children(module: object) -> dict[str, Any]:
    return {name: child for name, child in list(attributes(module).get("_modules", {}).items()) if child is not None}


def step_to(name: str, parent: object) -> str:
    if name.isdigit() and hasattr(type(parent), "__getitem__"):
        return f"[{name}]"
    return f".{name}" if name.isidentifier() else f".get_submodule({name!r})"


def walk(root: object) -> Iterator[tuple[str, Any]]:
    """Each module once, the outermost first, with the path that Python would take to it."""
    found, seen = [("", root)], {id(root)}
    for path, module in found:
        yield path, module
        for name, child in children(module).items():
            if id(child) not in seen:
                seen.add(id(child))
                found.append((path + step_to(name, module), child))


def is_a(module: object, *names: str) -> bool:
    return any(kind.__name__ in names for kind in type(module).__mro__)


def is_list(module: object) -> bool:
    return type(module).__name__ in ("ModuleList", "Sequential")


def local_bytes(tensor: Any) -> int:
    tensor = getattr(tensor, "_local_tensor", tensor) if type(tensor).__name__ == "DTensor" else tensor
    # Under torch.jit.trace, numel() would be recorded and would warn.
    return int(tensor.nbytes) if tensor.layout is sys.modules["torch"].strided else 0


def is_block(module: object) -> bool:
    """Its own layers pass results to one another, which a second forward pass can make again."""
    is_holder = type(module).__name__ in ("ModuleList", "ModuleDict")
    return not is_holder and len(children(module)) > 1 and not any(map(is_stack, children(module).values()))


def is_stack(module: object) -> bool:
    items = list(children(module).values())
    return is_list(module) and len(items) > 1 and all(children(item) for item in items)


def blocks(module: object, path: str = "", depth: int = 0) -> Iterator[tuple[str, int]]:
    """What to checkpoint: a path, and how many blocks the list there has, or 0 if it is a block itself."""
    for name, child in children(module).items() if depth < 12 else ():
        inner = path + step_to(name, module)
        deeper = list(blocks(child, inner, depth + 1))
        if is_stack(child) and all(map(is_block, children(child).values())):
            yield inner, len(children(child))
        elif is_block(child) and not any(count for _, count in deeper):
            yield inner, 0
        else:
            yield from deeper


def calls_checkpoint(module: object) -> bool:
    forward = field(module, "forward")
    if type(forward) is partial:
        return getattr(forward.func, "__module__", "") == "torch.utils.checkpoint"
    names = forward.__code__.co_names if type(forward) is type(walk) else ()
    return is_a(module, "CheckpointWrapper") or "checkpoint" in names or "checkpoint_sequential" in names


class Model:
    def __init__(self, root: object):
        self.root, self.modules = root, list(walk(root))
        tables = (attributes(module).get("_parameters", {}) for _, module in self.modules)
        weights = {id(weight): weight for table in tables for weight in list(table.values()) if weight is not None}
        self.trainable, self.bytes_by_type = 0, dict[str, int]()
        with sys.modules["torch"]._C.DisableTorchFunction():
            for weight in weights.values():
                size, dtype = local_bytes(weight), str(weight.dtype).removeprefix("torch.")
                self.trainable += size * weight.requires_grad
                self.bytes_by_type[dtype] = self.bytes_by_type.get(dtype, 0) + size
        self.bytes = sum(self.bytes_by_type.values())
        self.dtype = max(self.bytes_by_type, key=self.bytes_by_type.__getitem__, default="")

    def first(self, *kinds: str) -> Any:
        return next((module for _, module in self.modules if is_a(module, *kinds)), None)

    def checkpointing_switches(self) -> list[tuple[Any, str]]:
        """The outermost modules that have a method to turn it on, each with that method."""
        found: dict[str, tuple[Any, str]] = {}
        for path, module in self.modules:
            method = next((name for name in CHECKPOINTING_METHODS if hasattr(type(module), name)), None)
            is_refused = False in (field(module, prefix + "supports_gradient_checkpointing") for prefix in ("", "_"))
            if method and not is_refused and not any(path.startswith(outer) for outer in found):
                found[path] = module, method
        return list(found.values())

    def is_checkpointed(self) -> bool:
        flags = [attributes(module).get(name) for _, module in self.modules for name in CHECKPOINTING_FLAGS]
        if any(type(flag) is bool for flag in flags) and not self.first("CheckpointWrapper"):
            return any(flag is True for flag in flags)
        return any(calls_checkpoint(module) for _, module in self.modules)

    def is_training(self) -> bool:
        return any(attributes(module).get("training") is True for _, module in self.modules[:2])


def is_optimized(module: object, optimized: Container[int]) -> bool:
    """`optimized` has the ids of the optimizers' weights."""
    tables = (attributes(inner).get("_parameters", {}) for _, inner in walk(module))
    return any(id(weight) in optimized for table in tables for weight in list(table.values()))


def unoptimized_backbone(model: Model, optimized: Container[int]) -> str:
    """The path of a child that has nearly all the weights that take gradients, and none that is optimized."""
    for name, child in children(model.root).items() if is_optimized(model.root, optimized) else ():
        if not is_optimized(child, optimized) and 10 * Model(child).trainable > 9 * model.trainable:
            return step_to(name, model.root)
    return ""


def outermost(modules: list[Any], optimized: Container[int]) -> list[Model]:
    """The models that have weights: the one that is trained first, and then by size."""
    inner = {id(child) for module in modules for child in children(module).values()}
    models = (Model(module) for module in modules if id(module) not in inner)
    return sorted(
        (model for model in models if model.bytes),
        key=lambda model: (not is_optimized(model.root, optimized), -model.trainable, -model.bytes),
    )
