"""Whatever happens to caulk, the program ends with its own result, and the report claims no more than was seen."""

import itertools
import random
import shutil
import signal
import struct
import time

import pytest

import nursery
from harness import CAULK
from nursery import sizes

pytestmark = nursery.shares_the_nursery

STEPS = 24
# Each step takes a tenth of a second by caulk's clock, so that there are writes all along.
TRAINING = f"""
import os, resource, shutil, sys
import rig, torch

model = torch.nn.Sequential(torch.nn.Linear(64, 256), torch.nn.Tanh())
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
outputs, total, clock = [], 0, rig.faults()
for step in range({STEPS}):
    output = model(torch.randn(128, 64))
    loss = output.square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    clock.skipped_us += 100_000
    if sys.argv[1] == "leaky":
        outputs.append(output.detach())
        total += loss
    for event in sys.argv[2:]:
        exec(event)
print(loss.item().hex())
open("calls", "w").write(str(rig.calls()))
"""


@pytest.fixture
def survive(workspace):
    """Runs the training under some fault, and checks all that must hold under any."""
    workspace.write("train.py", TRAINING)
    plain = nursery.run(workspace, "healthy", watched=False)
    assert plain.status == 0

    def run(health, *events, prelude=""):
        run = nursery.run(workspace, health, *events, prelude=prelude)
        assert (run.status, run.stdout) == (0, plain.stdout), prelude
        warnings = run.stderr.splitlines()
        assert len(warnings) <= 1, prelude
        assert all(line.startswith("caulk: ") and line.endswith("the program goes on") for line in warnings), prelude
        if not run.report or "the trace stops before any import" in str(run.report.get("reason")):
            assert warnings, prelude
            return run
        assert run.report["verdict"] != {"leaky": "steady", "healthy": "growing"}[health], prelude
        if run.report["blind_spots"]:
            assert run.report["verdict"] != "steady", prelude
        else:
            assert run.report["steps"] == STEPS, prelude
            assert run.report["verdict"] == {"leaky": "growing", "healthy": "steady"}[health], prelude
        return run

    return run


@pytest.mark.parametrize("lasts", [False, True], ids=["briefly", "for good"])
@pytest.mark.parametrize("kind", ["MEMORY", "FILES", "SPACE"])
@sizes("some", "each")
def test_calls_fail_in_turn(workspace, survive, kind, lasts, size):
    assert not survive("leaky", prelude=f"rig.fail(rig.{kind}, 0, 0)").report["blind_spots"]
    calls = int((workspace.folder / "calls").read_text())
    assert calls > 8, "the shim sees caulk's calls"
    # The count was taken before the program's end, at which there are more.
    turns = range(1, calls + calls // 8 + 4) if size == "each" else [round(calls ** (n / 7)) for n in range(2, 8)]
    noticed = 0
    for turn, health in zip(turns, itertools.cycle(["leaky", "leaky", "healthy"]), strict=False):
        run = survive(health, prelude=f"rig.fail(rig.{kind}, {turn}, {'rig.FOR_GOOD' if lasts else turn})")
        noticed += bool(run.stderr or run.report["blind_spots"])
    print(f"{kind}: {len(turns)} runs, {noticed} with something missing")
    if lasts or kind == "MEMORY":
        assert noticed
    else:
        assert noticed < len(turns), "a file that fails once is tried again"


def test_interrupted_and_short_writes_lose_nothing(survive):
    run = survive("leaky", prelude="rig.fail(rig.INTERRUPTIONS, 1, rig.FOR_GOOD)")
    assert (run.stderr, run.report["blind_spots"]) == ("", [])


@pytest.mark.parametrize(
    "outage",
    [
        ["if step == 8: rig.fail(rig.SPACE, 1, rig.FOR_GOOD)", "if step == 18: rig.fail(0, 0, 0)"],
        ["resource.setrlimit(resource.RLIMIT_NOFILE, (3 if 8 <= step < 18 else 256, 256))"],
    ],
    ids=["no space", "no descriptors"],
)
def test_nothing_is_lost_to_an_outage_that_ends(survive, outage):
    run = survive("healthy", *outage)
    assert (run.stderr, run.report["verdict"]) == ("", "steady")


@pytest.mark.parametrize("fault", ["rig.fail(rig.SPACE, 1, rig.FOR_GOOD)", "rig.fail(rig.MEMORY, 1, rig.FOR_GOOD)"])
def test_a_run_that_is_killed_after_a_fault_is_not_steady(workspace, fault):
    workspace.write("train.py", TRAINING)
    crowd = "if step == 17: many = [torch.ones(1) for _ in range(20_000)]"
    run = nursery.run(workspace, "healthy", f"if step == 16: {fault}", crowd, "if step == 23: os.kill(os.getpid(), 9)")
    assert (run.status, run.report["verdict"]) == (-signal.SIGKILL, "inconclusive")
    assert run.report["steps"] >= 10
    assert run.report["blind_spots"]


def test_a_limit_on_file_size_is_survived(survive):
    run = survive("healthy", "if step == 12: resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))")
    assert "File too large" in run.stderr
    assert "a trace breaks off" in run.report["blind_spots"][0]


@pytest.mark.thorough
def test_a_real_disk_fills(workspace):
    workspace.write(
        "train.py",
        """
        import contextlib, torch

        weight = torch.ones(4, requires_grad=True)
        for step in range(3000):
            weight.sum().backward()
            if step == 30:
                with contextlib.suppress(OSError), open("disk/filler", "wb", buffering=0) as filler:
                    while filler.write(bytes(4096)):
                        pass
        print(weight.grad[0].item())
        """,
    )
    (workspace.folder / "disk").mkdir()
    small_disk = ["unshare", "-Urm", "sh", "-c", 'mount -t tmpfs -o size=1m none disk && exec "$@"', "sh"]
    if not shutil.which("unshare") or workspace.run(*small_disk, "true").status:
        pytest.skip("a small file system cannot be mounted here")
    run = workspace.run(*small_disk, CAULK, "run", "-o", "disk/run", "--json", "report.json", "train.py")
    report = workspace.read_report()
    assert (run.status, run.stdout, report["verdict"], report["ended"]) == (0, "3000.0\n", "inconclusive", "exit")
    assert run.stderr.count("No space left on device; the program goes on") == 1
    assert "a full disk?" in run.prose


@pytest.mark.parametrize(
    ("symbol", "missing"),
    [
        (b"_ZN3c109alloc_cpuEm", "tensor memory is not counted"),
        (b"_ZN3c108free_cpuEPv", "tensor memory is not counted"),
        (b"_ZN3c1027reportMemoryUsageToProfiler", "shared memory"),
        (b"_ZN3c1027reportOutOfMemoryToProfiler", None),
        (b"_ZN2at15sequence_number17get_and_incrementEv", "autograd nodes"),
        (b"_ZN5torch8autograd4NodeD2Ev", None),
        (b"_ZN2at14RecordFunction15currentThreadIdEv", "autograd nodes"),
        (b"mallinfo2", "malloc gives no totals"),
    ],
)
def test_a_hidden_symbol_is_done_without_or_named(workspace, survive, symbol, missing):
    """To a caulk that asks for the wrong name, PyTorch lacks the right one."""
    shutil.copytree(nursery.PACKAGE, workspace.folder / "altered" / "caulk")
    [extension] = workspace.folder.glob("altered/caulk/_capture*.so")
    assert symbol in extension.read_bytes()
    extension.write_bytes(extension.read_bytes().replace(symbol, symbol[:-1] + b"?"))
    for health in "healthy", "leaky":
        spots = survive(health, prelude="import sys; sys.path.insert(0, 'altered')").report["blind_spots"]
        assert missing in " ".join(spots) if missing else not spots


KILLED = """
import mmap, sys, time
import rig, torch

clock = rig.faults()
clock.skipped_us = int(sys.argv[1]) * 10**6
with open("progress", "r+b") as file:
    progress = memoryview(mmap.mmap(file.fileno(), 0)).cast("q")
weight, total = torch.ones(64, requires_grad=True), 0
optimizer = torch.optim.SGD([weight], lr=0.0)
for step in range(1, 4096):
    loss = (weight * 2).sum()
    loss.backward()
    total += loss
    clock.skipped_us += 62_500
    optimizer.step()
    progress[0] = step
time.sleep(1000)
"""


@sizes(8, 200)
def test_a_kill_loses_at_most_the_last_second(workspace, size):
    """By caulk's clock a step takes at least a sixteenth of a second, and on a slow machine more, which loses fewer."""
    workspace.write("train.py", KILLED)
    progress, dice = workspace.folder / "progress", random.Random(size)
    for age in itertools.islice(itertools.cycle([0, 30 * 86400]), size):
        progress.write_bytes(bytes(8))
        awaited = 2 ** dice.uniform(0, 10)
        with nursery.start(workspace, str(age)) as run:
            while struct.unpack("q", progress.read_bytes())[0] < awaited:
                assert not nursery.has_ended(0.001)
            time.sleep(dice.uniform(0, 0.002))
        [done], seen = struct.unpack("q", progress.read_bytes()), run.report["steps"]
        assert (run.status, run.report["ended"]) == (-signal.SIGKILL, "signal")
        assert seen <= done + 1
        assert done - seen <= 16


@sizes(5_000, 1_000_000)
def test_a_fresh_tail_does_not_make_a_long_runs_trace_large(workspace, size):
    """By caulk's clock each step takes a second, so each is written."""
    workspace.write(
        "train.py",
        """
        import os, sys
        import rig, torch

        clock, weight = rig.faults(), torch.ones(4, requires_grad=True)
        clock.skipped_us = int(sys.argv[2]) * 10**6
        for step in range(int(sys.argv[1])):
            clock.skipped_us += 1_000_000
            weight.sum().backward()
        os.kill(os.getpid(), 9)
        """,
    )
    is_full = size == 1_000_000
    run = nursery.run(workspace, str(size), "0" if is_full else "1000000", patience=3600)
    assert (run.report["steps"], run.report["verdict"]) == (size, "inconclusive")
    assert run.report["reason"].startswith("nothing grew")
    written = sum(path.stat().st_size for path in workspace.folder.glob("traces/*"))
    print(f"the trace has {written} bytes")
    assert written < (20 * 10**6 if is_full else 200_000)
