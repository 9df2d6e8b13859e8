"""The JSON Schema describes every key of every kind of report. The tests of the gate and the diff use it too."""

import json
import pickle

import jsonschema
import pytest

from card.devices import plug_in, watch
from harness import ROOT
from made_up_snapshots import MIB, Gpu, leaking, segment
from recordings import PROGRAMS

pytestmark = pytest.mark.xdist_group("recordings")


@pytest.mark.parametrize("name", PROGRAMS)
def test_runs(recordings, name):
    recordings.validator("report").validate(recordings.recorded(name).report)


def test_a_run_without_python_and_a_trace_of_the_first_version(recordings, workspace):
    recordings.validator("report").validate(workspace.watch("--", "true").report)
    assert recordings.as_json("report", ROOT / "tests/trace/samples/version-1.caulk").faults


def test_a_killed_job_of_several_processes(recordings, workspace):
    run = workspace.diagnose("""
        import os, signal, torch

        kept, pid = [], os.fork()
        for _ in range(60):
            kept.append(torch.ones(100_000))
        if pid:
            os.waitpid(pid, 0)
            os.kill(os.getpid(), signal.SIGKILL)
        """)
    assert run.report["ended"] == "signal"
    recordings.validator("report").validate(run.report)


def test_a_run_on_a_device_and_its_limit(recordings, workspace):
    plug_in(workspace, mib=960)
    run = watch(workspace, "kept = []\nfor _ in range(30):\n    kept.append(train())")
    recordings.validator("report").validate(run.report)
    [device] = run.report["devices"]
    for scope in "cuda", device["device"]:
        assert workspace.caulk("report", f"--max-peak={scope}={device['peak_allocated']}").status == 0
        assert workspace.caulk("report", f"--max-peak={scope}={device['peak_allocated'] - 1}").status == 3
    assert workspace.caulk("report", "--max-peak=cuda:7=1G").status == 4


def test_snapshots(recordings, tmp_path):
    full = Gpu()
    full.forward()
    full.fail(64 * MIB)
    fragmented = segment(*[MIB, -64 * MIB] * 20)
    for snapshot in leaking().snapshot(), full.snapshot(fragmented), {"segments": [segment(MIB)]}, {"segments": []}:
        (tmp_path / "snapshot.pickle").write_bytes(pickle.dumps(snapshot))
        assert recordings.as_json("report", tmp_path / "snapshot.pickle").status == 0


def test_the_schema_refuses_wrong_reports_and_allows_later_keys(recordings):
    schema = jsonschema.Draft202012Validator(json.loads(recordings.caulk("schema").stdout))
    report = recordings.recorded("before").report
    finding = report["findings"][0]
    assert schema.is_valid({**report, "later": 1})
    assert not schema.is_valid({**report, "verdict": "fine"})
    assert not schema.is_valid({**report, "findings": [{**finding, "bytes": "1 MB"}]})
    assert not schema.is_valid({**report, "findings": [{**finding, "kept_at": {"file": "train.py"}}]})
    assert not schema.is_valid({key: value for key, value in report.items() if key != "peak"})
    assert "report or diff" in recordings.caulk("schema", "trace").stderr
