"""`caulk export` of real runs with known figures."""

import pickle
from itertools import pairwise

import pytest

from export_readers import export, moments, read_csv, read_perfetto, total
from harness import Workspace, marked_line
from made_up_traces import MB

pytestmark = pytest.mark.xdist_group("export")

STEPS = 30
WEIGHTS = 500 * 500 * 4

LEAK = f"""\
import torch

def main():
    model = torch.nn.Linear(500, 500, bias=False)  # model
    optimizer = torch.optim.SGD(model.parameters(), lr=0.001)
    kept = []
    for step in range({STEPS}):
        kept.append(torch.ones(250_000))  # keeps
        model(torch.ones(4, 500)).sum().backward()
        optimizer.step()
        optimizer.zero_grad()

main()
"""

EXHAUSTION = """\
import torch

data = torch.ones(1_000_000)
torch.empty(2**60, dtype=torch.uint8)
"""


@pytest.fixture(scope="module")
def leak(tmp_path_factory):
    """A workspace whose latest run kept 1 MB a step."""
    workspace = Workspace(tmp_path_factory.mktemp("leak"))
    assert workspace.diagnose(LEAK).report["verdict"] == "growing"
    return workspace


def test_csv_has_the_figures_of_a_real_run(leak):
    rows = [row for row in read_csv(export(leak, "csv")) if row["clock"] == "optimizer step"]
    assert int(rows[-1]["step"]) == STEPS
    assert {(row["role"], row["rank"], row["device_allocated_bytes"]) for row in rows} == {("main", "", "")}
    assert "train.py" in rows[0]["command"]
    times = [float(row["seconds"]) for row in rows]
    assert times == sorted(times)
    for before, row in pairwise(rows[1:]):
        # The floor is where the first step after the previous row began, and the peak has a gradient too.
        assert int(row["tensor_floor_bytes"]) == WEIGHTS + int(before["step"]) * MB
        assert int(row["tensor_peak_bytes"]) == pytest.approx(2 * WEIGHTS + int(row["step"]) * MB, abs=50_000)
    assert int(rows[3]["in_use_bytes"]) > int(rows[3]["tensor_floor_bytes"]) + 10 * MB
    assert int(rows[3]["resident_bytes"]) > 50 * MB


def test_perfetto_agrees_with_the_table_and_the_report(leak):
    [(name, process)] = read_perfetto(export(leak, "perfetto")).items()
    rows = read_csv(export(leak, "csv"))
    assert name.startswith(f"main (pid {process.pid} ")
    for counter in ["tensor floor", "tensor peak", "graph nodes", "in use", "resident"]:
        column = counter.replace(" ", "_") + ("" if counter == "graph nodes" else "_bytes")
        expected = [(int(row["unix_time"].replace(".", "")) * 1000, int(row[column])) for row in rows if row[column]]
        assert process.counters[counter] == expected != []
    assert process.values("optimizer step")[-1] == STEPS
    assert len(process.named("census")) >= 2
    assert process.named("last record") == [{"name": "last record", "verdict": "growing", "ended": "exit"}]
    assert not process.named("out of memory")

    finding = leak.read_report()["findings"][0]
    [shown] = process.events[f"leak[{finding['cause']}]"]
    assert (shown["name"], shown["bytes"]) == (finding["title"], finding["bytes"])
    assert shown["kept_at"] == marked_line(LEAK, "keeps")
    assert shown["bytes_per_step"] == pytest.approx(MB, rel=0.01)


def test_perfetto_marks_a_real_failure_once(workspace):
    assert workspace.diagnose(EXHAUSTION).report["ended"] == "out-of-memory"
    [process] = read_perfetto(export(workspace, "perfetto")).values()
    assert len(process.named("out of memory")) == 1


def test_memory_viz_has_the_lines_of_a_real_run(leak):
    found = moments(pickle.loads(export(leak, "memory-viz")))
    kept = [total(blocks, place=marked_line(LEAK, "keeps")) for _, blocks in found]
    assert len(set(kept)) >= 3
    in_steps = [
        (size, *moment) for size, moment in zip(kept, found, strict=True) if size and "optimizer step" in moment[0]
    ]
    assert in_steps
    for size, name, blocks in in_steps:
        step = int(name.split()[-1])
        assert size in {step * MB, (step + 1) * MB}  # a census within a step counts those that have ended
        assert total(blocks, place=marked_line(LEAK, "model")) == WEIGHTS


def test_pytorch_and_caulk_read_memory_viz(leak, viz):
    snapshot = pickle.loads(export(leak, "memory-viz"))
    sizes = [total(blocks) for _, blocks in moments(snapshot)]
    assert f"total_allocated: {viz.Bytes(sizes[-1])}\ntotal_free: 0.0B" in viz.segsum(snapshot)
    for flamegraph in [viz.memory, viz.segments]:
        lines = flamegraph(snapshot, format_flamegraph=str).splitlines()
        assert sum(int(line.split()[-1]) for line in lines) == sizes[-1]
        assert any(f"{marked_line(LEAK, 'keeps')}:main" in line for line in lines)
    assert "cudaMalloc" in viz.trace(snapshot)
    assert "Active Memory Timeline" in viz.trace_plot(snapshot)
    assert "Allocator State History" in viz.segment_plot(snapshot)

    read_back = leak.report("out.memory-viz").report["snapshot"]
    assert (read_back["allocated_bytes"], read_back["reserved_bytes"]) == (sizes[-1], sizes[-1])
    assert read_back["peak_bytes"] == max(sizes)
