"""What a trial adds to PyTorch changes nothing that a program can do."""

import sys
from pathlib import Path

import pytest

from isolated import trial

PROGRAM = Path(__file__).with_name("programs") / "odd_uses.py"


@pytest.mark.thorough
@pytest.mark.versions
@pytest.mark.parametrize("hooks", ["CAULK_TRIAL_OUTPUTS=1", "CAULK_FIT=0"])
def test_less_usual_uses_of_pytorch(workspace, hooks):
    plain = workspace.python(PROGRAM).stdout
    assert plain.count(" works") >= 25
    assert trial(workspace, "env", hooks, "sh", "-c", '"$@" 2>/dev/null', "sh", sys.executable, PROGRAM).output == plain
