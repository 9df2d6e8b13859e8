"""When an error for want of memory is the death of a job, and in which of the user's steps it came."""

import pytest

from harness import kept_at, marked_line, names_in, thorough

pytestmark = pytest.mark.skips_import

START = """\
import sys
import torch
from torch import nn

model = nn.Sequential(*[nn.Sequential(nn.Linear(256, 256), nn.ReLU()) for _ in range(12)])

def run_out():
    torch.empty(1 << 60, dtype=torch.uint8)

def fail_in_cublas():
    torch._assert_async(torch.tensor(0), "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`")

def train(steps, accumulation=1, fail=run_out, at=None):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for number in range(steps * accumulation):
        loss = model(torch.randn(2048, 256)).mean()
        if number == at:
            fail()
        loss.backward()
        if (number + 1) % accumulation == 0:
            optimizer.step()
            optimizer.zero_grad()
"""


def caught(call, then):
    return f"{START}\ntry:\n    {call}\nexcept RuntimeError:\n    pass\n{then}\n"


@pytest.mark.parametrize(
    ("call", "step", "words"),
    [
        ("train(9, fail=fail_in_cublas, at=4)", 5, "outside PyTorch's allocator"),
        thorough("train(9, accumulation=4, at=2)", 1, "in step 1 (its pass 3)"),
    ],
)
def test_an_error_that_a_wrapper_catches_is_a_death(workspace, call, step, words):
    run = workspace.diagnose(caught(call, "sys.exit(1)"))
    assert (run.report["ended"], run.report["verdict"], run.faults) == ("out-of-memory", "inconclusive", [])
    assert run.report["peak"]["step"] == step
    assert words in run.prose


def test_an_error_that_is_recovered_from_is_no_death_and_no_fault(workspace):
    run = workspace.diagnose(caught("train(9, at=0)", "train(20)\nsys.exit(3)"))
    assert (run.report["ended"], run.report["verdict"], run.faults) == ("exit", "steady", [])


@pytest.mark.thorough
def test_an_error_that_is_swallowed_at_the_end_is_not_steady(workspace):
    run = workspace.diagnose(caught("train(30, at=20)", ""))
    assert (run.report["ended"], run.report["verdict"]) == ("exit", "inconclusive")
    assert "caught the error" in run.report["reason"]


def test_a_list_that_fills_memory_in_six_batches_has_its_line(workspace):
    source = f"""{START}
vectors = []
model.eval()
for batch in range(20):
    hidden = model(torch.randn(2048, 256))
    if batch == 6:
        run_out()
    vectors.append(hidden.mean(0))  # keeps
"""
    run = workspace.diagnose(source)
    assert (run.report["verdict"], run.report["peak"]["step"], run.report["activity"]) == ("growing", 7, "inference")
    assert kept_at(run.faults[0]) == marked_line(source, "keeps")
    assert "vectors" in names_in(run.faults[0])
    assert run.faults[0]["bytes_per_step"] == pytest.approx(13 * 2048 * 256 * 4, rel=0.1)


@pytest.mark.thorough
def test_ever_deeper_models_in_one_function_are_no_leak_of_their_loss(workspace):
    run = workspace.diagnose(f"""{START}
for depth in (1, 3, 8, 20, 50):
    model = nn.Sequential(*[nn.Linear(256, 256) for _ in range(depth)])
    train(4)
raise ValueError
""")
    assert [fault for fault in run.faults if "loss" in names_in(fault)] == []


@pytest.mark.thorough
def test_ranks_that_a_task_of_slurm_spawns_have_their_own_numbers(workspace):
    workspace.env |= {"SLURM_NTASKS": "2", "SLURM_PROCID": "1"}
    run = workspace.diagnose(f"""{START}
def work(rank):
    torch.distributed.init_process_group("gloo", "file://" + __file__ + ".store", rank=rank, world_size=2)
    train(3)

if __name__ == "__main__":
    torch.multiprocessing.spawn(work, nprocs=2)
""")
    ranks = [member["process"]["rank"] for member in run.report["processes"]]
    assert sorted(rank for rank in ranks if rank is not None) == [0, 1]
