"""Real frameworks and launchers, unmodified, on a simulated card."""

import sys
from pathlib import Path

import pytest

from harness import thorough
from simulated import PROGRAMS, needs_cuda_build, results, simulate

pytestmark = needs_cuda_build

MLP_WEIGHTS = 3 * 4096 * 11008
EXPECTED = {
    "generate": [15, 15, 15],
    "experts": [32] * 8,
    "trainer": [3, 65536, 3],
    "four_bits": MLP_WEIGHTS // 2,
    "eight_bits": MLP_WEIGHTS,
    "device_map": ["cuda:0", "cuda:1"],
    "sft": 3,
    "dpo": 3,
    "lightning": [3, 1],
    "diffusion": [64, 64],
    "compiled": [True, 1],
}


@pytest.mark.parametrize(
    ("card", "names"),
    [
        ("a100-80gb", ["generate", "experts", "trainer", "four_bits", "eight_bits"]),
        thorough("h100", ["sft", "dpo"]),
        thorough("rtx-4090", ["lightning", "diffusion"]),
        thorough("rtx-4090", ["compiled"]),
        thorough("t4,count=2", ["device_map"]),
    ],
)
def test_a_framework_runs(workspace, card, names):
    run = simulate(workspace, card, "--to-end", PROGRAMS / "frameworks.py", *names)
    assert results(run) == {name: EXPECTED[name] for name in names}
    assert run.simulated["answer"] == "fits"
    assert {path.name for path in workspace.folder.iterdir()} == {"cache", "report.json"}


@pytest.mark.versions
def test_one_process_holds_the_share_of_rank_zero(workspace):
    ways = ["collectives", "ddp", "fsdp", "fsdp2", "tensor_parallel"]
    run = simulate(workspace, "h100", "--ranks", "64", "--to-end", PROGRAMS / "ranks.py", *ways)
    whole = 2 * 8192 * 8192 * 4
    assert results(run) == dict(zip(ways, [[192, 64], whole, whole // 64, whole // 64, whole // 2], strict=True))
    assert (run.simulated["ranks"], run.simulated["count"], len(run.report["processes"])) == (64, 8, 1)
    assert "as rank 0 of 64 on a simulated H100" in run.prose


@pytest.mark.parametrize(
    ("launcher", "ranks"),
    [
        (["-m", "torch.distributed.run", "--nnodes", "3", "--nproc-per-node", "gpu", PROGRAMS / "ranks.py"], 6),
        thorough(["--", Path(sys.executable), "-m", "accelerate.commands.launch", PROGRAMS / "ranks.py"], 2),
        thorough([PROGRAMS / "ranks.py", "spawn"], 2),
    ],
)
def test_a_launcher_starts_only_rank_zero(workspace, launcher, ranks):
    run = simulate(workspace, "l4,count=2", "--to-end", *launcher, "collectives")
    assert results(run) == {"collectives": [3 * ranks, ranks]}
    assert run.stdout.count("result") == 1
    assert run.simulated["ranks"] == ranks
