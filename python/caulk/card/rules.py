"""Computes one operator on the CPU. The extension calls these methods, with CPU views of the card's memory.

Each gets the operator's arguments, the results that its CUDA kernel allocated, the inputs that have no contents,
and in a trial the lineage of those.
An exception here only means that the result is unknown. New tensors name the CPU, as the default may be the card.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, cast

import torch
from torch import Generator, Tensor

from . import _values, healthy, notes

HALVES = (torch.float16, torch.bfloat16)
CHECKPOINT_SUFFIXES = (".safetensors", ".bin", ".pt", ".pth", ".ckpt")


def with_stand_ins(arguments: list[Any], missing: list[Tensor], make: Callable[[Tensor], Tensor]) -> Any:
    """A tensor given twice gets one, as `x == x` tests for NaN. The first gets the newest: `loss < best`."""
    places = {id(tensor): (tensor.data_ptr(), tensor.shape, tensor.stride(), tensor.dtype) for tensor in missing}
    distinct = {places[id(tensor)]: tensor for tensor in reversed(missing)}
    stand_ins = {place: make(tensor) for place, tensor in distinct.items()}
    return replaced(arguments, {identity: stand_ins[place] for identity, place in places.items()})


def replaced(value: Any, by_identity: dict[int, Tensor]) -> Any:
    if isinstance(value, list):
        return [replaced(item, by_identity) for item in value]
    return by_identity.get(id(value), value)


def widened(value: Any) -> Any:
    """Products of half floats are slow on most CPUs, and a card sums them in float32 too."""
    if isinstance(value, list):
        return [widened(item) for item in value]
    return value.float() if isinstance(value, Tensor) and value.dtype in HALVES else value


def on_cpu(value: Any) -> Any:
    if isinstance(value, Generator) and value.device.type != "cpu":
        # The kernel has moved it on by at least 4, so its first draw is that of a CPU generator with its seed.
        identity = cast(Any, value)._cdata
        drawn = generator_offsets.get(identity, 0)
        generator_offsets[identity] = value.get_offset()
        return Generator().manual_seed((value.initial_seed() + drawn * (drawn < value.get_offset())) % 2**64)
    return value


generator_offsets: dict[int, int] = {}


def store(result: Any, computed: Any, may_differ: bool) -> None:
    """`may_differ` lets through what the two kernels keep for their backward passes, each in its own form."""
    if computed is None:
        return
    if isinstance(result, list):
        for item, value in zip(result, computed, strict=True):
            store(item, value, may_differ)
    elif isinstance(result, Tensor) and result.numel() and (result.numel() == computed.numel() or not may_differ):
        result.copy_(computed.reshape(result.shape))


@dataclass
class Operator:
    schema: Any
    assumption: str
    returns_its_arguments: bool
    is_random: bool = False
    is_counted: bool = False
    substitute: Callable[..., Any] | None = None
    choose: Callable[..., Any] | None = None
    work: Callable[[list[Any], Tensor], int] | None = None

    @cached_property
    def run(self) -> Callable[..., Any]:
        if self.substitute:
            return self.substitute
        space, name = self.schema.name.split("::")
        overload = getattr(getattr(getattr(torch.ops, space), name), self.schema.overload_name or "default")
        keywords = [argument.name for argument in self.schema.arguments if argument.kwarg_only]
        split = len(self.schema.arguments) - len(keywords)
        return lambda *given: overload._op(*given[:split], **dict(zip(keywords, given[split:], strict=True)))

    def evaluate(self, arguments: list[Any], missing: list[Tensor], lineage: int) -> Any:
        if missing:
            make = healthy.longest_stand_in if self.is_counted else partial(healthy.stand_in, lineage=lineage)
            arguments = with_stand_ins(arguments, missing, make)
        if self.work and not self.returns_its_arguments:
            arguments = widened(arguments)
        return self.run(*(map(on_cpu, arguments) if self.is_random else arguments))

    def compute(self, arguments: list[Any], results: list[Any], missing: list[Tensor], lineage: int) -> Any:
        """Returns None if it is too dear, and the number if that is the operator's result."""
        with torch._C.DisableTorchFunction(), torch._C._DisableAutocast():
            if missing and self.choose:
                computed = self.choose(results, *arguments)
            elif self.work and not _values.affords(self.work(arguments, results[0])):
                return None
            elif missing and self.returns_its_arguments and any(arguments[0] is tensor for tensor in missing):
                return None  # the change would be made to its stand-in
            else:
                computed = self.evaluate(arguments, missing, lineage)
            if isinstance(computed, (int, float, complex)):
                return computed
            if not self.returns_its_arguments:
                is_single = len(results) == 1 or isinstance(computed, Tensor)
                for position, pair in enumerate(zip(results, [computed] if is_single else computed, strict=False)):
                    store(*pair, may_differ=position > 0)
            return True

    def count(self, arguments: list[Any], _: list[Any], missing: list[Tensor], lineage: int) -> int:
        with torch._C.DisableTorchFunction(), torch._C._DisableAutocast():
            if self.schema.name == "aten::nonzero":
                return int(arguments[0].numel() if missing else arguments[0].count_nonzero())
            computed = self.evaluate(arguments, missing, lineage)
            dims = [given for given, at in zip(arguments, self.schema.arguments, strict=True) if at.name == "dim"]
            return int(computed[0].shape[dims[0] or 0 if dims else 0])

    def note_assumption(self) -> None:
        notes.assume(self.assumption)

    look_around = staticmethod(notes.look_around)

    @staticmethod
    def is_checkpoint(address: int) -> bool:
        with open("/proc/self/maps", errors="replace") as maps:
            for mapping in maps:
                start, end = (int(bound, 16) for bound in mapping[: mapping.index(" ")].split("-"))
                if start <= address < end:
                    # The hub's cache names its files by their hashes.
                    return mapping.rstrip().endswith(CHECKPOINT_SUFFIXES) or "/blobs/" in mapping
        return False
