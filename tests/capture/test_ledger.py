"""The shortcuts that make the hooks cheap lose no block, and give none to the wrong line."""

import csv
import io
import pickle

import pytest

import trace_bytes
from harness import kept_at, marked_line

pytestmark = pytest.mark.skips_import

# Another thread frees what the stepping thread has just made, and makes what that one frees.
HANDOVERS = """
import queue, threading
import torch

weight = torch.ones(4, requires_grad=True)
optimizer = torch.optim.SGD([weight], lr=0.0)
there, back = queue.SimpleQueue(), queue.SimpleQueue()


def exchange():
    while blocks := there.get():
        blocks.clear()
        back.put([torch.empty(25) for _ in range(10)])


helper = threading.Thread(target=exchange)
helper.start()
for step in range(1, 301):
    if step > 100:
        there.put([torch.empty(25) for _ in range(10)])
        back.get().clear()
    if step == 200:
        kept = [torch.empty(size) for size in (1, 1000, 1_000_000)]
    weight.sum().backward()
    optimizer.step()
there.put(None)
"""


@pytest.mark.versions
def test_the_count_is_exact_when_threads_trade_blocks(workspace):
    workspace.diagnose(HANDOVERS, "-o", "run")
    rows = csv.DictReader(io.StringIO(workspace.caulk("export", "--format", "csv", "-o", "-", "run").stdout))
    floors = {int(row["step"]): int(row["tensor_floor_bytes"]) for row in rows if row["clock"] == "optimizer step"}
    [before] = {floor for step, floor in floors.items() if 10 < step < 200}
    assert {floor for step, floor in floors.items() if step > 210} == {before + 4 * 1_001_001}


# Both leaks start in a quiet stretch. Each makes blocks of a size, and in a frame, that healthy lines use too.
LATE_LEAKS = """
import torch
from torch import nn

first, second = nn.Linear(32, 32), nn.Linear(32, 32)
optimizer = torch.optim.SGD([*first.parameters(), *second.parameters()], lr=0.01)
x = torch.randn(64, 32)
outputs, gradients = [], []


def note(gradient):
    if step >= 100:
        gradients.append(gradient.clone())  # in the pass


for step in range(300):
    optimizer.zero_grad()
    if step >= 100:
        with torch.no_grad():
            outputs.append(first(x))  # before it
    hidden = first(x)
    hidden.register_hook(note)
    second(hidden).sum().backward()
    optimizer.step()
"""


@pytest.mark.versions
def test_leaks_that_start_late_get_their_own_lines(workspace):
    run = workspace.diagnose(LATE_LEAKS)
    lines = {marked_line(LATE_LEAKS, mark) for mark in ("in the pass", "before it")}
    assert {kept_at(fault) for fault in run.faults} == lines
    for fault in run.faults:
        assert fault["allocated_at"]["line"] == fault["kept_at"]["line"]
        assert fault["bytes_per_step"] == pytest.approx(4 * 64 * 32, rel=0.15)


# The second branch makes the same blocks and nodes as the first, in the same order, so only its stack gives it away.
IMPOSTOR = """
import sys
import torch
from torch import nn

model = nn.Linear(64, 256)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
x = torch.randn(256, 64)
outputs, period = [], int(sys.argv[1])
for step in range(1500):
    optimizer.zero_grad()
    if step < 100 or step % period:
        y = model(x)
    else:
        y = model(x)  # made
        outputs.append(y.detach())  # kept
    y.sum().backward()
    optimizer.step()
"""


@pytest.mark.parametrize("period", [2, 50])
def test_a_line_that_allocates_like_another_is_found_out(workspace, period):
    workspace.write("train.py", IMPOSTOR)
    [fault] = workspace.watch("train.py", str(period)).faults
    assert kept_at(fault) == marked_line(IMPOSTOR, "kept")
    assert f"train.py:{fault['allocated_at']['line']}" == marked_line(IMPOSTOR, "made")


# So late, most steps get no sample of their own.
LATE_SPIKE = """
import torch

weight = torch.ones(4, requires_grad=True)
optimizer = torch.optim.SGD([weight], lr=0.0)
for step in range(1, 6001):
    if step == 5003:
        torch.zeros(10_000_000)  # spike
    weight.sum().backward()
    optimizer.step()
"""


def test_a_late_spike_is_the_peak_with_its_step_and_line(workspace):
    peak = workspace.diagnose(LATE_SPIKE).report["peak"]
    assert (peak["step"], peak["bytes"] // 1000) == (5003, 40_000)
    assert peak["at"] == marked_line(LATE_SPIKE, "spike")


# Each step makes and frees the same blocks in the same order. One step frees them later.
LATE_RELEASE = """
import torch

weight = torch.ones(4, requires_grad=True)
optimizer = torch.optim.SGD([weight], lr=0.0)
for step in range(1, 3001):
    parts = []
    for _ in range(8):
        parts.append(torch.empty(100_000))
        if step != 2503:
            parts.clear()
    parts.clear()
    weight.sum().backward()
    optimizer.step()
"""


def test_a_late_step_that_only_keeps_its_blocks_longer_is_the_peak(workspace):
    peak = workspace.diagnose(LATE_RELEASE).report["peak"]
    assert (peak["step"], peak["bytes"] // 1000) == (2503, 3200)


def test_a_late_peak_is_found_when_only_another_threads_block_differs(workspace):
    source = """
        from concurrent.futures import ThreadPoolExecutor
        import torch

        weight, loader = torch.ones(4, requires_grad=True), ThreadPoolExecutor(1)
        optimizer = torch.optim.SGD([weight], lr=0.0)
        for step in range(1, 3001):
            batch = loader.submit(torch.empty, 600_000 if step == 2503 else 1000).result()
            torch.empty(1_000_000)
            del batch
            weight.sum().backward()
            optimizer.step()
    """
    peak = workspace.diagnose(source).report["peak"]
    assert (peak["step"], peak["bytes"] // 1000) == (2503, 6400)


def test_quiet_steps_leave_the_peak_exact(workspace):
    source = LATE_SPIKE.replace("    weight.sum()", "    kept.append(torch.ones(100))\n    weight.sum()")
    peak = workspace.diagnose(f"kept = []{source}").report["peak"]
    # The kept tensors, the spike, and the weight and its gradient.
    assert (peak["step"], peak["bytes"]) == (5003, 5002 * 400 + 40_000_000 + 2 * 16)


# Far more rows than a census queues. It gives no mark to what only its row refers to, and must count the label once.
ROWS = """
import sys
import torch

weight = torch.ones(4, requires_grad=True)
optimizer = torch.optim.SGD([weight], lr=0.0)
rows, label = [], ["shared" * 500]
for step in range(40):
    rows += [(f"{n}.png", [f"{n}.txt"], label) for n in range(5000)]
    optimizer.zero_grad()
    weight.sum().backward()
    optimizer.step()
parts = (part for row in rows for part in (row, row[0], row[1], row[1][0]))
print((8 * len(rows) + sum(-(-sys.getsizeof(part) // 16) * 16 for part in parts)) // 40)
"""


@pytest.mark.versions
def test_rows_that_get_no_marks_are_counted_once(workspace):
    run = workspace.diagnose(ROWS)
    [fault] = run.faults
    assert fault["bytes_per_step"] == pytest.approx(int(run.stdout), rel=0.1)


# Far more tensors than a census queues. Every other storage has two.
ALIASES = """
import torch

weight = torch.ones(4, requires_grad=True)
optimizer = torch.optim.SGD([weight], lr=0.0)
kept = []
for step in range(30):
    made = torch._foreach_add([torch.ones(512)] * 3000, 1)
    kept += [*made, *(tensor.detach() for tensor in made[::2])]
    del made
    weight.sum().backward()
    optimizer.step()
"""


@pytest.mark.versions
def test_tensors_that_get_no_marks_are_counted_once(workspace):
    run = workspace.diagnose(ALIASES)
    [fault] = run.faults
    # The growth is by malloc's count, which owes nothing to a census.
    assert fault["bytes_per_step"] == pytest.approx(run.report["growth"]["bytes_per_step"], rel=0.05)


@pytest.mark.thorough
@pytest.mark.parametrize(("size", "causes"), [(280, []), (1200, ["native-growth"])])
def test_malloc_is_sampled_only_for_growth_that_can_be_reported(workspace, size, causes):
    source = f"""
        import ctypes, torch

        malloc = ctypes.CDLL(None).malloc
        weight = torch.ones(4, requires_grad=True)
        optimizer = torch.optim.SGD([weight], lr=0.0)
        for step in range(8000):
            weight.sum().backward()
            optimizer.step()
            malloc({size})
    """
    run = workspace.diagnose(source, "-o", "traces")
    assert [fault["cause"] for fault in run.faults] == causes
    trace = max((path.read_bytes() for path in (workspace.folder / "traces").glob("*.caulk")), key=len)
    kinds = [kind for kind in trace_bytes.kinds_in(trace) if kind in (trace_bytes.CENSUS, trace_bytes.NATIVE)]
    assert (trace_bytes.NATIVE in kinds[-5:]) == bool(causes)


@pytest.mark.versions
def test_the_library_frame_of_a_gradient_is_backward_and_not_its_helper(workspace):
    source = """
        import torch

        weight = torch.ones(1_000_000, requires_grad=True)
        for step in range(20):
            weight.grad = None
            (weight * 2).sum().backward()
    """
    workspace.diagnose(source, "-o", "run")
    assert workspace.caulk("export", "--format", "memory-viz", "-o", "run.pickle", "run").status == 0
    [events] = pickle.loads((workspace.folder / "run.pickle").read_bytes())["device_traces"]
    frames = [event["frames"][0] for event in events if event["frames"]]
    assert {frame["name"] for frame in frames if "torch/autograd/" in frame["filename"]} - {"_make_grads"} == {
        "backward"
    }
