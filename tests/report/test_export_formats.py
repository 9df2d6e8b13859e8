"""What `caulk export` makes of devices, ranks, odd text and snapshots."""

import json
import pickle
import pickletools

import pytest

from export_readers import assert_refused, export, moments, place, read_csv, read_perfetto, total
from harness import ROOT
from made_up_traces import MB, Trace, fields_of, gpu_trace

SNAPSHOTS = ROOT.parent / "shared" / "snapshots"


def test_memory_viz_keeps_to_what_the_web_viewer_knows(workspace):
    trace = gpu_trace()
    trace.anatomy([(trace.add("site", file=f"{n}.py", line=n), 0, 1) for n in range(300)] * 2, step=4)
    data = export(workspace, "memory-viz", trace.save(workspace))
    known = """PROTO STOP MARK EMPTY_DICT SETITEMS EMPTY_LIST APPEND TUPLE NEWTRUE NEWFALSE BININT BININT1 LONG1
               BINUNICODE MEMOIZE BINGET LONG_BINGET"""
    assert {opcode.name for opcode, *_ in pickletools.genops(data)} <= set(known.split())
    snapshot = pickle.loads(data)
    assert "unknown" in {event["category"] for event in snapshot["device_traces"][0]}
    [(_, blocks)] = moments(snapshot, 2)
    assert {place(block["frames"]): block["size"] for block in blocks} == {f"{n}.py:{n}": 2 for n in range(300)}


@pytest.mark.xdist_group("export")  # where torch is imported already
def test_memory_viz_replays_anatomies(workspace, viz):
    snapshot = pickle.loads(export(workspace, "memory-viz", gpu_trace().save(workspace)))
    assert snapshot["allocator_settings"]["devices"] == [f"main (pid 7 on node), cuda:{n}" for n in range(2)]
    found = moments(snapshot)
    assert [(name, total(blocks, category="activations", place="train.py:9")) for name, blocks in found] == [
        ("peak of optimizer step 1", 3000 * MB),
        ("peak of optimizer step 2", 1000 * MB),
        ("out of memory in optimizer step 3", 5000 * MB),
    ]
    assert [total(blocks, category="parameters") for _, blocks in found] == [100 * MB] * 3
    assert found[0][1][1]["frames"] == [
        {"filename": "/env/site-packages/torch/linear.py", "line": 99, "name": "forward"},
        {"filename": "/app/train.py", "line": 9, "name": "main"},
    ]
    assert [total(blocks) for _, blocks in moments(snapshot, 1)] == [MB, MB]
    assert f"{viz.Bytes(900 * MB)} requested, {viz.Bytes(100 * MB)} free" in viz.trace(snapshot)
    report = workspace.report("out.memory-viz").report
    assert (report["ended"], report["snapshot"]["peak_bytes"]) == ("out-of-memory", 5100 * MB)


def test_memory_viz_falls_back_on_censuses(workspace):
    trace = Trace()
    site = trace.add("site", file="train.py", line=3)
    for step, size in enumerate([100, 300, 200, 0], 1):
        trace.add("row", site=site, phase=1, bytes=size)
        trace.add("census", rows=1, step=step, tensor_bytes=size + 7)
    found = moments(pickle.loads(export(workspace, "memory-viz", trace.save(workspace))))
    assert [total(blocks, place="train.py:3", category="made in backward") for _, blocks in found] == [100, 300, 200, 0]
    assert [total(blocks, category="unknown") for _, blocks in found] == [7] * 4


def test_devices_have_counters_and_columns(workspace):
    trace = gpu_trace().save(workspace)
    [process] = read_perfetto(export(workspace, "perfetto", trace)).values()
    assert process.values("cuda:0 allocated") == [100 * MB, 200 * MB, 5100 * MB]
    assert process.values("cuda:1 reserved") == [2 * MB, 2 * MB]
    assert "in use" not in process.counters
    [failure] = process.named("out of memory")
    assert (failure["device"], failure["requested_bytes"], failure["at"]) == ("cuda:0", 900 * MB, "/app/train.py:9")
    rows = read_csv(export(workspace, "csv", trace))
    assert [(row["device_allocated_bytes"], row["device_reserved_bytes"], row["in_use_bytes"]) for row in rows] == [
        ("101000000", "4002000000", ""),
        ("201000000", "4002000000", ""),
    ]


def test_ranks_with_one_pid_stay_apart(workspace):
    for rank in range(2):
        gpu_trace(rank=rank + 1, host=f"node{rank}", started_us=10**15 + rank).save(workspace, f"run/{rank}.caulk")
    processes = read_perfetto(export(workspace, "perfetto", "run"))
    assert list(processes) == ["rank 0 (pid 7 on node0)", "rank 1 (pid 7 on node1)"]
    first, second = processes.values()
    assert first.pid == 7 != second.pid
    assert second.counters["tensor floor"][0][0] - first.counters["tensor floor"][0][0] == 1000
    assert [row["rank"] for row in read_csv(export(workspace, "csv", "run"))] == ["0", "0", "1", "1"]
    assert len(pickle.loads(export(workspace, "memory-viz", "run"))["device_traces"]) == 4


@pytest.mark.parametrize(
    ("text", "cell"),
    [
        *[(f"{start}1+1", f"'{start}1+1") for start in ["=", "+", "-", "@", "\t", "\r", "\n", "  =", "＝"]],
        ('a "b",=c\r\nd', 'a "b",=c\r\nd'),
        ("données\x1b[2J\udcff", "données\ufffd[2J\ufffd"),
    ],
)
def test_text_stays_text_in_a_spreadsheet(workspace, text, cell):
    rows = read_csv(export(workspace, "csv", gpu_trace(host=text, command=text).save(workspace)))
    assert [(row["host"], row["command"]) for row in rows] == [(cell, cell)] * 2


def test_names_need_not_be_utf8(workspace):
    trace = gpu_trace(host="a\udcffb").save(workspace)
    assert list(read_perfetto(export(workspace, "perfetto", trace))) == ["main (pid 7 on a\ufffdb)"]
    assert "a\ufffdb" in pickle.loads(export(workspace, "memory-viz", trace))["allocator_settings"]["devices"][0]


def test_a_trace_that_is_torn_or_absurd_is_exported(workspace):
    trace = gpu_trace()
    for record in ["sample", "device", "site", "part"]:
        trace.add(record, **dict.fromkeys(fields_of(record), 2**64 - 1))
    trace.add("anatomy", **dict.fromkeys(fields_of("anatomy"), 2**64 - 1) | {"parts": 1})
    trace.add("sample", step=9)
    trace.bytes = trace.bytes[:-3]
    name = trace.save(workspace)
    assert len(read_csv(export(workspace, "csv", name))) == 3
    assert read_perfetto(export(workspace, "perfetto", name))
    assert pickle.loads(export(workspace, "memory-viz", name))["segments"][-1]["total_size"] == 2**64 - 1


def test_a_snapshot_becomes_counters_and_rows(workspace):
    export(workspace, "memory-viz", gpu_trace().save(workspace))
    device = read_perfetto(export(workspace, "perfetto", "out.memory-viz"))["device 0"]
    assert device.values("in use") == [size * MB for size in [0, 100, 3100, 100, 1100, 5100]]
    assert device.named("out of memory")[0]["requested_bytes"] == 900 * MB
    rows = read_csv(export(workspace, "csv", "out.memory-viz"))
    assert ",".join(rows[3].values()) == "0,3,alloc,3000000000,3100000000,3100000000,/app/train.py,9,main"
    assert_refused(workspace.caulk("export", "--format", "memory-viz", "out.memory-viz"), "a pickle already")


@pytest.mark.skipif(not (SNAPSHOTS / "expect.json").exists(), reason=f"no snapshots in {SNAPSHOTS}")
@pytest.mark.parametrize("name", ["forward_growth.pickle", "steady_steps.pickle", "whole_run.pickle"])
def test_real_snapshots_keep_their_figures(workspace, name):
    processes = read_perfetto(export(workspace, "perfetto", SNAPSHOTS / name))
    rows = read_csv(export(workspace, "csv", SNAPSHOTS / name))
    for expected in json.loads((SNAPSHOTS / "expect.json").read_text())[name]["devices"]:
        device = processes[f"device {expected['device']}"]
        assert device.values("in use")[0] == expected["start_bytes"]
        assert max(device.values("in use")) == expected["peak_bytes"]
        assert device.values("reserved")[-1] == expected["reserved_bytes"]
        own = [row for row in rows if int(row["device"]) == expected["device"]]
        assert len(own) == expected["trace_events"]
        assert int(own[expected["peak_event"]]["in_use_bytes"]) == expected["peak_bytes"]
