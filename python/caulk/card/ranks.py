"""Lets one process stand for rank 0 of a job: no other rank runs, and nothing waits for one."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from functools import wraps
from typing import Any

import caulk_imports

from . import notes


def start() -> None:
    # Lightning and DeepSpeed start the other ranks themselves.
    if any(os.environ.get(name, "0") not in ("0", "-1", "") for name in ("RANK", "LOCAL_RANK")):
        os._exit(0)
    caulk_imports.after("torch.distributed.distributed_c10d", meet_nobody)
    caulk_imports.after("torch.distributed.launcher.api", lambda api: setattr(api, "launch_agent", launch_rank_zero))


def meet_nobody(c10d: Any) -> None:
    native = sys.modules["torch"]._C._distributed_c10d

    def rendezvous(url: str, rank: int = -1, world_size: int = -1, **_: Any) -> Iterator[tuple[Any, int, int]]:
        if rank > 0:  # started by torch.multiprocessing.spawn
            os._exit(0)
        if world_size < 1 and "WORLD_SIZE" not in os.environ:
            raise ValueError("the program starts a process group, so give caulk the job's size: --ranks N")
        yield native.HashStore(), 0, world_size if world_size > 0 else int(os.environ["WORLD_SIZE"])

    def update_default_group(group: Any) -> None:
        update(group)
        if group is not None:
            notes.write("ranks", "", line=group.size())

    update = c10d._update_default_pg
    c10d.rendezvous, c10d._update_default_pg = rendezvous, update_default_group
    c10d._new_process_group_helper = telling_size(c10d._new_process_group_helper, lambda size, *_, **__: size)
    if hasattr(c10d, "split_group"):
        c10d.split_group = telling_size(c10d.split_group, size_of_own_part)
    if hasattr(c10d, "ProcessGroupGloo"):
        c10d.ProcessGroupGloo = lonely_gloo(c10d.ProcessGroupGloo, native.FakeProcessGroup)


def size_of_own_part(parent_pg: Any = None, split_ranks: list[list[int]] | None = None, *_: Any, **__: Any) -> int:
    return next((len(part) for part in split_ranks or () if 0 in part), 1)


def telling_size(make_group: Callable[..., Any], size_of: Callable[..., int]) -> Callable[..., Any]:
    """While a group is being made, the card's NCCL can read how many ranks it has."""

    @wraps(make_group)
    def make(*arguments: Any, **keywords: Any) -> Any:
        os.environ["CAULK_CARD_PART"] = str(size_of(*arguments, **keywords))
        try:
            return make_group(*arguments, **keywords)
        finally:
            os.environ.pop("CAULK_CARD_PART", None)

    return make


def lonely_gloo(gloo: Any, fake: Any) -> Any:
    """Gloo connects to its peers as it is made, so a group that has any is PyTorch's fake one."""

    class Maker(type):
        def __call__(cls, store: Any, rank: int, size: int, *rest: Any, **keywords: Any) -> Any:
            if size == 1:
                return gloo(store, rank, size, *rest, **keywords)
            if not hasattr(fake, "_create_internal"):
                return fake(rank, size)
            return fake._create_internal(rank, size, fake.Options())

        def __instancecheck__(cls, instance: Any) -> bool:
            return isinstance(instance, (gloo, fake))

        def __getattr__(cls, name: str) -> Any:
            return getattr(gloo, name)

    # There is nobody to agree on a number with, and an older fake group refuses to try.
    fake._set_sequence_number_for_group = lambda _: None
    return Maker(gloo.__name__, (), {})


def launch_rank_zero(config: Any, entrypoint: Any, arguments: list[Any], *_: Any, **__: Any) -> dict[int, Any]:
    """Takes the place of the agent behind torchrun and `accelerate launch`."""
    import subprocess

    size = os.environ.get("CAULK_CARD_RANKS") or str(config.max_nodes * config.nproc_per_node)
    os.environ.update(
        dict.fromkeys(("RANK", "LOCAL_RANK", "GROUP_RANK", "ROLE_RANK", "TORCHELASTIC_RESTART_COUNT"), "0"),
        WORLD_SIZE=size,
        ROLE_WORLD_SIZE=size,
        LOCAL_WORLD_SIZE=str(config.nproc_per_node),
        GROUP_WORLD_SIZE=str(config.max_nodes),
        MASTER_ADDR="localhost",
        MASTER_PORT="29500",
        TORCHELASTIC_RUN_ID=config.run_id or "none",
    )
    if callable(entrypoint):
        return {0: entrypoint(*arguments)}
    status = subprocess.call([entrypoint, *(str(word).replace("${local_rank}", "0") for word in arguments)])
    if status:
        sys.exit(status if status > 0 else 128 - status)
    return {0: None}
