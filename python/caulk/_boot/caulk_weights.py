"""Finds, in a trial of `caulk fix`, what the program learns beside its optimizers. It keeps nothing alive."""

from __future__ import annotations

import itertools
import sys
import weakref
import zlib

from caulk_compiler import unless_tracing

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any


class Numbered:
    """Living objects, each with a number that is the same in every trial. They need not be hashable."""

    def __init__(self) -> None:
        self.entries: dict[int, tuple[int, weakref.ref[Any]]] = {}
        self.numbers = itertools.count(1)

    def add(self, thing: Any) -> int:
        key = id(thing)
        if key not in self.entries:
            self.entries[key] = next(self.numbers), weakref.ref(thing, lambda _: self.entries.pop(key, None))
        return self.entries[key][0]

    def living(self) -> list[tuple[int, Any]]:
        found = ((number, reference()) for number, reference in list(self.entries.values()))
        return [(number, thing) for number, thing in found if thing is not None]


modules, optimizers = Numbered(), Numbered()


@unless_tracing
def note_module(module: Any, *_: Any) -> None:
    modules.add(module)


def attach(torch: Any) -> None:
    home = torch.nn.modules.module
    home.register_module_parameter_registration_hook(note_module)
    home.register_module_buffer_registration_hook(note_module)
    restore = home.Module.__setstate__

    def note_copy(module: Any, state: Any) -> None:
        restore(module, state)
        note_module(module)

    home.Module.__setstate__ = note_copy


def parameters_of(optimizer: Any) -> list[Any]:
    is_lazy = sys.modules["torch"].nn.parameter.is_lazy
    return [parameter for group in optimizer.param_groups for parameter in group["params"] if not is_lazy(parameter)]


def is_plain(tensor: Any) -> bool:
    """Not lazy, sparse, quantized, sharded, or with its storage given up."""
    torch = sys.modules["torch"]
    if type(tensor) not in (torch.Tensor, torch.nn.Parameter) or tensor.layout != torch.strided:
        return False
    try:
        return not (tensor.is_meta or tensor.is_nested or tensor.is_quantized) and tensor.untyped_storage().nbytes() > 0
    except RuntimeError:  # inside torch.func
        return False


def unoptimized(with_buffers: bool) -> Iterator[tuple[int, list[Any]]]:
    """Those of each module, the newest first, and the script's leaves that changed in place, each with its series."""
    optimized = {id(parameter) for _, optimizer in optimizers.living() for parameter in parameters_of(optimizer)}
    for number, module in reversed(modules.living()):
        for is_buffer, table in enumerate(("_parameters", "_buffers")[: 1 + with_buffers]):
            tensors = [t for t in list(vars(module).get(table, {}).values()) if id(t) not in optimized and is_plain(t)]
            if tensors:
                yield 2 * number + is_buffer, tensors
    for name, value in list(vars(sys.modules["__main__"]).items()):
        if is_plain(value) and value.requires_grad and value.is_leaf and value._version and id(value) not in optimized:
            yield 1 << 32 | zlib.crc32(name.encode()), [value]


def sample(tensor: Any, count: int) -> Any:
    """About that many of its numbers, evenly spread. It copies no others."""
    tensor = tensor.detach()
    if tensor.numel() <= count:
        return tensor
    while not tensor.is_contiguous():
        tensor = tensor[len(tensor) // 2]
    return tensor.view(-1)[:: tensor.numel() // count | 1]
