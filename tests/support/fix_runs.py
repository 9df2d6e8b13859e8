"""A small program for `caulk fix`, which runs it three to six times."""

from textwrap import dedent

FIXED, TROUBLE, NO_PROVEN_FIX, PARTLY_FIXED, NOTHING_TO_FIX, FIXED_UPSTREAM = 0, 2, 3, 4, 5, 6

# It sets no seed, and does without torch.optim, which takes a second to import.
PRELUDE = """\
import torch
from torch import nn

model = nn.Sequential(nn.Linear(16, 256), nn.Tanh(), nn.Linear(256, 1))


def loss_of(x):
    return (model(x) - x[:, :1]).square().mean()


def update():
    with torch.no_grad():
        for parameter in model.parameters():
            parameter -= 0.01 * parameter.grad
    model.zero_grad()


def step():
    loss = loss_of(torch.randn(64, 16))
    loss.backward()
    update()
    return loss


"""


def fix(workspace, source, *options):
    return workspace.fix(PRELUDE + dedent(source).lstrip("\n"), *options)


def added(diff):
    return [line[1:].strip() for line in diff.splitlines() if line.startswith("+") and not line.startswith("+++")]
