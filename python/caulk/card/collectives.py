"""What a collective gives rank 0, if every other rank holds what it does. Each takes its operator's arguments."""

from __future__ import annotations

import inspect
import traceback
from collections.abc import Callable
from typing import Any

import torch.distributed as dist
from torch import Tensor


def is_sum(operation: Any) -> bool:
    """An older PyTorch does not say what a boxed operation is, but the Python function that was called has it too."""
    if hasattr(operation, "op"):
        return bool(operation.op() == dist.ReduceOp.SUM.value)
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        if frame.f_globals is vars(dist.distributed_c10d) and "op" in frame.f_locals:
            return bool(frame.f_locals["op"] == dist.ReduceOp.SUM)
    raise NotImplementedError


def reduce(tensor: Tensor, group: Any, operation: Any, *_: Any) -> None:
    if is_sum(operation) and tensor.dtype.is_signed:
        tensor *= dist.ProcessGroup.unbox(group).size()


def reduce_scatter(output: Tensor, whole: Tensor, *rest: Any) -> None:
    output.copy_(whole.flatten()[: output.numel()].view(output.shape))
    reduce(output, *rest)


def gather(output: Tensor, own: Tensor, *_: Any) -> None:
    """Repeats what this rank has until the output is full."""
    if own.numel():
        repeated = own.flatten().repeat(-(-output.numel() // own.numel()))
        output.copy_(repeated[: output.numel()].view(output.shape))


def gather_into_list(outputs: list[Tensor], own: Tensor, *_: Any) -> None:
    for output in outputs:
        gather(output, own)


def exchange(output: Tensor, sent: Tensor, group: Any, _: Any, sent_sizes: list[int], *__: Any) -> None:
    gather(output, sent[: sent_sizes[0] if sent_sizes else len(sent) // dist.ProcessGroup.unbox(group).size()])


def for_each(rule: Callable[..., None], lists: int) -> Callable[..., None]:
    """The same collective, where its first arguments are lists."""

    def run(*arguments: Any) -> None:
        for tensors in zip(*arguments[:lists], strict=False):
            rule(*tensors, *arguments[lists:])

    return run


# Each writes its first argument. These read it too.
IN_PLACE = {
    "allreduce_": for_each(reduce, 1),
    "allreduce_coalesced_": for_each(reduce, 1),
    "reduce_": for_each(reduce, 1),
}
INTO_OUTPUT: dict[str, Callable[..., None] | None] = {
    "_allgather_base_": gather,
    "gather_into_tensor_": gather,
    "allgather_into_tensor_coalesced_": for_each(gather, 2),
    "allgather_": for_each(gather_into_list, 2),
    "gather_": for_each(gather_into_list, 2),
    "_reduce_scatter_base_": reduce_scatter,
    "reduce_scatter_tensor_coalesced_": for_each(reduce_scatter, 2),
    "reduce_scatter_": for_each(lambda output, parts, *rest: reduce_scatter(output, parts[0], *rest), 2),
    "scatter_": for_each(lambda output, parts, *_: gather(output, parts[0]), 2),
    "alltoall_base_": exchange,
    "alltoall_": lambda outputs, sent, *_: gather_into_list(outputs, sent[0]),
    "recv_": None,
    "recv_any_source_": None,
}
