"""After days of growth, a holder has more than a census can count in its time."""

import re

import pytest

from attaching import attach, running
from harness import kept_at, marked_line

pytestmark = pytest.mark.thorough

JOB = """
import ctypes, pathlib, time
import torch

model = torch.nn.Linear(32, 32)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
one = torch.ones(())
resident = lambda: 4096 * int(pathlib.Path("/proc/self/statm").read_text().split()[1])
empty = resident()
{before}
pathlib.Path("taken").write_text(str(resident() - empty))
pathlib.Path("ready").touch()
while True:
    loss = model(torch.randn(16, 32)).square().mean()
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    {each_step}  # keeps
    time.sleep(0.002)
"""
CHAIN = "total = torch.zeros((), requires_grad=True)\nfor _ in range(3_000_000): total = total + one"
TENSORS = "history = [torch.zeros(4) for _ in range(2_000_000)]"
NUMBERS = "import gc; gc.disable(); log = [[n / 3] for n in range(12_000_000)]"


def watch(workspace, before, each_step):
    source = JOB.format(before=before, each_step=each_step)
    with running(workspace, source) as job:
        return attach(workspace, job, "--steps", "2500"), marked_line(source, "keeps")


@pytest.mark.parametrize(
    ("before", "each_step", "cause", "holder"),
    [
        (CHAIN, "total = loss + total", "graph-accumulated", "total"),
        (TENSORS, "history.extend(one + n for n in range(9))", "tensors-stored", "history"),
    ],
    ids=["a chain", "a list"],
)
def test_the_holder_is_named(workspace, before, each_step, cause, holder):
    run, line = watch(workspace, before, each_step)
    [leak] = run.faults
    assert (leak["cause"], kept_at(leak)) == (cause, line)
    assert leak["holders"][0].startswith(holder)
    assert 2000 < leak["bytes_per_step"] < 8000  # some eight nodes or tensors of 500 B
    assert leak["bytes_per_step"] == pytest.approx(run.report["growth"]["bytes_per_step"], rel=0.1)


def test_the_whole_size_of_a_container_is_estimated(workspace):
    # A fast machine counts two million in time.
    before = TENSORS.replace("2_000_000", "5_000_000")
    run, _ = watch(workspace, before, "history.extend(torch.zeros(4) for _ in range(9))")
    [leak] = run.faults
    size, unit = re.search(r"about ([\d.]+) ([MG])B in all", " ".join(run.stdout.split())).groups()
    whole = float(size) * {"M": 1e6, "G": 1e9}[unit]
    assert whole == pytest.approx(int((workspace.folder / "taken").read_text()), rel=0.3)
    assert leak["bytes"] < whole


def test_a_bound_that_memory_cannot_reach_is_none(workspace):
    before = TENSORS + "; import collections; history = collections.deque(history, maxlen=10**10)"
    run, line = watch(workspace, before, "history.extend(one + n for n in range(9))")
    [leak] = run.faults
    assert kept_at(leak) == line
    assert "it stops at 10,000,000,000 items" in " ".join(run.stdout.split())


def test_a_long_log_is_not_blamed_for_what_native_code_keeps(workspace):
    run, _ = watch(workspace, NUMBERS, "log.append(0); ctypes.CDLL(None).malloc(20_000)")
    assert run.report["verdict"] == "growing"
    assert [fault for fault in run.faults if "log" in str(fault["holders"])] == []


def test_a_chain_that_has_stopped_growing_is_no_leak(workspace):
    run, _ = watch(workspace, CHAIN, "latest = total + loss")
    assert run.faults == []
