"""What the tests of `caulk run --simulate` share."""

import json
from pathlib import Path

import pytest

from on_card import HAS_CUDA_BUILD

PROGRAMS = Path(__file__).with_name("programs")

needs_cuda_build = pytest.mark.skipif(not HAS_CUDA_BUILD, reason="this PyTorch is not a CUDA build")


def simulate(workspace, card, *arguments):
    run = workspace.watch("--simulate", card, *arguments)
    run.simulated = run.report["simulated"]
    return run


def results(run):
    """What the program printed as `result {JSON}`."""
    assert run.status == 0
    lines = [line.removeprefix("result ") for line in run.stdout.splitlines() if line.startswith("result ")]
    return {name: value for line in lines for name, value in json.loads(line).items()}


def places(remarks):
    return {f"{Path(remark['file']).name}:{remark['line']}" for remark in remarks if remark["file"]}
