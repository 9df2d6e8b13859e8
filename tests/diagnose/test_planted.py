"""Seeded random programs with leaks planted deep in random structures, among large decoys that never grow."""

import random
from dataclasses import dataclass

import pytest

from harness import kept_at, marked_line, names_in, on_all_versions, thorough

pytestmark = pytest.mark.skips_import

LEAKS_IN_A_PROGRAM = 4

PREAMBLE = """\
from collections import deque

import torch


class Plain:
    def __init__(self, other, inner):
        self.other, self.inner = other, inner


class Slotted:
    __slots__ = ("other", "slot")

    def __init__(self, other, slot):
        self.other, self.slot = other, slot


def enclose(other, captured):
    return lambda: (other, captured)[1]


model = torch.nn.Sequential(*[torch.nn.Linear(32, 32) for _ in range(4)])
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
"""

# How to put a value beside a decoy, and how to get it back.
WRAPPERS = [
    ("{{'other': {decoy}, 'key': {value}}}", "['key']"),
    ("{{0: {decoy}, 1: {value}}}", "[1]"),
    ("[{decoy}, {value}]", "[1]"),
    ("({value}, {decoy})", "[0]"),
    ("deque([{decoy}, {value}])", "[-1]"),
    ("Plain({decoy}, {value})", ".inner"),
    ("Slotted({decoy}, {value})", ".slot"),
    ("enclose({decoy}, {value})", "()"),
]
DECOYS = [
    "None",
    "torch.zeros(2_000_000)",
    "[torch.zeros(20_000) for _ in range(100)]",
    "bytearray(8_000_000)",
    "model(torch.randn(8_000, 32)).detach()",
]
# The innermost container, and the statement that adds to it.
SINKS = [("[]", "{place}.append({item})"), ("deque()", "{place}.append({item})"), ("{}", "{place}[step] = {item}")]
ITEMS = {
    "tensors-stored": "torch.ones({size})",
    "objects-stored": "bytearray(4 * {size})",
    "storage-pinned": "torch.ones({size})[:2]",
    "graph-unused": "model(torch.randn({size} // 128, 32)).mean()",
}


@dataclass
class Leak:
    name: str
    cause: str
    structure: str
    statement: str


def plant(rng, name):
    cause = rng.choice([*ITEMS, "graph-accumulated"])
    size = rng.randrange(10_000, 40_000)
    if cause == "graph-accumulated":
        structure, statement = "Plain(None, 0)", "{place}.inner += {item}"
        item = ITEMS["graph-unused"]
    else:
        structure, statement = rng.choice(SINKS)
        item = rng.choice(["{}", "(step, {})", "Slotted(step, {})"]).format(ITEMS[cause])
    way = ""
    for wrapper, access in rng.choices(WRAPPERS, k=rng.randint(1, 4)):
        structure, way = wrapper.format(decoy=rng.choice(DECOYS), value=structure), access + way
    return Leak(name, cause, structure, statement.format(place=name + way, item=item.format(size=size)))


def program(leaks, in_a_function):
    body = [
        *(f"{leak.name} = {leak.structure}" for leak in leaks),
        "for step in range(200):",
        "    optimizer.zero_grad()",
        "    model(torch.randn(16, 32)).square().mean().backward()",
        "    optimizer.step()",
        *(f"    {leak.statement}  # fills {leak.name}" for leak in leaks),
    ]
    if in_a_function:
        body = ["def train():", *(f"    {line}" for line in body), "train()"]
    return PREAMBLE + "\n".join(body) + "\n"


@pytest.mark.parametrize("seed", [0, on_all_versions(1), *map(thorough, range(2, 5))])
def test_every_planted_holder_is_named_and_no_decoy(workspace, seed):
    rng = random.Random(seed)
    leaks = [plant(rng, f"holder{n}") for n in range(LEAKS_IN_A_PROGRAM)]
    source = program(leaks, in_a_function=seed % 2 == 1)
    print(source)
    run = workspace.diagnose(source)
    assert (run.status, run.report["verdict"]) == (0, "growing")
    planted = {marked_line(source, f"fills {leak.name}"): leak for leak in leaks}
    assert {kept_at(fault): fault["cause"] for fault in run.faults} == {at: leak.cause for at, leak in planted.items()}
    for fault in run.faults:
        assert planted[kept_at(fault)].name in names_in(fault)
    rates = [fault["bytes_per_step"] for fault in run.faults]
    assert rates == sorted(rates, reverse=True)
    assert sum(rates) == pytest.approx(run.report["growth"]["bytes_per_step"], rel=0.1)
