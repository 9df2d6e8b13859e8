"""What stands in for a value that was not computed: the answer that a healthy run would give."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

import torch
from torch import Generator, Tensor

# Special tokens, the end of a sequence among them, lie at the two ends of a vocabulary. Beam search chooses from
# several vocabularies laid end to end, so no simple fraction will do.
ORDINARY_PLACE = 0.381966
READS_TO_HALVE = 200

single_numbers = itertools.count()


def stand_in(missing: Tensor, lineage: int = 0) -> Tensor:
    """Floats lie between 0 and 1. A single one falls from read to read, as a loss does, so nothing stops early."""
    if not missing.is_floating_point() and not missing.is_complex():
        return torch.zeros_like(missing, memory_format=torch.contiguous_format)
    if missing.numel() == 1 and not lineage:
        value = 0.9 / (1 + next(single_numbers) / READS_TO_HALVE)
        return torch.full(missing.shape, value, device="cpu").to(missing.dtype)
    # The same each time, so that two masks made from one tensor agree.
    numbers = torch.empty(missing.shape, dtype=torch.float32, device="cpu")
    return numbers.uniform_(0.01, 0.99, generator=Generator().manual_seed(lineage)).to(missing.dtype)


def longest_stand_in(missing: Tensor) -> Tensor:
    """For an operator whose result is as long as its input has true, or different, elements."""
    return torch.arange(1, missing.numel() + 1, device="cpu").view(missing.shape).to(missing.dtype)


def spread(indices: Tensor, choices: int, dim: int | None) -> Tensor:
    """Takes the choices in turn, along `dim` and then from row to row: so experts are evenly loaded."""
    is_reduced = dim is None or not indices.ndim
    shape = indices.shape if is_reduced else indices.movedim(dim or 0, -1).shape
    turns = (
        (torch.arange(indices.numel(), device="cpu") + int(choices * ORDINARY_PLACE))
        .remainder(max(choices, 1))
        .view(shape)
    )
    return turns if is_reduced else turns.movedim(-1, dim or 0)


def best_index(results: list[Tensor], scores: Tensor, dim: int | None = None, *_: Any) -> Tensor:
    return spread(results[-1], scores.numel() if dim is None or not scores.ndim else scores.shape[dim], None)


def best(results: list[Tensor], *arguments: Any) -> tuple[Tensor, Tensor]:
    return stand_in(results[0]), best_index(results, *arguments)


def top(results: list[Tensor], scores: Tensor, k: int, dim: int, *_: Any) -> tuple[Tensor, Tensor]:
    return stand_in(results[0]), spread(results[1], scores.shape[dim] if scores.ndim else 1, dim)


def samples(results: list[Tensor], weights: Tensor, *_: Any) -> Tensor:
    return spread(results[0], weights.shape[-1], -1)


def all_hold(results: list[Tensor], *_: Any) -> Tensor:
    return torch.ones_like(results[0])


def agree(*_: Any) -> bool:
    return True


# For unknown inputs. Each gets the results, and then the operator's arguments.
CHOICES: dict[str, Callable[..., Any]] = {
    "argmax": best_index,
    "argmin": best_index,
    "max.dim": best,
    "min.dim": best,
    "topk": top,
    "multinomial": samples,
    "all": all_hold,
    "all.dim": all_hold,
    "all.dims": all_hold,
    "equal": agree,
    "allclose": agree,
}
