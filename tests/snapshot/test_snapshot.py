"""`caulk report` on PyTorch's CUDA memory snapshots: made-up ones with a known answer, hostile ones, and real ones."""

import json
import os
import pickle
import random
import subprocess
from collections import deque
from pathlib import Path

import pytest

from harness import CAULK, ROOT, TIMEOUT
from made_up_snapshots import MIB, Gpu, at, frame, in_model, leaking, segment

REAL = ROOT.parent / "shared" / "snapshots"

needs_real_snapshots = pytest.mark.skipif(not (REAL / "expect.json").exists(), reason=f"no snapshots in {REAL}")


def run_report(*arguments):
    command = [CAULK, "report", *arguments]
    return subprocess.run(command, capture_output=True, encoding="utf-8", timeout=TIMEOUT, check=False)


@pytest.fixture
def report(tmp_path):
    """Gives the JSON report and the text for a snapshot or a file."""

    def run(snapshot, protocol=4):
        path = snapshot if isinstance(snapshot, Path) else tmp_path / "snapshot.pickle"
        if path is not snapshot:
            path.write_bytes(pickle.dumps(snapshot, protocol))
        done = run_report(path, "--json", tmp_path / "report.json")
        assert done.returncode == 0, done.stderr
        return json.loads((tmp_path / "report.json").read_text(encoding="utf-8")), done.stdout

    return run


@pytest.fixture
def refusal(tmp_path):
    """Gives the one line with which a file is refused."""

    def run(content, size=None):
        path = tmp_path / "bad.pickle"
        path.write_bytes(content if isinstance(content, bytes) else pickle.dumps(content))
        if size:
            os.truncate(path, size)
        done = run_report(path)
        assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
        assert "bad.pickle" in done.stderr
        return done.stderr

    return run


def device(result):
    (only,) = result["snapshot"]["devices"]
    return only


def faults(result):
    return [finding for finding in result["findings"] if finding["severity"] != "note"]


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_a_leak_names_the_allocating_line_and_no_holder(report, protocol):
    result, text = report(leaking().snapshot(), protocol)
    assert (result["schema"], result["verdict"], result["ended"], result["steps"]) == (1, "growing", "running", 20)
    (leak,) = result["findings"]
    assert leak["bytes_per_step"] == result["growth"]["bytes_per_step"] == MIB
    assert leak["allocated_at"] == {"file": "/app/train.py", "line": 14, "code": "", "function": "main"}
    assert (leak["severity"], leak["device"], leak["holders"], leak["kept_at"]) == ("leak", "cuda:0", [], None)
    assert "train.py:14" in text
    assert "a snapshot cannot name the holder" in text
    assert "caulk run" in text


def test_pinned_host_memory_is_added_up(report):
    snapshot = leaking().snapshot() | {"host_segments": [{"size": 64 * MIB}, {"size": 32 * MIB}]}
    [note] = [finding for finding in report(snapshot)[0]["findings"] if "pinned" in finding["title"]]
    assert note["bytes"] == 96 * MIB


def test_a_leak_shows_when_the_history_begins_in_mid_step(report):
    result, _ = report(leaking(40).snapshot(last_events=1000))
    assert (result["verdict"], result["growth"]["bytes_per_step"]) == ("growing", MIB)


def test_two_leaks_show_beside_ragged_batches_and_periodic_work(report):
    gpu, rng = Gpu(), random.Random(1)
    for step in range(200):
        gpu.step(rng.randrange(1, 100) * MIB)
        gpu.alloc(2048, at(14))
        if step % 10 == 9:
            gpu.alloc(MIB, at(16))
    result, _ = report(gpu.snapshot())
    assert result["steps"] == 200
    rates = [(leak["allocated_at"]["line"], leak["bytes_per_step"]) for leak in result["findings"]]
    assert rates == [(16, pytest.approx(MIB / 10, rel=0.1)), (14, 2048)]


def test_a_tensor_that_is_replaced_by_a_larger_one_is_a_leak(report):
    gpu = Gpu()
    joined = gpu.alloc(4, at(3))
    for step in range(1, 30):
        gpu.step()
        old, joined = joined, gpu.alloc(step * MIB, at(14))
        gpu.free(old)
    assert report(gpu.snapshot())[0]["growth"]["bytes_per_step"] == MIB


def test_a_loop_of_one_line_that_frees_nothing_is_a_leak(report):
    gpu = Gpu()
    for _ in range(50):
        gpu.alloc(MIB, at(4))
    assert report(gpu.snapshot())[0]["verdict"] == "growing"


@pytest.mark.parametrize(("window", "last_events"), [(1, 0), (30, 0), (80, 0), (97, 0), (30, 2000)])
def test_a_full_window_is_steady(report, window, last_events):
    gpu, kept = Gpu(), deque()
    for _ in range(100):
        gpu.step()
        kept.append(gpu.alloc(MIB, at(14)))
        if len(kept) > window:
            gpu.free(kept.popleft())
    result, _ = report(gpu.snapshot(last_events=last_events))
    assert (result["verdict"], result["findings"]) == ("steady", [])


def test_a_list_that_is_emptied_each_epoch_is_steady(report):
    gpu, kept = Gpu(), []
    for step in range(80):
        if step % 20 == 0:
            gpu.free(*kept)
            kept = []
        gpu.step()
        kept.append(gpu.alloc(MIB, at(14)))
    assert report(gpu.snapshot())[0]["verdict"] == "steady"


@pytest.mark.parametrize("seed", range(10))
def test_setting_up_and_ragged_outputs_are_steady(report, seed):
    gpu, rng = Gpu(), random.Random(seed)
    for _ in range(1000):
        output = gpu.alloc(MIB, at(2))
    for _ in range(6):
        gpu.step()
        old, output = output, gpu.alloc(rng.randrange(1, 100) * MIB, at(14))
        gpu.free(old)
    result, _ = report(gpu.snapshot())
    assert (result["verdict"], result["steps"]) == ("steady", 6)


def test_layers_are_not_taken_for_steps(report):
    gpu = Gpu()
    gpu.forward(layers=48)
    result, text = report(gpu.snapshot())
    assert (result["verdict"], result["steps"], result["findings"]) == ("inconclusive", 1, [])
    assert "one pass" in text


def test_a_rise_that_never_leaves_the_model_is_only_a_suspect(report):
    gpu = Gpu()
    for _ in range(10):
        gpu.free(*gpu.forward()[:-1])
    result, text = report(gpu.snapshot())
    assert (result["verdict"], result["findings"]) == ("inconclusive", [])
    assert "suspect" in text


def test_too_few_steps_or_a_late_rise_is_inconclusive(report):
    result, text = report(leaking(3).snapshot())
    assert (result["verdict"], result["steps"]) == ("inconclusive", 3)
    assert "Record 5 or more" in text

    gpu = Gpu()
    for step in range(40):
        gpu.step()
        if step > 32:
            gpu.alloc(MIB, at(14))
    result, text = report(gpu.snapshot())
    assert result["verdict"] == "inconclusive"
    assert "only in the last steps" in text


def test_lines_separate_total_peak_and_held(report):
    gpu = Gpu()
    gpu.alloc(100, at(1))
    for _ in range(3):
        gpu.free(gpu.alloc(1000, in_model(5)))
    gpu.alloc(10, at(2))
    figures = device(report(gpu.snapshot())[0])
    columns = "total_bytes", "peak_bytes", "held_bytes"
    rows = [(row["allocated_at"]["line"], *(row[key] for key in columns)) for row in figures["lines"]]
    assert rows == [(5, 3000, 1000, 0), (1, 100, 100, 100), (2, 10, 0, 10)]
    assert (figures["start_bytes"], figures["peak_bytes"], figures["peak_event"]) == (0, 1100, 1)


@pytest.mark.parametrize(
    ("filename", "is_users"),
    [
        (r"C:\app\.venv\Lib\site-packages\torch\_tensor.py", False),
        (r"C:\Program Files\Python311\Lib\copy.py", False),
        (r"C:\Users\a\miniconda3\envs\ml\lib\copy.py", False),
        ("/usr/lib/python3.11/copy.py", False),
        ("/usr/local/src/python-3.12.3/Objects/call.c", False),
        ("<frozen runpy>", False),
        (r"C:\python\project\lib\layers.py", True),
        ("/home/a/torch/layers.py", True),
        ("<ipython-input-3-0123456789ab>", True),
    ],
)
def test_the_innermost_line_of_the_user_is_charged(report, filename, is_users):
    result, _ = report([segment(MIB, frames=[frame(filename, 3), *at(20)])])
    assert device(result)["lines"][0]["allocated_at"]["file"] == (filename if is_users else "/app/train.py")


def test_the_old_layout_and_several_devices(report):
    history = [{"addr": 4096, "real_size": 1000, "frames": at(3)}]
    blocks = [{"size": 1024, "state": "active_allocated", "history": history}, {"size": 3072, "state": "inactive"}]
    snapshot = leaking().snapshot({"device": 3, "address": 4096, "total_size": 4096, "blocks": blocks})
    result, text = report(snapshot)
    old = result["snapshot"]["devices"][1]
    assert (old["device"], old["allocated_bytes"], old["requested_bytes"], old["peak_bytes"]) == (3, 1024, 1000, None)
    assert old["lines"][0]["allocated_at"]["line"] == 3
    assert result["verdict"] == "growing"
    assert "cuda:3" in text


def test_an_empty_snapshot_is_inconclusive(report):
    result, text = report({"segments": [], "device_traces": [[]]})
    assert result["verdict"] == "inconclusive"
    assert "empty" in text


def test_free_memory_is_split_by_what_empty_cache_can_release(report):
    segments = [
        segment(-90 * MIB, MIB, -60 * MIB),
        segment(-20 * MIB, address=2 << 40),
        segment(-30 * MIB, address=3 << 40, segment_pool_id=(0, 1)),
    ]
    result, text = report({"segments": segments})
    assert device(result)["free"] == {
        "in_whole_segments_bytes": 50 * MIB,
        "in_split_segments_bytes": 150 * MIB,
        "largest_block_bytes": 90 * MIB,
        "releasable_bytes": 20 * MIB,
        "awaiting_bytes": 0,
    }
    assert [(fault["cause"], fault["bytes"]) for fault in faults(result)] == [("heap-fragmented", 150 * MIB)]
    assert "expandable_segments:True" in text


def test_an_expandable_segment_releases_whole_pages(report):
    result, _ = report([segment(MIB, -98 * MIB, MIB, is_expandable=True)])
    assert device(result)["free"]["releasable_bytes"] == 60 * MIB
    assert faults(result) == []


def test_a_failure_is_explained_as_it_was_before_the_stack_unwound(report):
    gpu = Gpu()
    gpu.alloc(100 * MIB, at(2))
    activation = gpu.alloc(800 * MIB, in_model(6))
    gpu.fail(500 * MIB, device_free=50 * MIB)
    gpu.free(activation)
    gpu.events.append({"action": "segment_free", "addr": activation, "size": 800 * MIB})
    result, text = report(gpu.snapshot())
    oom = device(result)["oom"]
    assert (result["ended"], oom["reason"], oom["requested_at"]["line"]) == ("out-of-memory", "full", 7)
    assert (oom["in_use_bytes"], oom["reserved_bytes"], oom["cached_bytes"]) == (900 * MIB, 900 * MIB, 0)
    assert text.startswith("caulk: out of memory\n\ncuda:0 ran out of memory when asked for 524 MB")
    assert "472 MB short" in text
    assert "empty_cache() cannot help" in text


@pytest.mark.parametrize(
    ("request_size", "device_free", "live", "reason"),
    [(100, 0, 100, "fragmented"), (100, 0, 10_000, "full"), (200, 0, 100, "full"), (200, 4000, 100, "limited")],
)
def test_the_reason_for_a_failure(report, request_size, device_free, live, reason):
    gpu = Gpu()
    gpu.fail(request_size * MIB, device_free * MIB)
    result, _ = report(gpu.snapshot(segment(-80 * MIB, live * MIB, -80 * MIB)))
    assert device(result)["oom"]["reason"] == reason


def test_a_failure_that_the_program_survived_does_not_end_it(report):
    gpu = Gpu()
    gpu.fail(1 << 60)
    gpu.step()
    result, text = report(gpu.snapshot())
    assert (result["ended"], device(result)["oom"]["survived"]) == ("running", True)
    assert "went on" in text


def test_control_characters_never_reach_the_terminal(report):
    nasty = "\x1b[2J\x07\r\n\x00\x9b\u202e\udc80"
    _, text = report([segment(MIB, frames=[frame(f"/{nasty}/{nasty}.py", 1, nasty * 100)])])
    assert "?[2J" in text
    assert all(line.isprintable() for line in text.split("\n"))


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_a_pickle_that_calls_code_is_refused_and_not_run(refusal, tmp_path, protocol):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    assert "nothing was run" in refusal(pickle.dumps({"segments": [], "extra": MakesFolder()}, protocol))
    assert not (tmp_path / "made").exists()


def test_limits_are_stated(refusal):
    assert "64 levels of nesting" in refusal(b"\x80\x04" + b"]" * 100_000 + b"a" * 99_999 + b".")
    assert "16,000,000 objects" in refusal(b"\x80\x04" + b"]0" * 16_000_000)
    assert "1.00 GB" in refusal(b"\x80\x04", size=2_000_000_000)


def test_sharing_and_cycles_cannot_multiply_the_work(refusal, report):
    one = segment(512)
    one["blocks"] *= 100_000
    assert "repeats the same records" in refusal({"segments": [one] * 100_000})

    frames = at(1) * 100_000
    frames.append(frames)
    events = [{"action": "alloc", "addr": i, "size": 1, "frames": frames} for i in range(100_000)]
    snapshot = {"segments": [], "device_traces": [events]}
    snapshot["itself"] = snapshot
    assert report(snapshot)[0]["snapshot"]["peak_bytes"] == 100_000


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (pickle.dumps([segment(512)])[:-9], "cut short"),
        ({"weights": [1.0]}, "segments is missing"),
        ([1, 2], "not a dict"),
        ([segment(512, device=10**9)], "device index"),
        ([segment(512, total_size=-1)], "negative or impossibly large"),
        ([segment(1 << 61, 1 << 61)], "negative or impossibly large"),
        ([segment(512, total_size="512")], "not an integer"),
        ({"segments": [], "device_traces": [[{"action": "alloc"}]]}, "size is missing"),
    ],
    ids=["cut", "other-dict", "other-list", "device", "negative", "overflow", "string", "event"],
)
def test_bad_input_gets_one_clear_line(refusal, content, words):
    assert words in refusal(content)


@needs_real_snapshots
def test_real_snapshots_give_the_known_figures(report):
    about_the_file = {"source", "file_bytes", "sha256", "protocol", "opcodes", "keys"}
    for name, expected in json.loads((REAL / "expect.json").read_text()).items():
        result, _ = report(REAL / name)
        figures = result["snapshot"]
        for key in expected.keys() - about_the_file - {"devices"}:
            assert figures[key] == expected[key], (name, key)
        for found, wanted in zip(figures["devices"], expected["devices"], strict=True):
            assert {key: found[key] for key in wanted} == wanted, name
            assert sum(line["held_bytes"] for line in found["lines"]) == wanted["requested_bytes"], name
            assert sum(line["peak_bytes"] or 0 for line in found["lines"]) == (wanted["peak_bytes"] or 0), name
        assert faults(result) == [], name


@needs_real_snapshots
@pytest.mark.parametrize(
    ("name", "verdict", "steps"),
    [("steady_steps", "steady", 5), ("forward_growth", "inconclusive", 1), ("whole_run", "inconclusive", 2)],
)
def test_real_snapshots_have_their_steps_found(report, name, verdict, steps):
    result, _ = report(REAL / f"{name}.pickle")
    assert (result["verdict"], result["steps"]) == (verdict, steps)
