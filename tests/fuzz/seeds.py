"""usage: seeds.py TRACE_FOLDER SNAPSHOT_FOLDER. Fills both with first inputs for the fuzzers."""

import pickle
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(TESTS))
from test_snapshot import CAULK, MIB, at, leaking, segment  # noqa: E402

CASES = [
    "core/rnn-running-loss",
    "core/translator-second-batch",
    "own/late-rollback-closures",
    "own/packet-staging-malloc",
]


def record_traces(folder):
    shutil.copytree(TESTS / "traces", folder, dirs_exist_ok=True)
    for case in CASES:
        with tempfile.TemporaryDirectory() as run:
            command = [CAULK, "run", "-o", run, "train.py"]
            subprocess.run(command, cwd=TESTS / "cases" / case, capture_output=True, check=False)
            for trace in Path(run).glob("*.caulk"):
                shutil.copy(trace, folder)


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
    make_snapshots(Path(sys.argv[2]))
    record_traces(Path(sys.argv[1]))
