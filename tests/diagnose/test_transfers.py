"""Holders that grow while other memory is let go."""

import pytest

import nursery
from harness import kept_at, marked_line
from loops import program, watch

pytestmark = nursery.shares_the_nursery

WORK_LIST = "todo, done, total = [torch.ones(100_000) for _ in range({})], [], 0"


@pytest.mark.parametrize(
    ("items", "body", "rate"),
    [
        (200, "done.append(todo.pop() + 1)\n    kept.append(torch.ones(50_000))  # keeps", 200_000),
        (200, "todo.pop()\n    total += (torch.ones(400, 64) * weight).sum()  # keeps", 102_400),
        (100, "todo and todo.pop()\n    kept.append(torch.ones(25_000))  # keeps", 100_000),
    ],
    ids=["beside a list that takes the work over", "a graph", "after the work list's end"],
)
def test_the_leak_is_told_from_what_only_moves(workspace, items, body, rate):
    source = program(body, WORK_LIST.format(items))
    run = watch(workspace, source)
    assert [kept_at(fault) for fault in run.faults] == [marked_line(source, "keeps")]
    assert run.report["growth"]["bytes_per_step"] == pytest.approx(rate, rel=0.15)


def test_tensors_that_are_turned_into_arrays_are_steady(workspace):
    before = "todo = [torch.ones(50_000) for _ in range(300)]"
    assert watch(workspace, program("kept.append(todo.pop().numpy().copy())", before, steps=300)).faults == []


def test_a_leak_that_another_lists_end_hides_is_in_doubt(workspace):
    before = "warm_up = [torch.ones(100_000) for _ in range(300)]"
    workspace.write("train.py", program("warm_up.pop(); kept.append(torch.ones(50_000))", before, steps=300))
    assert "`kept` has gained" in workspace.watch("--steps", "200", "train.py").report["reason"]


def test_one_large_release_does_not_lower_the_rate(workspace):
    body = "kept.append(torch.ones(50_000))\n    if step == 150: del large"
    run = watch(workspace, program(body, "large = torch.ones(50 * MB)", steps=300))
    assert run.report["growth"]["bytes_per_step"] == pytest.approx(200_000, rel=0.1)
