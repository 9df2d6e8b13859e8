"""Whole jobs on a simulated card, most under a framework: see tests/cases/README.md."""

import json
import shutil

import pytest

from harness import kept_at, names_in
from known_cases import CASES
from simulated import needs_cuda_build, simulate

JOBS = CASES / "jobs"
NAMES = sorted(str(path.parent.relative_to(JOBS)) for path in JOBS.glob("*/*/train.py"))


@needs_cuda_build
@pytest.mark.thorough
@pytest.mark.parametrize("name", NAMES)
def test_job(workspace, name):
    expect = json.loads((JOBS / name / "expect.json").read_text())
    for module in expect.get("needs", ["transformers", "peft"]):
        pytest.importorskip(module)
    shutil.copytree(JOBS / name, workspace.folder, dirs_exist_ok=True)
    run = simulate(workspace, expect["card"], "--to-end", "train.py")
    assert run.report["ended"] in expect["ended"]
    assert run.report["verdict"] in expect["verdict"]
    if expect["step"]:
        assert run.report["peak"]["step"] == expect["step"]
    for part, size in expect["parts"].items():
        assert run.report["peak"]["parts"][part] == pytest.approx(size, rel=0.02)
    if expect["lines"]:
        assert kept_at(run.faults[0]) in expect["lines"]
        assert set(expect["holders"]) & set(names_in(run.faults[0]))
    if expect["verdict"] == ["steady"]:
        assert run.faults == []
    assert not expect["advice"] or any(setting in run.prose for setting in expect["advice"])
    assert [words for words in expect.get("says", []) if words not in run.prose] == []
