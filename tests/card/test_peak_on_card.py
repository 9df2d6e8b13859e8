"""The roles that only a GPU job has, against arithmetic."""

import pytest

from harness import marked_line
from simulated import needs_cuda_build, simulate

pytestmark = [needs_cuda_build, pytest.mark.thorough]

WEIGHTS = 6 * (2048 * 2048 + 2048)

MODEL = """
import torch
from torch import nn

with torch.device("cuda"):
    model = nn.Sequential(*[nn.Sequential(nn.Linear(2048, 2048), nn.GELU()) for _ in range(6)])


def train(forward, optimizer):
    for _ in range(4):
        loss = forward(torch.randn(8192, 2048, device="cuda")).sum()
        loss.backward()  # backward
        optimizer.step()
        optimizer.zero_grad()

"""

RANK = """
import torch.distributed as dist
from torch.distributed import fsdp

dist.init_process_group("nccl", rank=0, world_size=4, store=dist.HashStore())
"""

FLAT = """
model = fsdp.FullyShardedDataParallel(
    model,
    auto_wrap_policy=fsdp.wrap.ModuleWrapPolicy([nn.Linear]),
    mixed_precision=fsdp.MixedPrecision(torch.bfloat16),
)
"""

PER_WEIGHT = """
for module in [*model, model]:
    fsdp.fully_shard(module)
"""


def peak_of(workspace, source):
    workspace.write("train.py", MODEL + source)
    run = simulate(workspace, "rtx-4090", "train.py")
    assert run.status == 0
    return run.report["peak"]


@pytest.mark.parametrize("sharding", [FLAT, PER_WEIGHT], ids=["flat", "per_weight"])
def test_a_rank_has_its_shards_and_what_is_gathered_is_apart(workspace, sharding):
    accumulate = "optimizer = torch.optim.Adam(model.parameters())\noptimizer.zero_grad = lambda: None\n"
    peak = peak_of(workspace, RANK + sharding + accumulate + "train(model, optimizer)")
    shard = 4 * WEIGHTS / 4
    expected = {"parameters": shard, "gradients": shard, "optimizer_state": 2 * shard}
    assert {part: peak["parts"][part] for part in expected} == pytest.approx(expected, rel=0.02)
    assert peak["roles"]["gathered_weights"] == peak["parts"]["weight_copies"]
    assert peak["room"]["headroom"] == peak["room"]["limit"] - peak["bytes"]


QUANTISED = """
import bitsandbytes
from torch.utils.checkpoint import checkpoint

for block in model:
    block[0] = bitsandbytes.nn.Linear4bit(2048, 2048, bias=False, compress_statistics=False).cuda()
model.insert(0, nn.Linear(2048, 2048, bias=False, device="cuda"))
train(lambda x: checkpoint(model, x, use_reentrant=False), torch.optim.SGD(model[0].parameters()))
"""


def test_four_bit_weights_and_the_line_of_the_autograd_thread(workspace):
    peak = peak_of(workspace, QUANTISED)
    packed, scales = 2048 * 2048 / 2, 4 * 2048 * 2048 / 64
    assert peak["roles"]["quantised"] == pytest.approx(6 * (packed + scales), rel=0.02)
    assert peak["roles"]["recomputed"] >= 6 * 4 * 8192 * 2048
    lines = [row["name"] for row in peak["by"]["line"] if row["at_peak"] > peak["bytes"] / 50]
    assert all(line.startswith("train.py:") for line in lines)
    assert lines[0].startswith(marked_line(MODEL, "backward"))


GRAPHED = """
x = torch.randn(8192, 2048, device="cuda")
graph = torch.cuda.CUDAGraph()
with torch.no_grad():
    with torch.cuda.graph(graph):
        y = model(x)
    for _ in range(30):
        graph.replay()
        result = y.repeat(4, 1)
"""


def test_a_cuda_graphs_output_lies_in_its_pool(workspace):
    peak = peak_of(workspace, GRAPHED)
    # cuBLAS makes its workspace during the capture too.
    assert peak["roles"]["cuda_graph_pools"] == 4 * 8192 * 2048 + peak["parts"]["workspaces"]
