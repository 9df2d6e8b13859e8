"""Common jobs whose cure is not a smaller batch: what the report advises, and what `caulk fit` finds."""

import json
import re

import pytest

from harness import thorough
from simulated import needs_cuda_build, simulate

pytestmark = needs_cuda_build

CARD = "cc=8.6,mib=4096,sms=82"
OLD_CARD = "cc=7.5,mib=4096,sms=40"

PRELUDE = """\
import argparse
import torch
from torch import nn

parser = argparse.ArgumentParser()
parser.add_argument("--amp", action="store_true")
args = parser.parse_args()

class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(256, 4096), nn.GELU(), nn.Linear(4096, 256))

    def forward(self, x):
        return self.layers(x)

def train(model, weights, rows, steps=3):
    optimizer = torch.optim.SGD(weights, lr=0.1)
    for _ in range(steps):
        x = torch.randn(rows, 256, device="cuda")
        optimizer.zero_grad()
        with torch.autocast("cuda", enabled=args.amp):
            loss = model(x).float().mean()
        loss.backward()
        optimizer.step()
    return optimizer

"""

VALIDATION = """\
batch_size = 8192
model = nn.Sequential(Block(), Block()).cuda()
for epoch in range(2):
    optimizer = train(model.train(), model.parameters(), batch_size)
    model.eval()
    total = 0
    for _ in range(12):
        scores = model(torch.randn(batch_size, 256, device="cuda"))
        total += scores.mean()
"""
WHOLE_TEST_SET = """\
batch_size = 1024
model = Block().cuda()
optimizer = train(model, model.parameters(), batch_size)
samples = torch.randn(200_000, 256, device="cuda")
model.eval()
with torch.no_grad():
    scores = model(samples)
"""
PAIRS = """\
BATCH_SIZE = 2048
model, found = Block().cuda().eval(), []
with torch.no_grad():
    for _ in range(24):
        found.append(model(torch.randn(BATCH_SIZE, 256, device="cuda")))
    vectors = torch.cat(found)
    nearest = (vectors @ vectors.T).topk(5)
"""
EDGES = """\
class Messages(nn.Linear):
    def forward(self, x):
        return super().forward(x)[sources] * weights

sources = torch.randint(10_000, (3_000_000,), device="cuda")
weights = torch.rand(3_000_000, 1, device="cuda")
model = Messages(256, 256).cuda()
train(model, model.parameters(), 10_000)
"""
PROBE = """\
class Probe(nn.Module):
    def __init__(self):
        super().__init__()
        self.backbone, self.head = nn.Sequential(*(Block() for _ in range(12))), nn.Linear(256, 10)

    def forward(self, x):
        return self.head(self.backbone(x))

model = Probe().cuda()
train(model, model.head.parameters(), 16_384)
"""
UNLIKE_BLOCKS = """\
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.down, self.lower, self.middle, self.higher, self.up = (Block() for _ in range(5))

    def forward(self, x):
        return self.up(self.higher(self.middle(self.lower(self.down(x)))))

model = Net().cuda()
train(model, model.parameters(), 28_000)
"""
TEACHER = """\
class Teacher(nn.Sequential):
    pass

teacher, student = Teacher(*(Block() for _ in range(12))).cuda().eval(), nn.Sequential(Block(), Block()).cuda()
train(lambda x: student(x) - teacher(x), student.parameters(), 16_384)
"""
INNER_PASSES = """\
model = Block().cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for _ in range(3):
    meta_loss = 0
    for task in range(40):
        x, fast = torch.randn(512, 256, device="cuda"), dict(model.named_parameters())
        for _ in range(3):
            loss = torch.func.functional_call(model, fast, x).square().mean()
            gradients = torch.autograd.grad(loss, list(fast.values()), create_graph=True)
            fast = {name: weight - 0.1 * g for (name, weight), g in zip(fast.items(), gradients)}
        meta_loss += torch.func.functional_call(model, fast, x).square().mean()
    meta_loss.backward()
    optimizer.step()
"""
EMBEDDINGS = """\
BATCH_SIZE = 8192
model, found = nn.Sequential(Block(), Block()).cuda().eval(), []
for _ in range(200):
    found.append(model(torch.randn(BATCH_SIZE, 256, device="cuda")).mean(0).cpu())
"""
TIME_FIRST = """\
BATCH_SIZE = 2048
class Reader(nn.GRU):
    def forward(self, x):
        return super().forward(x)[0]

model = Reader(256, 1024).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for _ in range(3):
    x = torch.randn(64, BATCH_SIZE, 256, device="cuda")
    loss = model(x).mean()
    loss.backward()
    optimizer.step()
"""


def advice(workspace, source, card=CARD):
    workspace.write("train.py", PRELUDE + source)
    run = simulate(workspace, card, "train.py")
    run.remedies = [remedy["what"] for remedy in run.report["peak"]["remedies"]]
    run.hopeful = [remedy["what"] for remedy in run.report["peak"]["remedies"] if remedy.get("outcome") != "not enough"]
    return run


@pytest.mark.parametrize(
    ("source", "first", "when"),
    [
        pytest.param(VALIDATION, "run the evaluation under", "in an evaluation after step 3", id="validation"),
        thorough(WHOLE_TEST_SET, "200,000 rows at once: pass them in batches of 1,024", "in an evaluation after"),
        pytest.param(PAIRS, "a part of its 49,152 rows", "out of memory in step", id="pairs"),
        thorough(EDGES, "a part of its 3,000,000 rows", "in step 1"),
    ],
)
def test_where_a_smaller_batch_would_not_help_it_is_not_advised(workspace, source, first, when):
    run = advice(workspace, source)
    assert first in run.hopeful[0] and when in run.prose
    assert not any("batch" in what.lower() or "no_grad" in what for what in run.hopeful[1:])
    assert sum("no_grad" in what for what in run.remedies) <= 1


@pytest.mark.thorough
def test_a_backbone_in_no_optimizer_is_to_be_frozen(workspace):
    assert advice(workspace, PROBE).hopeful[0].startswith("requires_grad_(False) on the model's `backbone`")
    trained = advice(workspace, PROBE.replace("model.head.parameters()", "model.parameters()"))
    assert not any("requires_grad" in what for what in trained.remedies)
    idle = PROBE.replace("self.backbone(x)", "torch.no_grad()(self.backbone)(x)").replace("16_384", "160_000")
    remedies = advice(workspace, idle).remedies
    assert remedies and not any("requires_grad" in what for what in remedies)


@pytest.mark.thorough
@pytest.mark.parametrize(("card", "has_bfloat16"), [(CARD, True), (OLD_CARD, False)])
def test_unlike_blocks_the_programs_own_flag_and_only_the_types_that_the_card_has(workspace, card, has_bfloat16):
    run = advice(workspace, UNLIKE_BLOCKS, card)
    assert run.hopeful[0].startswith("checkpoint the model's blocks")
    assert any(what.startswith("--amp (now False)") for what in run.hopeful)
    assert any("bfloat16" in what for what in run.remedies) == has_bfloat16


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("source", "change"),
    [
        pytest.param(VALIDATION, "torch.no_grad() at", id="validation"),
        pytest.param(WHOLE_TEST_SET, "the call at", id="whole test set"),
        pytest.param(PROBE, "model.backbone.requires_grad_(False)", id="probe"),
        pytest.param(TEACHER, "teacher.requires_grad_(False)", id="teacher"),
        pytest.param(EMBEDDINGS, "torch.no_grad() at", id="embeddings"),
        pytest.param(UNLIKE_BLOCKS, "checkpoint the blocks of model", id="unlike blocks"),
    ],
)
def test_fit_makes_that_change_alone(workspace, source, change):
    workspace.write("train.py", PRELUDE + source)
    workspace.caulk("fit", "--simulate", CARD, "--options", "1", "--json", "fit.json", "train.py")
    [option] = json.loads((workspace.folder / "fit.json").read_text())["options"]
    assert option["change"].startswith(change) and ", " not in option["change"]
    assert option["training"] == "same"


@pytest.mark.thorough
def test_fit_gives_up_a_batch_that_makes_no_difference(workspace):
    workspace.write("train.py", PRELUDE + EDGES)
    run = workspace.caulk("fit", "--simulate", CARD, "train.py")
    assert run.status == 3 and run.stderr.count("in slices of") <= 3


@pytest.mark.thorough
def test_the_state_can_be_sharded_under_ddp(workspace):
    source = """\
torch.distributed.init_process_group("nccl")
model = nn.parallel.DistributedDataParallel(nn.Sequential(*(Block() for _ in range(96))).cuda())
optimizer = torch.optim.AdamW(model.parameters())
for _ in range(3):
    model(torch.randn(8, 256, device="cuda")).mean().backward()
    optimizer.step()
"""
    workspace.write("train.py", PRELUDE + source)
    remedies = simulate(workspace, CARD, "--ranks", "4", "train.py").report["peak"]["remedies"]
    [sharded] = [remedy for remedy in remedies if remedy["what"].startswith("ZeroRedundancyOptimizer around AdamW")]
    assert sharded["bytes"] == pytest.approx(0.75 * 96 * 2 * 2 * 4096 * 256 * 4, rel=0.01)


@pytest.mark.thorough
def test_a_teacher_is_to_be_frozen_only_if_it_records(workspace):
    assert advice(workspace, TEACHER).hopeful[0].startswith("teacher.requires_grad_(False)")
    idle = TEACHER.replace("teacher(x)", "torch.no_grad()(teacher)(x)").replace("16_384", "65_536")
    run = advice(workspace, idle)
    assert run.remedies and not any("requires_grad" in what for what in run.remedies)


@pytest.mark.thorough
def test_inner_passes_are_no_steps_and_their_sum_is_not_to_be_cut(workspace):
    run = advice(workspace, INNER_PASSES)
    [fault] = run.faults
    assert (fault["severity"], fault["cause"], run.report["peak"]["step"]) == ("waste", "graph-accumulated", 1)
    assert "call backward() on each term" in run.hopeful[0] and run.report["verdict"] != "growing"


@pytest.mark.thorough
def test_graphs_that_a_loop_leaks_go_with_no_grad_and_not_with_the_batch(workspace):
    run = advice(workspace, EMBEDDINGS)
    assert len(run.hopeful) == 2 and not any("BATCH_SIZE=" in what or "leak goes on" in what for what in run.hopeful)


@pytest.mark.thorough
def test_fit_does_not_slice_time(workspace):
    workspace.write("train.py", PRELUDE + TIME_FIRST)
    run = workspace.caulk("fit", "--simulate", CARD, "train.py")
    assert "slices" not in run.stderr and "BATCH_SIZE = " in run.stdout


@pytest.mark.thorough
def test_a_generators_noise_is_no_shorter_picture(workspace):
    source = """\
maker, critic = nn.ConvTranspose2d(100, 3, 64).cuda(), nn.Conv2d(3, 512, 3).cuda()
optimizer = torch.optim.SGD(critic.parameters(), lr=0.1)
for step in range(30):
    x = torch.randn(64, 100, 1, 1, device="cuda")
    (critic(torch.randn(64, 3, 64, 64, device="cuda")) if step % 2 else maker(x)).mean().backward()
    optimizer.step()
"""
    assert not advice(workspace, source).report["peak"]["batch"]["varies"]


@pytest.mark.thorough
def test_a_buffer_whose_bound_is_too_large_is_told_the_one_that_fits(workspace):
    source = """\
import collections
model, memory = Block().cuda(), collections.deque(maxlen=1_000_000)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for _ in range(200):
    memory.append(torch.randn(1000, 256, device="cuda"))
    model(memory[-1]).mean().backward()
    optimizer.step()
"""
    [fault] = advice(workspace, source).faults
    assert re.match(r"lower the bound of `memory` to well under 3,\d{3} items", fault["fix"])


ROLLOUT = """\
model, states, values = Block().cuda(), [], []
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for _ in range(2):
    for _ in range(60):
        states.append(torch.randn(8192, 256, device="cuda"))
        values.append(model(states[-1]).mean())
    baseline = torch.stack(values){}
    (model(states[0]).mean() - baseline).square().mean().backward()
    optimizer.step()
    states, values = [], []
"""
VALIDATION_IN_TRAINING_MODE = """\
model = Block().cuda()
train(model, model.parameters(), 8192)
total = 0
for _ in range(60):
    total += model(torch.randn(8192, 256, device="cuda")).mean()
{}
"""


@pytest.mark.parametrize(
    ("source", "is_unused"),
    [
        pytest.param(ROLLOUT.format(".detach()"), True, id="a rollout"),
        thorough(ROLLOUT.format(""), False),
        thorough(VALIDATION_IN_TRAINING_MODE.format("print(float(total))"), True),
        thorough(VALIDATION_IN_TRAINING_MODE.format("(2 * total).backward()"), False),
    ],
)
def test_graphs_that_wait_at_the_death_are_unused_only_if_no_backward_call_can_come(workspace, source, is_unused):
    run = advice(workspace, source)
    assert run.report["ended"] == "out-of-memory" and ("graph-unused" in run.causes) == is_unused
    assert any("no_grad" in what for what in run.hopeful[:1]) == is_unused
    assert not any("del " in what for what in run.remedies)


BROADCAST = """\
BATCH_SIZE = 32_768
model = nn.Linear(20, 1).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
x = torch.randn(BATCH_SIZE, 20, device="cuda")
nn.functional.mse_loss(model(x), x[:, 0]).backward()
optimizer.step()
"""
JUMP = """\
model = Block().cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for step in range(8):
    model(torch.randn(4, 512, 256, device="cuda")).mean().backward()
    optimizer.step()
    if step == 5:
        {}
"""
FLATTENED = """\
model = nn.Sequential(nn.Linear(256, 256), nn.Flatten(0), nn.Linear(256 * 4096, 256)).cuda()
optimizer = torch.optim.Adam(model.parameters())
model(torch.randn(4096, 256, device="cuda")).mean().backward()
optimizer.step()
"""


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("source", "wanted", "unwanted"),
    [
        (BROADCAST, "32,768 × 1 against 32,768", "BATCH_SIZE"),
        (
            JUMP.format('model(torch.randn(4, 32_768, 256, device="cuda")).mean().backward()'),
            "the few longest samples: this batch is 64 times",
            "no_grad",
        ),
        (
            JUMP.format('[model(torch.randn(32, 512, 256, device="cuda")) for _ in range(9)]'),
            "with 8 times the training's rows",
            "longest samples",
        ),
        (FLATTENED, "give `model[2]` fewer inputs", "longest samples"),
    ],
    ids=["broadcast", "long sample", "preview", "wide layer"],
)
def test_the_shapes_tell_the_cure(workspace, source, wanted, unwanted):
    run = advice(workspace, source)
    assert any(wanted in what for what in run.hopeful) and not any(unwanted in what for what in run.remedies)
