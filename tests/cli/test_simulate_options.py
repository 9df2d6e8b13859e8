"""What `--simulate` says where it cannot start. tests/card has the simulations, which need a CUDA build of PyTorch."""

import pytest
import torch


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("run --simulate rtx-4091", "rtx-4090"),
        ("fix --simulate cc=8.6", "needs all of cc, mib and sms"),
        ("run --ranks 8", "--ranks needs --simulate"),
        ("run --to-end", "--to-end needs --simulate"),
        ("run --simulate t4 --ranks 0", "--ranks takes a whole number"),
        ("run --simulate t4 --to-end --steps 5", "contradict"),
    ],
)
def test_a_bad_option_is_named(workspace, arguments, words):
    workspace.write("train.py", "print('ran')")
    run = workspace.caulk(*arguments.split(), "train.py")
    assert (run.status, run.stdout) == (2, "")
    assert words in run.prose


@pytest.mark.skipif(torch.version.cuda is not None, reason="this PyTorch is a CUDA build")
def test_a_build_for_the_cpu_is_told_what_to_install(workspace):
    workspace.write("train.py", "import torch; print('ran')")
    run = workspace.caulk("run", "--simulate", "t4", "train.py")
    assert (run.status, run.stdout) == (2, "")
    assert "needs a CUDA build of PyTorch" in run.prose
    assert "pip install" in run.prose


def test_a_real_run_is_not_simulated(workspace):
    assert workspace.diagnose("pass").report["simulated"] is None
