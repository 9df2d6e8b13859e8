"""Growth far down in a model's tree of modules, where each level has the same `_modules`."""

import pytest

from harness import kept_at, marked_line
from loops import program, watch

MODEL = """
import functools
from torch import nn

class Projection(nn.Module):
    def __init__(self):
        super().__init__()
        self.adapters, self.dropouts, self.seen = nn.ModuleDict(), nn.ModuleDict(), []

@functools.cache
def kind(name):
    return type(name.title(), (nn.Module,), {{"generate": lambda self: None}})

def nest(names, inner):
    for name in reversed(names.split(".")):
        outer = kind(name)()
        outer.add_module(name, inner)
        inner = outer
    return inner

layers = nn.ModuleList(nest("attention.query", Projection()) for _ in range({layers}))
model = nest("base.wrapped.decoder.layers", layers)
model.shortcut = model.base.wrapped.decoder.generate
del layers

def visit(change):
    for part in model.modules():
        if isinstance(part, Projection):
            change(part)
"""


@pytest.mark.parametrize("layers", [2, 24])
def test_adapters_that_pile_up_in_each_layer_are_one_finding_with_its_line(workspace, layers):
    add = """
def add(part):
    part.adapters[f"task{step}"], part.dropouts[f"task{step}"] = nn.Linear(256, 256), nn.Identity()  # keeps
"""
    source = program("visit(add)", MODEL.format(layers=layers) + add, steps=30)
    [fault] = watch(workspace, source).faults
    assert (fault["cause"], kept_at(fault)) == ("models-kept", marked_line(source, "keeps"))
    assert fault["bytes_per_step"] == pytest.approx(layers * 4 * 257 * 256, rel=0.1)
    assert fault["holders"][0].startswith("model.base.wrapped.decoder.layers[")
    assert ".attention.query.adapters" in fault["holders"][0]


def test_repeated_layers_are_one_holder(workspace):
    keep = "def keep(part):\n    part.seen.append(torch.ones(2500))  # keeps"
    source = program("visit(keep)", MODEL.format(layers=12) + keep, steps=60)
    [fault] = watch(workspace, source).faults
    assert fault["holders"] == ["model.base.wrapped.decoder.layers[*].attention.query.seen[*]"]
    assert kept_at(fault) == marked_line(source, "keeps")
    assert fault["bytes_per_step"] == pytest.approx(12 * 10_000, rel=0.1)


def test_a_line_is_seen_that_adds_to_a_nested_table_through_an_alias(workspace):
    before = "from torch import nn\nmodel = nn.ModuleList([nn.ModuleList([nn.ModuleList([nn.ModuleList()])])])"
    source = program("add(model[0][0][0])", before + "\ndef add(to):\n    to.append(nn.Linear(128, 128))  # keeps")
    run = watch(workspace, source)
    assert [kept_at(fault) for fault in run.faults] == [marked_line(source, "keeps")]
    assert "gains more and more submodules" in run.stderr
    assert "inferred" not in run.stderr


def test_an_optimizers_state_for_replaced_parameters_names_where_they_are_made(workspace):
    before = "adam = torch.optim.Adam([torch.nn.Parameter(torch.ones(1))])"
    body = """fresh = torch.nn.Parameter(torch.ones(25_000))  # makes
    adam.param_groups[0]["params"] = [fresh]
    fresh.grad = torch.ones(25_000)
    adam.step()"""
    source = program(body, before, steps=60)
    [fault] = watch(workspace, source).faults
    assert fault["allocated_at"]["line"] == int(marked_line(source, "makes").rpartition(":")[2])
    assert "delete its entry from `adam.state`" in fault["fix"]


def test_what_the_hooks_of_all_layers_share_is_counted_though_a_loops_variable_names_one(workspace):
    before = "taps = [torch.nn.Identity() for _ in range(12)]"
    body = """shared = torch.ones(25_000)
    for tap in taps: tap.register_forward_hook(lambda *_, shared=shared: None)  # keeps"""
    source = program(body, before)
    [fault] = watch(workspace, source).faults
    assert (fault["cause"], kept_at(fault)) == ("hooks-piled", marked_line(source, "keeps"))
    assert fault["bytes_per_step"] == pytest.approx(105_000, rel=0.1)
