"""What an earlier stage leaves on the card, when a later one runs out of memory."""

import pytest

from harness import kept_at, marked_line
from simulated import needs_cuda_build, simulate

pytestmark = needs_cuda_build

CARD = "cc=8.6,mib=8192,sms=82"

PROGRAM = """\
import torch
from torch import nn

def make(layers):
    with torch.device("cuda"):
        return nn.Sequential(*(nn.Linear(8192, 8192) for _ in range(layers)))

def label():
    with torch.no_grad():
        return models["teacher"](torch.randn(64, 8192, device="cuda"))

models = {{}}
models["teacher"] = make(16)  # keeps
{before}
student = make(5)
optimizer = torch.optim.AdamW(student.parameters(), fused=True)
{after}
for step in range(6):
    (student(torch.randn(64, 8192, device="cuda")) - {target}).square().mean().backward()
    optimizer.step()
"""
METRIC = """\
metric = make(1).append(nn.GELU()).eval()
with torch.no_grad():
    metric(torch.randn(32_000, 8192, device="cuda"))
"""
LABEL = "labels = [label() for _ in range(8)]"


@pytest.mark.parametrize("where", ["before", pytest.param("after", marks=pytest.mark.thorough)])
def test_a_teacher_that_has_made_its_labels_is_the_first_thing_to_drop(workspace, where):
    source = PROGRAM.format(**{"before": "", "after": "", "target": "labels[step]", where: LABEL})
    workspace.write("train.py", source)
    run = simulate(workspace, CARD, "train.py")
    [fault] = run.faults
    assert (fault["severity"], fault["cause"], fault["holders"]) == ("waste", "models-kept", ["models['teacher']"])
    assert kept_at(fault) == marked_line(source, "keeps")
    assert fault["bytes"] == pytest.approx(16 * 4 * 8192**2, rel=0.01)
    cure = run.report["peak"]["remedies"][0]
    assert "delete `models['teacher']`" in cure["what"] and cure["outcome"] == "enough"


def test_a_teacher_that_each_step_calls_is_no_waste(workspace):
    source = PROGRAM.format(before="", after="", target="target").replace(
        "    (student", "    target = label()\n    (student"
    )
    workspace.write("train.py", source)
    run = simulate(workspace, CARD, "train.py")
    assert (run.report["ended"], run.faults) == ("out-of-memory", [])


def test_a_model_in_training_is_no_waste_while_a_metric_makes_and_calls_its_own(workspace):
    source = PROGRAM.format(before="del models['teacher']", after="", target="0") + METRIC
    workspace.write("train.py", source)
    run = simulate(workspace, CARD, "--to-end", "train.py")
    assert (run.report["ended"], run.faults) == ("out-of-memory", [])
