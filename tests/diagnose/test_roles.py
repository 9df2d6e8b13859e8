"""What each tensor at the peak is, and whose, against arithmetic."""

import json

import pytest

from harness import marked_line

pytestmark = [pytest.mark.skips_import, pytest.mark.versions]

WIDTH = 256
LAYER = 4 * (WIDTH * WIDTH + WIDTH)

PRELUDE = f"""
import torch
from torch import nn

WIDTH = {WIDTH}


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = nn.Linear(WIDTH, WIDTH)

    def forward(self, x):
        return self.inner(x).tanh()  # block


class Net(nn.Module):
    def __init__(self, depth=4):
        super().__init__()
        self.layers = nn.ModuleList(Block() for _ in range(depth))

    def forward(self, x):
        for layer in self.layers:
            x = layer(x)
        return x


def train(model, optimizer, rows=lambda step: 2048, steps=4, dtype=torch.float32):
    for step in range(steps):
        model(torch.randn(1, rows(step), WIDTH, dtype=dtype)).sum().backward()
        optimizer.step()
        optimizer.zero_grad(set_to_none=False)

"""


def peak_of(workspace, source):
    run = workspace.diagnose(PRELUDE + source)
    assert run.status == 0
    peak = run.report["peak"]
    assert sum(peak["parts"].values()) == sum(branch["bytes"] for branch in peak["modules"]) == peak["bytes"]
    return peak


def about(size):
    return pytest.approx(size, rel=0.01)


def branches(modules):
    found = {branch["path"]: branch for branch in modules}
    for branch in modules:
        found |= branches(branch["children"])
    return found


DEEP = """
class Wrapper(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, x):
        return self.model(x)


model = Net(150)
for _ in range(7):
    model = Wrapper(model)
saved = model.state_dict()
train(model, torch.optim.Adam(model.parameters()), lambda step: 512, steps=3)
"""


def test_many_layers_deep_in_wrappers_are_folded_and_all_counted(workspace):
    peak = peak_of(workspace, DEEP)
    path = "model" + ".model" * 7 + ".layers.*"
    layers = branches(peak["modules"])[path]
    assert (layers["copies"], layers["type"]) == (150, "Block")
    for part, size in [("parameters", LAYER), ("gradients", LAYER), ("optimizer_state", 2 * LAYER)]:
        assert layers["parts"][part] == peak["parts"][part] == about(150 * size)
    assert layers["parts"]["activations"] == about(150 * 512 * WIDTH * 4)
    assert sum(detail["bytes"] for detail in peak["details"]["activations"]) == peak["parts"]["activations"]
    assert peak["largest"][0] == {
        "bytes": 512 * WIDTH * 4,
        "count": about(150),
        "shape": [1, 512, WIDTH],
        "dtype": "float32",
        "part": "activations",
        "op": "tanh",
        "module": path,
        "at": marked_line(PRELUDE, "block"),
    }
    assert ".layers.* ×150: " in workspace.caulk("report", "--peak").stdout


COPIES = """
model = Net().bfloat16()
model.layers[0].requires_grad_(False)
model.table = nn.Parameter(torch.zeros(300_000, dtype=torch.int8), requires_grad=False)
model.register_buffer("mask", torch.zeros(100_000))
trained = [weight for weight in model.parameters() if weight.requires_grad]
masters = [weight.detach().float().requires_grad_() for weight in trained]
average = [weight.detach().clone() for weight in trained]
optimizer = torch.optim.SGD(masters, momentum=0.9)
for _ in range(4):
    model(torch.randn(2048, WIDTH, dtype=torch.bfloat16)).sum().backward()
    for master, weight in zip(masters, trained):
        master.grad = weight.grad.float()
    optimizer.step()
"""


@pytest.mark.thorough
def test_frozen_quantised_master_and_averaged_weights(workspace):
    peak = peak_of(workspace, COPIES)
    assert peak["roles"] == {
        "trainable": 3 * LAYER // 2,
        "frozen": LAYER // 2,
        "quantised": 300_000,
        "master_weights": 3 * LAYER,
        "like_weights": 3 * LAYER // 2,
        "module_buffers": 400_000,
    }
    assert peak["parts"]["parameters"] == 2 * LAYER + 300_000
    assert peak["parts"]["optimizer_state"] == 6 * LAYER
    assert peak["details"]["weight_copies"][0]["what"] == "shaped like the weights, held by `average`"


IN_BACKWARD = """
model = Net()
optimizers = {weight: torch.optim.Adam([weight]) for weight in model.parameters()}


def step(weight):
    optimizers[weight].step()
    optimizers[weight].zero_grad()


for weight in model.parameters():
    weight.register_post_accumulate_grad_hook(step)
for _ in range(20):
    model(torch.randn(2048, WIDTH)).sum().backward()
"""


def test_optimizers_that_step_inside_the_backward_pass_make_one_step(workspace):
    peak = peak_of(workspace, IN_BACKWARD)
    assert workspace.read_report()["steps"] == 20
    assert (peak["phase"], peak["parts"]["gradients"]) == ("backward", 0)
    assert peak["parts"]["optimizer_state"] == about(8 * LAYER)


THREADS = """
import threading

model, batches = Net(), []


def load(_):
    batches.clear()
    loader = threading.Thread(target=lambda: batches.append(torch.zeros(5_000_000)))
    loader.start()
    loader.join()


model.layers[-1].inner.weight.register_hook(load)
train(model, torch.optim.SGD(model.parameters()), steps=1)
"""


@pytest.mark.thorough
def test_another_threads_batch_is_no_part_of_the_backward_pass(workspace):
    peak = peak_of(workspace, THREADS)
    assert peak["by"]["phase"][0]["forward_allocated"] > 20_000_000 + 8 * 2048 * WIDTH * 4
    assert peak["parts"]["inputs"] >= 20_000_000


CACHE = """
model, kv_cache = Net().eval(), []
with torch.no_grad():
    for _ in range(20):
        kv_cache.append(model(torch.randn(1024, WIDTH)).clone())
"""


def test_a_job_with_no_optimizer_and_a_cache(workspace):
    peak = peak_of(workspace, CACHE)
    assert (peak["parts"]["parameters"], peak["parts"]["optimizer_state"]) == (4 * LAYER, 0)
    assert peak["details"]["kv_cache"] == [{"what": "held by `kv_cache`", "bytes": peak["parts"]["kv_cache"]}]
    assert peak["parts"]["kv_cache"] > 10_000_000


RAGGED = """
model = Net()
train(model, torch.optim.SGD(model.parameters()), lambda step: 2250 if step == 36 else 2048 - 8 * (step % 5), 40)
"""


def test_the_longest_batch_is_named_though_it_adds_little(workspace):
    peak = peak_of(workspace, RAGGED)
    assert (peak["step"], peak["batch"]) == (37, {"shape": [1, 2250, WIDTH], "dtype": "float32", "varies": True})
    assert "step 37's input was 1 × 2250 × 256 float32" in " ".join(workspace.caulk("report", "--peak").stdout.split())


REFUSED = """
class Head(nn.Module):
    def forward(self, x):
        return x.new_zeros(1 << 20, 1 << 20, 1 << 10, dtype=torch.float16)


model = nn.Sequential(Net(), Head())
train(model, torch.optim.Adam(model.parameters()))
"""


def test_the_request_that_failed_in_the_first_step(workspace):
    run = workspace.diagnose(PRELUDE + REFUSED)
    request = run.report["peak"]["request"]
    assert (request["shape"], request["dtype"]) == ([1 << 20, 1 << 20, 1 << 10], "float16")
    assert (request["op"], request["module"]) == ("new_zeros", "model[1]")
    assert run.report["peak"]["parts"]["parameters"] == 4 * LAYER
    assert "request 1048576 × 1048576 × 1024 float16 from new_zeros() in model[1]" in run.prose


@pytest.mark.thorough
def test_a_diff_names_the_module_and_the_operator(workspace):
    source = "model = nn.Sequential(Net(), Block())\n%s\ntrain(model, torch.optim.SGD(model.parameters()))"
    for name, change in [("before", ""), ("after", "model[1].inner = nn.Sequential(*[nn.GELU(), nn.GELU()] * 6)")]:
        peak_of(workspace, source % change)
        (workspace.folder / "report.json").rename(workspace.folder / f"{name}.json")
    diff = json.loads(workspace.caulk("diff", "--json", "-", "before.json", "after.json").stdout)
    assert diff["peak_modules"][0]["name"].startswith("model[1].inner")
    assert diff["peak_operators"][0]["name"] == "gelu"
    assert "The change in the peak, by operator" in workspace.caulk("diff", "before.json", "after.json").stdout


DISTRIBUTED = """
import torch.distributed as dist

dist.init_process_group("gloo", rank=0, world_size=1, store=dist.HashStore())
model = Net()
"""


@pytest.mark.thorough
def test_ddps_buckets_are_not_the_gradients(workspace):
    source = "model = nn.parallel.DistributedDataParallel(model)\ntrain(model, torch.optim.Adam(model.parameters()))"
    parts = peak_of(workspace, DISTRIBUTED + source)["parts"]
    assert parts["communication"] == parts["gradients"] == parts["parameters"] == 4 * LAYER


SHARDED = """
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import distribute_module, distribute_tensor

mesh = init_device_mesh("cpu", (1,))
model = distribute_module(model, mesh, input_fn=lambda _, inputs, mesh: distribute_tensor(inputs[0], mesh))
train(model, torch.optim.Adam(model.parameters()))
"""


@pytest.mark.thorough
def test_weights_that_are_dtensors(workspace):
    parts = peak_of(workspace, DISTRIBUTED + SHARDED)["parts"]
    assert (parts["parameters"], parts["gradients"], parts["optimizer_state"]) == (
        4 * LAYER,
        4 * LAYER,
        about(8 * LAYER),
    )
