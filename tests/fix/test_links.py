"""Chains of objects, and what PyTorch adds to at each call: the finding, and the patch that is proven."""

import pytest

from harness import kept_at, marked_line, thorough

PRELUDE = """
import copy, torch
from torch import nn
from torch.nn.utils import prune

torch.manual_seed(0)
model = nn.Linear(200, 200)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)

class State:
    def __init__(self, parent=None):
        self.parent = parent
        self.children, self.value = [], torch.randn(100, 200)

def train(loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
"""
CHAIN = """
state = State()
for step in range(100):
    state = State(state)  # keeps
    train(model(state.value - state.parent.value).square().mean())
"""
TREE = """
root = State()
for step in range(100):
    root.children = [State(root) for _ in range(2)]
    train(model(root.children[0].parent.value).square().mean())
    root = root.children[step % 2]  # keeps
"""
COPIES = """
agent = nn.Module()
agent.net = model
for step in range(200):
    if step % 5 == 0:
        agent.teacher = copy.deepcopy(agent)  # keeps
    train(model(agent.teacher.net.weight.detach()).square().mean())
"""
PRUNING = """
for step in range(100):
    prune.global_unstructured([(model, "weight")], prune.L1Unstructured, amount=9)  # keeps
    train(model(torch.randn(8, 200)).square().mean())
"""
MOMENTUM = """
table = nn.Embedding(50, 200, sparse=True)
optimizer = torch.optim.SGD(table.parameters(), lr=0.01, momentum=0.9)
for step in range(100):
    optimizer.zero_grad()
    table(torch.randint(50, (100,))).square().mean().backward()
    optimizer.step()  # keeps
"""


@pytest.mark.parametrize(
    ("loop", "words", "added"),
    [
        (CHAIN, "each new `state` keeps the one before it in `parent`", "state.parent.parent = None"),
        thorough(TREE, "each new `root` keeps the one before it in `parent`", "weakref.proxy(parent)"),
        thorough(COPIES, "each copy in `agent.teacher` contains the copy before it", "agent.teacher = None"),
        thorough(PRUNING, "prune.remove(module, name)", "hook._pruning_methods[-1:]"),
        thorough(MOMENTUM, "SGD appends each sparse gradient's rows", ".coalesce()"),
    ],
    ids=["a chain", "a tree", "nested copies", "pruning", "sparse momentum"],
)
def test_it_is_named_and_cured(workspace, loop, words, added):
    run = workspace.diagnose(PRELUDE + loop)
    [leak] = run.faults
    assert kept_at(leak) == marked_line(PRELUDE + loop, "keeps")
    assert words in run.prose
    fixed = workspace.fix(PRELUDE + loop)
    assert fixed.status == 0
    assert added in fixed.stdout


@pytest.mark.parametrize(
    ("ending", "is_whole", "is_cut"),
    [
        ("", True, True),
        ("", False, False),
        ("while state.parent: print(state.value); state = state.parent", True, False),
        ("if LATER: print(state.parent.parent.value)", True, False),
        ("if LATER: torch.save(state, 'path.pt')", True, False),
    ],
)
def test_a_chain_is_cut_only_if_nothing_can_go_back_along_it(taken, ending, is_whole, is_cut):
    source = f"""
        class State:
            def __init__(self, value, parent):
                self.value, self.parent = value, parent
        state = None
        for x in data:
            state = State(x + 1, state)  # kept
        {ending}
        """
    added = taken("tensors-stored", {"train.py": source}, "state.parent (repeated).value", is_whole=is_whole)
    assert added == ["train.py: state.parent = None"] * is_cut
