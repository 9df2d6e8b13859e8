"""A backward pass on each term is advised only where each term's weight was known when the term was made."""

from textwrap import dedent, indent

import pytest

import nursery
from harness import thorough

pytestmark = [nursery.shares_the_nursery, pytest.mark.skips_import]

PROGRAM = """
import random, torch

dice = random.Random(0)
model = torch.nn.Sequential(torch.nn.Linear(8, 256), torch.nn.Tanh(), torch.nn.Linear(256, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)
items = torch.rand(12, 512, 8)
for step in range(10):
    total, count = 0, 0
{}
    optimizer.step()
    optimizer.zero_grad()
"""
TERMS = "terms = [model(x).mean().sigmoid().log() for x in items]\n"

NEEDED = {
    "discounted returns": TERMS
    + """\
returns = [0.0]
for _ in terms:
    returns.insert(0, dice.random() + 0.9 * returns[0])
sum(-term * value for term, value in zip(terms, returns)).backward()""",
    "returns that are the same in every episode": TERMS
    + "sum(-term * (1 - 0.9 ** (12 - n)) for n, term in enumerate(terms)).backward()",
    "normalised returns": TERMS
    + """\
returns = torch.rand(12)
returns = (returns - returns.mean()) / returns.std()
torch.stack([-term * value for term, value in zip(terms, returns)]).sum().backward()""",
    "returns as one tensor": TERMS + "(-torch.stack(terms) * torch.rand(12)).mean().backward()",
    "one reward at the end": TERMS + "(-sum(terms) * dice.random()).backward()",
    "a count of tokens": """
        for x in items:
            total += model(x).square().sum()
            count += dice.randrange(100, 500)
        (total / count).backward()""",
    "a count of tokens in a tensor": """
        for x in items:
            total += model(x).square().sum()
            count += (torch.rand(500) < 0.5).sum()
        total /= count
        total.backward()""",
    "a mean over pieces": "torch.cat([model(x[dice.randrange(99) :]).square() for x in items]).mean().backward()",
    "a softmax over the terms": TERMS + "torch.stack(terms).log_softmax(0)[0].backward()",
    "weights from a softmax": TERMS + "(torch.stack(terms) * torch.stack(terms).detach().softmax(0)).sum().backward()",
    "the hardest terms": TERMS + "sum(terms).sub(torch.stack(terms)[torch.randperm(12)[:4]].sum()).backward()",
    "a hinge on the sum": TERMS + "sum(terms).clamp(max=0).backward()",
    "a shared encoder": """
        features = model[0](items)
        for n in range(12):
            total += model[1:](features[n] + 1).square().mean()
        total.backward()""",
}
SCALED = "call backward() on each term, scaled as it is in the sum"
NEEDLESS = {
    "weights known in time": (
        """
        for x in items:
            total += model(x).square().mean() * dice.random(); count += 1
        total.backward()""",
        "(model(x).square().mean() * dice.random()).backward(); count += 1",
    ),
    "the mean of a list": (TERMS + "torch.stack(terms).mean().backward()", SCALED),
    "each term divided afterwards": (TERMS + "sum(term / 12 for term in terms).backward()", SCALED),
    "a constant factor and a penalty": (
        """
        for x in items:
            total += model(x).square().mean()
        total = 0.3 * total + model[0].weight.norm()
        total.backward()""",
        SCALED,
    ),
    "two terms from each forward pass": (
        """
        for x in items:
            y = model(x)
            for power in 2, 4:
                total += y.pow(power).mean()
        total.backward()""",
        "call backward() once for each forward pass, on all its terms, scaled as they are in the sum",
    ),
}


def diagnose(workspace, step):
    run = workspace.diagnose(PROGRAM.format(indent(dedent(step), "    ")))
    assert (run.status, run.report["verdict"]) == (0, "steady")
    return [(fault["cause"], fault["fix"]) for fault in run.faults]


def cases(names, *quick):
    return pytest.mark.parametrize("name", [name if name in quick else thorough(name) for name in names])


@cases(NEEDED, "returns that are the same in every episode", "normalised returns", "a count of tokens")
def test_a_sum_that_one_pass_needs_is_no_waste(workspace, name):
    assert diagnose(workspace, NEEDED[name]) == []


@cases(NEEDLESS, "the mean of a list", "a constant factor and a penalty")
def test_a_sum_of_finished_terms_is_a_waste(workspace, name):
    step, fix = NEEDLESS[name]
    assert diagnose(workspace, step) == [("graph-accumulated", fix)]
