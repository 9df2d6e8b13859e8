"""A rise that begins near the end of a run, when the last census lies far back."""

import pytest

import nursery
from harness import kept_at, marked_line

pytestmark = nursery.shares_the_nursery

RATE = 64 * 256 * 4
PROGRAM = """
import collections, sys, torch

mode, steps, onset = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
weight = torch.ones(64, 256, requires_grad=True)
waiting = [torch.ones(64, 256) for _ in range(steps - onset if mode == "moves" else 0)]
kept, recent = [], collections.deque(maxlen=40)
for step in range(steps):
    output = weight * 2
    output.sum().backward()
    if step < onset:
        continue
    if mode == "leaks":
        kept.append(output.detach())  # leaks
    if mode == "leaks arrays":
        kept.append(output.detach().numpy().copy())  # arrays
    if mode == "moves":
        kept.append(waiting.pop())
    if mode == "slides":
        recent.append(output.detach())
    if mode == "stops" and step < onset + 40:
        kept.append(output.detach())
    if mode == "is emptied":
        kept.append(output.detach())
        if len(kept) == 40:
            kept.clear()
"""


def watch(workspace, mode, steps, onset):
    workspace.write("train.py", PROGRAM)
    return nursery.run(workspace, mode, str(steps), str(onset))


@pytest.mark.parametrize(("steps", "onset"), [(600, 500), (600, 550), (3000, 2700), (3000, 2900)])
def test_a_late_leak_has_its_line_and_its_own_rate(workspace, steps, onset):
    run = watch(workspace, "leaks", steps, onset)
    assert [(fault["cause"], kept_at(fault)) for fault in run.faults] == [
        ("tensors-stored", marked_line(PROGRAM, "leaks"))
    ]
    assert run.faults[0]["bytes_per_step"] == pytest.approx(RATE, rel=0.05)
    assert run.report["growth"]["bytes_per_step"] == pytest.approx(RATE, rel=0.2)


def test_a_leak_beside_the_tensors_need_not_wait_for_the_next_reading_of_the_heaps(workspace):
    run = watch(workspace, "leaks arrays", 3000, 2550)
    assert [(fault["cause"], kept_at(fault)) for fault in run.faults] == [
        ("objects-stored", marked_line(PROGRAM, "arrays"))
    ]
    assert run.faults[0]["bytes_per_step"] == pytest.approx(RATE, rel=0.05)


@pytest.mark.parametrize("mode", ["moves", "slides", "stops", "is emptied"])
@pytest.mark.parametrize(("steps", "onset"), [(3000, 1700), (3000, 1945), (3400, 1700), (3000, 2900)])
def test_a_late_rise_that_is_no_leak_raises_no_alarm(workspace, mode, steps, onset):
    run = watch(workspace, mode, steps, onset)
    assert (run.report["verdict"], run.faults) == ("steady", [])
