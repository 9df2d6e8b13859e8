"""Runs that die of memory, by an allocation that raises and by a kill."""

import os
import signal
from pathlib import Path

import pytest

from harness import CAULK, ROOT, kept_at, marked_line, names_in, thorough

MB = 10**6

# On one line, so that the cases' line numbers stay. The room is counted from what the imports took.
LIMIT = (
    "import os, resource, torch._dynamo; pages = open('/proc/self/statm').read().split(); "
    "room = int(os.environ.get('ROOM', 0)); limit = int(pages[0]) * 4096 + room; "
    "room and resource.setrlimit(resource.RLIMIT_AS, (limit, limit)); "
    "last = int(pages[1]) * 4096 + int(os.environ.get('KILLED_AFTER', 0)); "
    "check = lambda *_: os.kill(os.getpid(), 9) if resident() > last else None; "
    "resident = lambda: int(open('/proc/self/statm').read().split()[1]) * 4096; "
    "'KILLED_AFTER' in os.environ and torch.nn.modules.module.register_module_forward_hook(check)"
)

# name: how it is scaled, and the room, which lies between the faulty program's peak and the fixed one's.
SCALED = {
    "translator-second-batch": ({"(48, 16)": "(96, 64)", "(49, 16)": "(97, 64)", "range(30)": "range(3)"}, 950 * MB),
    "per-sample-batches": ({"64, 1, 3, 64, 64": "16, 1, 3, 448, 448", "range(6)": "range(1)"}, 450 * MB),
}


def scaled(name, script="train.py"):
    source = (ROOT / "tests/cases/core" / name / script).read_text()
    for old, new in {**SCALED[name][0], "torch.manual_seed(0)": LIMIT}.items():
        assert old in source
        source = source.replace(old, new)
    return source


@pytest.fixture
def workspace(workspace):
    workspace.env["MALLOC_MMAP_THRESHOLD_"] = "131072"  # so that the room is not spent on holes in the heap
    return workspace


def until_it_raises(workspace, source, room):
    workspace.env["ROOM"] = str(room)
    run = workspace.diagnose(source)
    assert (run.status, run.report["ended"]) == (1, "out-of-memory")
    assert run.report["peak"]["requested"] > 0
    return run


def until_it_is_killed(workspace, source, room):
    """The program kills itself after a module's call, so the moment owes nothing to the scheduler."""
    workspace.env["KILLED_AFTER"] = str(room)
    run = workspace.diagnose(source)
    assert (run.status, run.report["ended"]) == (-signal.SIGKILL, "signal")
    assert "killed for memory" not in run.prose  # nothing that caulk can see says so
    return run


def check_the_anatomy_comes_first(run):
    peak = run.report["peak"]
    assert sum(peak["parts"].values()) == peak["bytes"]
    assert run.prose.index("activations") < run.prose.index("waste[")
    assert run.report["verdict"] == "inconclusive"


@pytest.mark.parametrize("die", [until_it_raises, thorough(until_it_is_killed)])
def test_a_second_batch_that_does_not_fit(workspace, die):
    run = die(workspace, scaled("translator-second-batch"), SCALED["translator-second-batch"][1])
    check_the_anatomy_comes_first(run)
    [fault], peak = run.faults, run.report["peak"]
    assert (fault["cause"], kept_at(fault)) == ("graph-retained", "train.py:39")
    assert {"output", "loss"} <= names_in(fault)
    assert (peak["step"], peak["phase"]) == (2, "forward")
    assert peak["parts"]["earlier_steps"] == pytest.approx(640 * MB, rel=0.02)
    assert "`output`" in peak["changes"][0]["what"]
    assert peak["remedies"][0]["what"] == "train.py:39: loss.backward()"


@pytest.mark.thorough
@pytest.mark.parametrize("die", [until_it_raises, until_it_is_killed])
def test_a_sum_that_never_reaches_its_backward_pass(workspace, die):
    run = die(workspace, scaled("per-sample-batches"), SCALED["per-sample-batches"][1])
    check_the_anatomy_comes_first(run)
    [fault] = run.faults
    assert (fault["cause"], kept_at(fault)) == ("graph-accumulated", "train.py:26")
    assert fault["fix"] == "(criterion(prediction, labels[i]) / BATCH).backward()"
    assert run.report["peak"]["step"] == 1
    assert run.report["peak"]["remedies"][0]["what"].endswith(fault["fix"])


@pytest.mark.parametrize("name", SCALED)
@pytest.mark.thorough
def test_the_fixed_program_fits_in_the_same_room(workspace, name):
    workspace.env["ROOM"] = str(SCALED[name][1])
    run = workspace.diagnose(scaled(name, "fixed.py"))
    assert (run.status, run.faults) == (0, [])


LARGE_VOCABULARY = f"""
import torch
from torch import nn
{LIMIT}
WORDS = 50_000
model = nn.Sequential(nn.Embedding(WORDS, 256), nn.Linear(256, WORDS), nn.LogSoftmax(1))
optimizer = torch.optim.Adam(model.parameters())
for step in range(3):
    tokens = torch.randint(WORDS, (1500,))
    optimizer.zero_grad()
    output = model(tokens)  # kept
    loss = nn.functional.nll_loss(output, tokens)
    loss.backward()
    optimizer.step()
"""


def test_step_two_is_blamed_on_the_new_state_and_the_old_output(workspace):
    run = until_it_raises(workspace, LARGE_VOCABULARY, 1170 * MB)
    output, state = 1500 * 50_000 * 4, 2 * 4 * (2 * 50_000 * 256 + 50_000)
    first, second = run.report["peak"]["changes"]
    assert "`output`" in first["what"] and first["bytes"] == pytest.approx(output, rel=0.01)
    assert "optimizer state" in second["what"] and second["bytes"] == pytest.approx(state, rel=0.01)
    [fault] = run.faults
    assert (kept_at(fault), fault["fix"]) == (marked_line(LARGE_VOCABULARY, "kept"), "del output")
    assert "205 MB of Adam's state" in run.prose
    assert "empty_cache() frees none of this" in run.prose


EVALUATION = f"""
import torch
from torch import nn
{LIMIT}
model = nn.Sequential(*[layer for _ in range(12) for layer in (nn.Linear(64, 64), nn.Tanh())])
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for step in range(12):
    optimizer.zero_grad()
    model(torch.randn(32, 64)).mean().backward()
    optimizer.step()
model.eval()
print(model(torch.randn(200_000, 64)).mean().item())
"""


def test_an_evaluation_that_records_gradients(workspace):
    run = until_it_raises(workspace, EVALUATION, 450 * MB)
    assert "torch.no_grad()" in run.report["peak"]["remedies"][0]["what"]
    assert [fault["cause"] for fault in run.faults] == ["graph-unused"]


LEAK = f"""
import torch
{LIMIT}
weight = torch.ones(8, requires_grad=True)
optimizer = torch.optim.SGD([weight], lr=0.01)
kept = []
for step in range(1000):
    weight.sum().backward()
    optimizer.step()
    kept.append(torch.ones(1_000_000))  # kept
"""


@pytest.mark.versions
def test_a_leak_is_warned_of_once_before_it_ends_the_run(workspace):
    run = until_it_raises(workspace, LEAK, 600 * MB)
    assert run.stderr.count("and growing; it is full near step") == 1
    assert run.report["verdict"] == "growing"
    assert kept_at(run.faults[0]) == marked_line(LEAK, "kept")
    assert "gradients-uncleared" in run.causes


def own_memory_cgroup():
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        if ":memory:" in line:
            return Path("/sys/fs/cgroup/memory" + line.split(":", 2)[2])
    return None


@pytest.mark.skipif(
    not os.environ.get("CAULK_TEST_CGROUP"), reason="makes a cgroup; set CAULK_TEST_CGROUP=1 to allow it"
)
def test_a_kill_by_a_cgroup_is_called_that(workspace):
    group = own_memory_cgroup() / f"caulk-test-{os.getpid()}"
    group.mkdir()
    try:
        (group / "memory.limit_in_bytes").write_text(str(900 * MB))
        workspace.write("train.py", LEAK)
        enter = 'echo $$ > "$0/cgroup.procs" && exec "$@"'
        run = workspace.run("sh", "-c", enter, group, CAULK, "run", "--json", "report.json", "train.py")
    finally:
        group.rmdir()
    assert (run.status, workspace.read_report()["ended"]) == (-signal.SIGKILL, "out-of-memory")
    assert "killed for memory" in run.prose and "`kept`" in run.prose
