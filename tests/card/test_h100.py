"""The simulated card and the diagnosis, against what was measured on a real H100."""

import json
import statistics
from pathlib import Path

import pytest

from harness import ROOT
from simulated import PROGRAMS, needs_cuda_build, simulate

MEASURED = Path(__file__).with_name("h100")
CARD = "cc=9.0,mib=81079,sms=132"


def rows_in(text):
    return [json.loads(line) for line in text.splitlines()]


@needs_cuda_build
def test_the_workspaces_of_single_calls(workspace):
    file = MEASURED / "operators.jsonl"
    run = simulate(workspace, CARD, "--to-end", PROGRAMS / "operators.py", file)
    errors = {}
    for real, simulated in zip(rows_in(file.read_text()), rows_in(run.stdout), strict=True):
        if real[1] != "eigh" or real[2][-1] > 512:  # PyTorch's versions choose other routines for those
            errors.setdefault(real[0], []).append(abs(simulated[-1] / real[-1] - 1))
    for kind, worst_tenth in {"rnn": 0.3, "fft": 0.02, "ctc": 0.01, "solver": 0.25}.items():
        assert statistics.median(errors[kind]) < 0.02, kind
        assert statistics.quantiles(errors[kind], n=10)[-1] < worst_tenth, kind


@needs_cuda_build
@pytest.mark.thorough
def test_the_peaks_of_whole_models(workspace):
    run = simulate(workspace, CARD, "--to-end", ROOT / "bench" / "card_models.py")
    pairs = zip(rows_in((MEASURED / "models.jsonl").read_text())[1:], rows_in(run.stdout)[1:], strict=True)
    far = {real["name"] for real, simulated in pairs if abs(simulated["allocated"] / real["allocated"] - 1) > 0.03}
    assert far <= {"conv2d, benchmark"}, "only a real card tries every engine"


@pytest.mark.parametrize(
    ("name", "verdict", "words"),
    [
        ("new-shapes-for-cublas", "steady", "CUDA's libraries have taken"),
        ("new-lengths-for-attention", "growing", "enable_cudnn_sdp(False)"),
        ("new-lengths-for-stft", "growing", "cufft_plan_cache"),
        ("cupy-arrays", "growing", "`kept` keeps more and more objects"),
    ],
)
def test_what_only_real_libraries_do(workspace, name, verdict, words):
    run = workspace.caulk("report", "--json", "report.json", MEASURED / "traces" / name)
    assert workspace.read_report()["verdict"] == verdict
    assert words in " ".join(run.stdout.split())
    assert "unexplained" not in run.stdout
