"""Trials of programs that use torch.compile. Their hooks must not reach what the compiler traces."""

import re
from textwrap import dedent

import pytest

from harness import thorough

PRELUDE = """\
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(16, 256), nn.Tanh(), nn.Linear(256, 256))
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, x):
        self.calls = self.calls + 1
        return self.layers(x)

model = Net()
optimizer = torch.optim.Adam(model.parameters())
"""
WHOLE_MODEL = """
    compiled = torch.compile(model, backend="aot_eager", fullgraph=True)
    total = 0
    for _ in range(60):
        loss = compiled(torch.randn(64, 16)).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        total += loss
    print(f"{total:.4f}")
"""
WHOLE_STEP = """
    @torch.compile(backend="aot_eager")
    def step(x):
        loss = model(x).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss

    total = 0
    for _ in range(60):
        total += step(torch.randn(64, 16))
    print(f"{total:.4f}")
"""
INFERENCE = """
    compiled = torch.compile(model, backend="aot_eager", fullgraph=True)
    scores = []
    for _ in range(100):
        scores.append(compiled(torch.randn(256, 16)).mean())
    print(f"{sum(scores):.4f}")
"""
KEPT_INSIDE = """
    losses = []

    @torch.compile(backend="aot_eager")
    def loss_of(x):
        loss = model(x).square().mean()
        losses.append(loss)
        return loss

    for _ in range(200):
        loss_of(torch.randn(64, 16)).backward()
        optimizer.step()
        optimizer.zero_grad()
    print(f"{sum(losses):.4f}")
"""
SUMMED_INSIDE = """
    class Watched(Net):
        norms = 0
        def forward(self, x):
            output = super().forward(x)
            self.norms = self.norms + output.norm()
            return output

    model = Watched()
    compiled = torch.compile(model, backend="eager")
    for _ in range(100):
        compiled(torch.randn(64, 16)).square().mean().backward()
    print(f"{model.norms:.4f}")
"""


def fix(workspace, source, *options):
    return workspace.fix(PRELUDE + dedent(source), *options)


@pytest.mark.versions
@pytest.mark.parametrize(
    "source",
    [
        pytest.param(WHOLE_MODEL, id="the model"),
        pytest.param(WHOLE_STEP, id="the step, with its optimizer", marks=pytest.mark.thorough),
        pytest.param(INFERENCE, id="inference", marks=pytest.mark.thorough),
    ],
)
def test_a_patch_is_proven(workspace, source):
    run = fix(workspace, source)
    assert run.status == 0, run.stderr
    assert len(run.report["fixed"]) == 1


@pytest.mark.versions
@pytest.mark.parametrize("source", [thorough(KEPT_INSIDE), thorough(SUMMED_INSIDE)], ids=["kept", "summed"])
def test_inside_compiled_code_a_patch_that_leaves_the_graph_whole_comes_first(workspace, source):
    run = fix(workspace, source)
    assert run.status == 0, run.stderr
    assert len(run.report["fixed"]) == 1
    assert re.search(r"run 3 use `[^`]*\.detach\(\)` at train.py:\d+: proven", run.prose)


@pytest.mark.parametrize("source", [thorough(WHOLE_MODEL), thorough(WHOLE_STEP)], ids=["the model", "the step"])
def test_a_change_to_the_training_is_seen(workspace, source):
    """It prints nothing, so only the trial's hooks can tell."""
    source = source.replace('print(f"{total:.4f}")', "")
    changed = PRELUDE.replace("model.parameters()", "model.parameters(), lr=0.002") + dedent(source)
    workspace.write("new.py", re.sub(r"total \+= (.*)", r"total += \1.item()", changed))
    run = fix(workspace, source, "--try", "train.py=new.py")
    assert run.status == 3
    assert "differ" in run.prose
