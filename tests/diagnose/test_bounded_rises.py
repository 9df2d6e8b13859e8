"""Rises that outlast a short run and still have a bound. None is a leak."""

import shutil

import pytest

from known_cases import CASES
from loops import program, watch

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


def test_an_object_whose_lists_are_emptied_has_not_filled(workspace):
    metric = """
class Metric:
    def update(self):
        self.outputs.append(torch.ones(20_000))
        self.targets.append(torch.ones(20_000))

metric = Metric()
"""
    body = "if step % 150 == 0: metric.outputs, metric.targets = [], []\n    metric.update()"
    notes = watch(workspace, program(body, metric, steps=450)).report["findings"]
    assert {note["cause"] for note in notes if "metric" in note["title"]} == {"cycle-of-program"}


def test_an_optimizers_state_is_counted_without_the_weights(workspace):
    body = """if step % 10 == 0: adam.add_param_group({"params": model[step // 10].weight})
    sum(group["params"][0].sum() for group in adam.param_groups).backward()
    adam.step()"""
    before = """model = torch.nn.Sequential(*(torch.nn.Linear(500, 500) for _ in range(10)))
adam = torch.optim.Adam([torch.ones(1, requires_grad=True)])"""
    findings = watch(workspace, program(body, before, steps=100)).report["findings"]
    assert max(finding["bytes"] for finding in findings if "adam.state" in finding["title"]) < 21e6
