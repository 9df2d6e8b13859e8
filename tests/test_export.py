"""`caulk export`: real runs with known figures, and made-up traces for what needs a GPU, a cluster or bad luck."""

import csv
import io
import json
import os
import pickle
import pickletools
import pty
import re
import zlib
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import pairwise

import pytest
from perfetto.protos.perfetto.trace import perfetto_trace_pb2 as schema

from harness import CAULK, ROOT, Workspace, finish, marked_line

FORMATS = ["perfetto", "memory-viz", "csv"]
SNAPSHOTS = ROOT.parent / "shared" / "snapshots"
MB = 1_000_000
CUDA = 256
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


@pytest.fixture(scope="module")
def viz():
    from torch.cuda import _memory_viz

    return _memory_viz


def export(workspace, format, *trace):
    run = workspace.caulk("export", "--format", format, "-o", f"out.{format}", *trace)
    assert (run.status, run.stdout, run.stderr) == (0, "", "")
    return (workspace.folder / f"out.{format}").read_bytes()


def assert_refused(run, words):
    assert run.status == 2
    assert not run.stdout
    assert len(run.stderr.splitlines()) == 1
    assert words in run.stderr


def varint(value):
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + varint(value >> 7)


RECORDS = (ROOT / "src" / "trace" / "records.h").read_text()


def fields_of(record):
    body = re.sub(r"/\*.*?\*/", "", re.search(rf"struct rec_{record} {{(.*?)}};", RECORDS, re.DOTALL)[1])
    body = re.sub(r"(\w+)\[PHASE_COUNT\]", r"\1_0, \1_1, \1_2", body)
    return re.findall(r"(\w+)[,;]", body)


class Trace:
    """Writes a trace, with the records and fields that records.h declares. Text becomes a string's number."""

    def __init__(self, **process):
        self.bytes = b"CAULKTRC\1\0\0\0"
        self.counts = Counter()
        self.add("process", **{"pid": 7, "host": "node", "command": "train.py", "started_us": 10**15} | process)

    def frame(self, number, payload):
        frame = bytes([number]) + varint(len(payload)) + payload
        self.bytes += frame + zlib.crc32(frame).to_bytes(4, "little")
        self.counts[number] += 1
        return self.counts[number]

    def add(self, record, **values):
        names = fields_of(record)
        present, payload = 0, b""
        for name in sorted(values, key=names.index):
            value = values[name]
            present |= 1 << names.index(name)
            payload += varint(value if isinstance(value, int) else self.frame(1, os.fsencode(value)))
        return self.frame(int(re.search(rf"X\((\d+), \w+, {record},", RECORDS)[1]), varint(present) + payload)

    def anatomy(self, parts, **values):
        for site, category, size in parts:
            self.add("part", site=site, category=category, at_peak=size)
        self.add("anatomy", parts=len(parts), bytes=sum(size for *_, size in parts), **values)

    def save(self, workspace, name="run/7.caulk"):
        path = workspace.folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(self.bytes)
        return name


def gpu_trace(**process):
    """Two steps on cuda:0 and cuda:1, and a third in which cuda:0 runs out."""
    parameters, activations, out_of_memory = 0, 3, 2
    trace = Trace(**process)
    model = trace.add("site", file="/app/train.py", line=5, function="main")
    library = {"library_file": "/env/site-packages/torch/linear.py", "library_line": 99, "library_function": "forward"}
    layer = trace.add("site", file="/app/train.py", line=9, function="main", **library)
    for step, size in [(1, 3000 * MB), (2, 1000 * MB)]:
        when = {"tick": step, "time_us": step * 1000}
        trace.add("sample", step=step, tensor_low=100 * MB, tensor_peak=size, **when)
        trace.add("device", device=CUDA, allocated=step * 100 * MB, reserved=4000 * MB, **when)
        trace.add("device", device=CUDA + 1, allocated=MB, reserved=2 * MB, **when)
        parts = [(model, parameters, 60 * MB), (model, parameters, 40 * MB), (layer, activations, size)]
        trace.anatomy(parts, device=CUDA, step=step)
        trace.anatomy([(model, parameters, MB)], device=CUDA + 1, step=step)
    parts = [(model, parameters, 100 * MB), (layer, activations, 5000 * MB)]
    trace.anatomy(parts, kind=out_of_memory, device=CUDA, step=3, site=layer, requested=900 * MB)
    driver = {"driver_total": 5500 * MB, "driver_used": 5400 * MB, "failures": 1, "failed_request": 900 * MB}
    trace.add("device", device=CUDA, tick=3, time_us=2500, allocated=5100 * MB, reserved=5200 * MB, **driver)
    return trace


@dataclass
class Process:
    pid: int
    counters: dict = field(default_factory=lambda: defaultdict(list))  # (nanoseconds, value) by track
    events: dict = field(default_factory=lambda: defaultdict(list))  # arguments and "name" by track

    def values(self, counter):
        return [value for _, value in self.counters[counter]]

    def named(self, name):
        return [event for events in self.events.values() for event in events if event["name"] == name]


def read_perfetto(data):
    """The processes by name. It checks what the viewer relies on."""
    trace = schema.Trace.FromString(data)
    trace.DiscardUnknownFields()
    assert trace.ByteSize() == len(data)
    processes, tracks, owners, open_slices = {}, {}, {}, Counter()
    for packet in trace.packet:
        assert packet.trusted_packet_sequence_id
        if packet.HasField("track_descriptor"):
            track = packet.track_descriptor
            assert track.uuid not in tracks
            tracks[track.uuid] = track
            if track.HasField("process"):
                owners[track.uuid] = processes[track.process.process_name] = Process(track.process.pid)
            continue
        event = packet.track_event
        track = tracks[event.track_uuid]
        process = owners[track.parent_uuid]
        assert packet.HasField("timestamp")
        assert (event.type == event.TYPE_COUNTER) == track.HasField("counter")
        open_slices[track.uuid] += (event.type == event.TYPE_SLICE_BEGIN) - (event.type == event.TYPE_SLICE_END)
        if event.type == event.TYPE_COUNTER:
            process.counters[track.name].append((packet.timestamp, event.counter_value))
        elif event.type != event.TYPE_SLICE_END:
            arguments = {note.name: getattr(note, note.WhichOneof("value")) for note in event.debug_annotations}
            process.events[track.name].append(arguments | {"name": event.name})
    assert not any(open_slices.values())
    return processes


def read_csv(data):
    assert data.endswith(b"\r\n")
    header, *rows = csv.reader(io.StringIO(data.decode(), newline=""), strict=True)
    return [dict(zip(header, row, strict=True)) for row in rows]


def place(frames):
    return frames and f"{os.path.basename(frames[-1]['filename'])}:{frames[-1]['line']}"


def moments(snapshot, device=0):
    """The name and the live blocks of each moment. It checks that the history leads to the final segments."""
    blocks, segments, found = {}, {}, []
    for event in snapshot["device_traces"][device]:
        match event["action"]:
            case "segment_alloc":
                assert all(event["addr"] >= start + size for start, size in segments.items())
                segments[event["addr"]] = event["size"]
            case "alloc":
                assert segments[event["addr"]] == event["size"] > 0
                blocks[event["addr"]] = event
            case "free_completed":
                assert blocks.pop(event["addr"])["size"] == event["size"]
            case "segment_free":
                assert segments.pop(event["addr"]) == event["size"]
            case "snapshot":
                found.append((event["user_metadata"], list(blocks.values())))
    final = [segment for segment in snapshot["segments"] if segment["device"] == device]
    assert {segment["address"]: segment["total_size"] for segment in final} == segments
    assert {block["address"] for segment in final for block in segment["blocks"]} == set(blocks)
    return found


def total(blocks, **where):
    described = [block | {"place": place(block["frames"])} for block in blocks]
    return sum(block["size"] for block in described if where.items() <= block.items())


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
    for size, (name, blocks) in zip(kept, found, strict=True):
        if "optimizer step" in name and size:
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


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("output", [[], ["-o", "-"], ["-o", "/dev/stdout"]])
def test_stdout_gets_the_same_bytes(workspace, format, output):
    trace = gpu_trace().save(workspace)
    with workspace.start(CAULK, "export", f"--format={format}", *output, trace) as process:
        assert process.stdout.buffer.read() == export(workspace, format, trace)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("by_name", [False, True])
def test_only_text_goes_to_a_terminal(workspace, format, by_name):
    trace = gpu_trace().save(workspace)
    screen, terminal = pty.openpty()
    output, streams = (["-o", os.ttyname(terminal)], {}) if by_name else ([], {"stdout": terminal})
    with workspace.start(CAULK, "export", "--format", format, *output, trace, **streams) as process:
        run = finish(process)
    os.close(screen)
    os.close(terminal)
    if format == "csv":
        assert run.status == 0
    else:
        assert_refused(run, "not written to a terminal")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("run", "needs --format"),
        ("run --format", "needs --format"),
        ("--format xml run", "unknown format 'xml'"),
        ("--format csv --json run", "unknown option"),
        ("--format csv run other", "one trace or folder"),
        ("--format csv run -o", "-o needs a file name"),
        ("--format csv -o old", "no run in"),
        ("--format csv -o old missing", "cannot open missing"),
        ("--format csv -o old notes.txt", "not a caulk trace"),
        ("--format csv -o old empty", "holds no trace"),
        ("--format perfetto -o old mixed", "not a caulk trace"),
        ("--format memory-viz -o old mixed", "not a caulk trace"),
        ("--format memory-viz -o old idle.caulk", "no live tensors"),
        ("--format perfetto -o old code.pickle", "code.pickle"),
        ("--format perfetto -o old bare.pickle", "no history"),
        ("--format csv -o empty run", "it is a folder"),
        ("--format csv -o missing/out run", "cannot write missing/out"),
        ("--format csv -o /dev/full run", "No space left"),
        ("--format csv -o run/7.caulk run", "is an input"),
        ("--format csv -o hard run", "is an input"),
        ("--format csv -o soft run/7.caulk", "is an input"),
        ("--format csv -o bare.pickle ./bare.pickle", "is an input"),
        ("--format csv -o bare.pickle run", "names a trace"),
        ("--format csv -o run/new.caulk run", "names a trace"),
    ],
)
def test_a_refusal_is_one_line_and_changes_nothing(workspace, arguments, words):
    folder = workspace.folder
    gpu_trace().save(workspace)
    gpu_trace().save(workspace, "mixed/1.caulk")
    Trace().save(workspace, "idle.caulk")
    for name in ["old", "notes.txt", "mixed/2.caulk"]:
        workspace.write(name, "some text")
    (folder / "code.pickle").write_bytes(pickle.dumps(print))
    (folder / "bare.pickle").write_bytes(pickle.dumps({"segments": []}))
    (folder / "empty").mkdir()
    (folder / "hard").hardlink_to(folder / "run/7.caulk")
    (folder / "soft").symlink_to("run/7.caulk")

    def files():
        return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}

    before = files()
    assert_refused(workspace.caulk("export", *arguments.split()), words)
    assert files() == before


def test_stdout_may_not_be_an_input(workspace):
    trace = gpu_trace().save(workspace)
    assert_refused(workspace.run("sh", "-c", f'"$0" export --format csv run >> {trace}', CAULK), "is an input")


def test_a_failed_write_leaves_the_old_file(workspace):
    gpu_trace().save(workspace)
    old = workspace.write("old", "some text")
    run = workspace.run("sh", "-c", 'ulimit -f 1; exec "$0" export --format memory-viz -o old run', CAULK)
    assert_refused(run, "cannot write old: File too large")
    assert old.read_text() == "some text"
    assert sorted(os.listdir(workspace.folder)) == ["old", "run"]


def test_replacing_a_file_keeps_its_mode_and_links_to_it(workspace):
    real = workspace.write("real", "some text")
    real.chmod(0o640)
    (workspace.folder / "out.csv").symlink_to(real)
    assert export(workspace, "csv", gpu_trace().save(workspace)) == real.read_bytes()
    assert real.stat().st_mode & 0o777 == 0o640
