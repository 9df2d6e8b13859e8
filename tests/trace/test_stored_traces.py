"""A trace that a release wrote opens, whole, in every later one. Each format version keeps a sample in traces/."""

import pytest

from harness import ROOT, kept_at


def test_version_1(workspace):
    run = workspace.report(ROOT / "tests/trace/samples/version-1.caulk")
    [fault] = run.faults
    # The end is the file's last record, so all before it was read.
    assert (run.report["verdict"], run.report["ended"], run.report["steps"]) == ("growing", "exit", 24)
    assert (fault["cause"], kept_at(fault), fault["holders"]) == ("storage-pinned", "train.py:11", ["history[*]"])
    assert fault["fix"] == "history.append(output[0].detach().clone())"
    assert fault["bytes_per_step"] == pytest.approx(128 * 256 * 4, rel=0.02)
    assert run.report["peak"]["parts"]["parameters"] == 4 * (64 * 256 + 256)
