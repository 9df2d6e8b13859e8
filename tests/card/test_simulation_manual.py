"""The simulations that the README and the manual show are run, and give the answers that they show."""

import re
import shlex
import shutil

import pytest

from harness import ROOT
from simulated import needs_cuda_build

pytestmark = [needs_cuda_build, pytest.mark.thorough]

PAGES = "".join(path.read_text(encoding="utf-8") for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))])
TRANSCRIPTS = dict(re.findall(r"^\$ caulk (.*--simulate.*)\n((?:[^$`].*\n)*)", PAGES, re.MULTILINE))


@pytest.mark.parametrize("command", TRANSCRIPTS)
def test_a_transcript_is_true(workspace, command):
    shutil.copytree(ROOT / "examples", workspace.folder / "examples")
    answer = re.search(r"^ +((?:fits|does not fit)\b.*? GB)", TRANSCRIPTS[command], re.MULTILINE)[1]
    assert answer in workspace.caulk(*shlex.split(command)).prose
