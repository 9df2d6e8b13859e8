"""One rank of a job: `ranks.py WAY...`. Prints, for each way to spread the model, what this rank saw, as JSON."""

import json
import os
import sys

import torch
import torch.distributed as dist
from torch import nn

WIDTH = 8192


def model():
    return nn.Sequential(nn.Linear(WIDTH, WIDTH, bias=False), nn.ReLU(), nn.Linear(WIDTH, WIDTH, bias=False))


def train(net):
    """Returns the bytes of the optimizer's first moments that this rank holds."""
    optimizer = torch.optim.AdamW(net.parameters())
    for _ in range(3):
        loss = net(torch.randn(8, WIDTH, device="cuda")).mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    assert loss.isfinite()
    moments = [state["exp_avg"] for state in optimizer.state.values()]
    return sum((moment.to_local() if hasattr(moment, "to_local") else moment).nbytes for moment in moments)


def ddp():
    return train(nn.parallel.DistributedDataParallel(model().cuda(), device_ids=[0], find_unused_parameters=True))


def fsdp():
    from torch.distributed.fsdp import FullyShardedDataParallel

    return train(FullyShardedDataParallel(model(), device_id=0))


def fsdp2():
    if torch.__version__ < "2.6":
        from torch.distributed._composable.fsdp import fully_shard
    else:
        from torch.distributed.fsdp import fully_shard

    return train(fully_shard(model()))


def tensor_parallel():
    from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

    mesh = dist.init_device_mesh("cuda", (dist.get_world_size() // 2, 2), mesh_dim_names=("data", "tensor"))
    return train(parallelize_module(model(), mesh["tensor"], {"0": ColwiseParallel(), "2": RowwiseParallel()}))


def collectives():
    count, objects = torch.tensor([3], device="cuda"), [None] * dist.get_world_size()
    dist.all_reduce(count)
    dist.all_reduce(count, dist.ReduceOp.MAX)
    dist.all_gather_object(objects, "text")
    dist.barrier()
    dist.barrier(dist.new_group(backend="gloo"))
    return [count.item(), objects.count("text")]


def run(rank=-1, size=-1):
    torch.cuda.set_device(max(rank, int(os.environ.get("LOCAL_RANK", 0))))
    dist.init_process_group("nccl", rank=rank, world_size=size)
    for way in sys.argv[1:]:
        if way != "spawn":
            print("result", json.dumps({way: globals()[way]()}))
    dist.destroy_process_group()


if __name__ == "__main__":
    torch.multiprocessing.spawn(run, (2,), nprocs=2) if "spawn" in sys.argv else run()
