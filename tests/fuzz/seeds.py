"""usage: seeds.py trace|snapshot FOLDER. Fills the folder with first inputs for that fuzzer."""

import pickle
import shutil
import sys
import tempfile
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1]
sys.path[:0] = [str(TESTS), str(TESTS / "support")]
from causes_page import EXAMPLES  # noqa: E402
from harness import CAULK, Workspace  # noqa: E402
from made_up_snapshots import MIB, at, leaking, segment  # noqa: E402
from made_up_traces import gpu_trace  # noqa: E402
from recordings import PROGRAMS  # noqa: E402

# The census of `caulk.why` is in no run's folder, so this saves it there.
ASKS_WHY = """
import os, pathlib, torch
from caulk import _engine

model = torch.nn.Linear(300, 300)
outputs = [model(torch.ones(100, 300)) for _ in range(3)]
batch = {"outputs": outputs, "first": outputs[0], "view": outputs[0][0], "model": model}
[trace] = _engine.trace_with_census([outputs]).values()
pathlib.Path(os.environ["CAULK_TRACE_DIR"], "0.caulk").write_bytes(trace)
"""


def record(folder, name, source):
    with tempfile.TemporaryDirectory() as scratch:
        workspace = Workspace(Path(scratch))
        workspace.write("train.py", source)
        with workspace.start(CAULK, "run", "-o", "run", "train.py") as process:
            process.communicate()
        for number, trace in enumerate(sorted(workspace.folder.glob("run/[0-9]*.caulk"))[:2]):
            shutil.copy(trace, folder / f"{name}-{number}.caulk")


def record_traces(folder):
    """The manual's examples, the cases, and a few runs for what those lack: comments, phases, a device, a death."""
    shutil.copytree(TESTS / "trace/samples", folder, dirs_exist_ok=True)
    (folder / "gpu.caulk").write_bytes(gpu_trace().bytes)
    programs = EXAMPLES | {"why": ASKS_WHY}
    programs |= {path.parent.name: path.read_text() for path in TESTS.glob("cases/*/*/train.py")}
    programs |= {name: PROGRAMS[name][1] for name in ("commented", "wasteful", "out-of-memory")}
    for name, source in programs.items():
        record(folder, name, source)


def make_snapshots(folder):
    growing, failed = leaking(10), leaking(2)
    failed.fail(64 * MIB, device_free=MIB)
    snapshots = [
        growing.snapshot(),
        growing.snapshot(last_events=100),
        failed.snapshot(segment(MIB, -40 * MIB, MIB, -40 * MIB, frames=at(3), is_expandable=True, stream=7)),
        [segment(512, -512, frames=at(3))],
    ]
    for number, snapshot in enumerate(snapshots):
        for protocol in 2, 4:
            (folder / f"{number}-{protocol}.pickle").write_bytes(pickle.dumps(snapshot, protocol))


if __name__ == "__main__":
    {"trace": record_traces, "snapshot": make_snapshots}[sys.argv[1]](Path(sys.argv[2]))
