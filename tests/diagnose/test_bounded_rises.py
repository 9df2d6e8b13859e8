"""Rises that outlast a short run and still have a bound. None is a leak."""

import shutil

import pytest

from known_cases import CASES

pytestmark = pytest.mark.thorough


def test_holes_from_a_list_that_is_cleared_now_and_then(workspace):
    run = workspace.diagnose("""
        import torch

        net, log = torch.nn.Linear(1024, 1024), []
        optimizer = torch.optim.Adam(net.parameters())
        for step, x in enumerate(torch.utils.data.DataLoader(torch.randn(800, 1024), 8, num_workers=1)):
            optimizer.zero_grad()
            net(x).sum().backward()
            optimizer.step()
            log.append(torch.ones(100000))
            if step % 30 == 29:
                log.clear()
    """)
    assert (run.report["verdict"], run.faults) == ("steady", [])


def test_closed_figures_that_wait_for_a_full_collection(workspace):
    shutil.copytree(CASES / "wild" / "spectrogram-denoiser", workspace.folder, dirs_exist_ok=True)
    run = workspace.watch("fixed.py")
    assert (run.report["verdict"], run.faults) == ("steady", [])
