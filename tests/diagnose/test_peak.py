"""The anatomy of the peak and the tables, against counts that caulk has no part in."""

import json

import pytest

from harness import Workspace

shares_the_transformer = pytest.mark.xdist_group("transformer")

TRANSFORMER = """
import json, sys
import torch
from torch import nn

torch.manual_seed(0)
model = nn.TransformerEncoder(nn.TransformerEncoderLayer(128, 4, 512, dropout=0.0, batch_first=True), 4)
optimizer = torch.optim.Adam(model.parameters())
data = torch.randn(6, 16, 64, 128)


def step(x, phase):
    optimizer.zero_grad()
    with phase("forward"):
        loss = model(x).square().mean()
    with phase("backward"):
        loss.backward()
    with phase("optimizer"):
        optimizer.step()
"""

WATCHED = """
import contextlib

for x in data:
    step(x, contextlib.nullcontext)
"""

# The profiler's own memory events, replayed. A block is known by its address and the phase that allocated it.
COUNTED = """
from torch._C._profiler import _EventType

step(data[0], torch.profiler.record_function)
optimizer.zero_grad()
with torch.profiler.profile(profile_memory=True) as profile:
    step(data[1], torch.profiler.record_function)

events, pending = [], [(event, None) for event in profile.profiler.kineto_results.experimental_event_tree()]
while pending:
    event, phase = pending.pop()
    phase = event.name if event.name in ("forward", "backward", "optimizer") else phase
    pending += [(child, phase) for child in event.children]
    if event.tag == _EventType.Allocation:
        events.append((event.start_time_ns, event.extra_fields.ptr, event.extra_fields.alloc_size, phase))

live, blocks, at_peak, allocated = {}, [], [], dict.fromkeys(["forward", "backward", "optimizer"], 0)
for _, address, size, phase in sorted(events):
    if size > 0:
        live[address] = {"bytes": size, "born": phase, "died": None}
        allocated[phase] += size
        if sum(block["bytes"] for block in live.values()) > sum(block["bytes"] for block in at_peak):
            at_peak = list(live.values())
    elif address in live:
        live.pop(address)["died"] = phase

parts = {
    "parameters": sum(p.nbytes for p in model.parameters()),
    "optimizer_state": sum(t.nbytes for state in optimizer.state.values() for t in state.values()),
    "inputs": data.nbytes,
    "activations": sum(b["bytes"] for b in at_peak if b["born"] == "forward" and b["died"] != "forward"),
    "gradients": sum(b["bytes"] for b in at_peak if b["born"] == "backward" and b["died"] is None),
}
parts["temporaries"] = sum(b["bytes"] for b in at_peak) - parts["activations"] - parts["gradients"]
print(json.dumps({"parts": parts, "allocated": allocated}))
"""


@pytest.fixture(scope="module")
def transformer(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("transformer"))
    workspace.write("count.py", TRANSFORMER + COUNTED)
    workspace.counted = json.loads(workspace.python("count.py").stdout)
    workspace.peak = workspace.diagnose(TRANSFORMER + WATCHED).report["peak"]
    return workspace


@shares_the_transformer
@pytest.mark.versions
def test_each_part_matches_an_independent_count(transformer):
    parts = transformer.peak["parts"]
    assert sum(parts.values()) == transformer.peak["bytes"]
    assert parts.pop("earlier_steps") == parts.pop("workspaces") == 0
    assert parts == pytest.approx(transformer.counted["parts"], rel=0.02)


@shares_the_transformer
@pytest.mark.versions
def test_totals_by_phase_agree_with_the_profiler(transformer):
    first, steady = transformer.peak["by"]["phase"]
    for phase, counted in transformer.counted["allocated"].items():
        assert steady[f"{phase}_allocated"] == pytest.approx(counted, rel=0.001)
    state = transformer.counted["parts"]["optimizer_state"]
    assert steady["before_forward"] - first["before_forward"] == pytest.approx(state, rel=0.01)


@pytest.mark.parametrize("by, row", [("line", "loss = model(x)"), ("op", "linear"), ("module", "layers[0].self_attn")])
@shares_the_transformer
@pytest.mark.versions
def test_a_table_adds_up_to_the_peak(transformer, by, row):
    rows = transformer.peak["by"][by]
    assert sum(entry["at_peak"] for entry in rows) == transformer.peak["bytes"]
    assert any(row in entry["name"] and entry["allocated"] >= entry["at_peak"] > entry["held"] for entry in rows)
    text = transformer.caulk("report", "--by", by).stdout
    assert "allocated  at the peak  still held" in text


@shares_the_transformer
@pytest.mark.versions
def test_the_text_names_the_parts_and_what_would_lower_them(transformer):
    text = " ".join(transformer.caulk("report", "--peak", "--by", "phase").stdout.split())
    for expected in ("optimizer state", "checkpoint the blocks of `model.layers`", "halve the batch", "after backward"):
        assert expected in text


def test_an_unknown_table_is_refused(workspace):
    run = workspace.caulk("report", "--by", "layer")
    assert (run.status, run.stderr) == (2, "caulk: --by takes phase, line, op or module, not 'layer'\n")


DROPPED_MODEL = """
import torch
from torch import nn


def train(model, optimizer):
    for _ in range(12):
        optimizer.zero_grad()
        model(torch.randn(4, model.in_features)).mean().backward()
        optimizer.step()


first = nn.Linear(1000, 1000)
first_optimizer = torch.optim.Adam(first.parameters())
train(first, first_optimizer)
del first
second = nn.Linear(500, 500)
for _ in range(4):
    train(second, torch.optim.SGD(second.parameters()))
"""


@pytest.mark.skips_import
def test_an_optimizer_that_outlives_its_model(workspace):
    run = workspace.diagnose(DROPPED_MODEL)
    [fault] = run.faults
    assert (run.report["verdict"], fault["cause"], fault["fix"]) == ("steady", "models-kept", "del first_optimizer")
    assert fault["bytes"] == pytest.approx(4 * 4 * 1_001_000, rel=0.01)
