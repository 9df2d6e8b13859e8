"""The device path on a real NVIDIA GPU: `pytest tests/test_gpu.py`. Each test needs under 2 GB of it."""

import json
from pathlib import Path
from textwrap import dedent

import pytest

from harness import Workspace, kept_at, marked_line

MIB = 1 << 20

MODEL = """
import json
import torch
from torch import nn

def limit_to(size):
    torch.cuda.set_per_process_memory_fraction(size / torch.cuda.get_device_properties(0).total_memory)

model = nn.Sequential(nn.Linear(256, 1024), nn.ReLU(), nn.Linear(1024, 256)).cuda()
optimizer = torch.optim.Adam(model.parameters())

def train(batch=64):
    optimizer.zero_grad()
    output = model(torch.randn(batch, 256, device="cuda"))
    output.square().mean().backward()  # backward
    optimizer.step()
    return output.detach()
"""

KEEPS_GRADIENTS = """
gradients = []
for step in range(100):
    train()
    gradients.append(model[0].weight.grad)  # keeps
"""


@pytest.fixture(scope="module", autouse=True)
def gpu(tmp_path_factory):
    if not any(Path(node).exists() for node in ("/dev/nvidiactl", "/dev/dxg")):
        pytest.skip("there is no NVIDIA GPU here")
    probe = Workspace(tmp_path_factory.mktemp("probe")).python("-c", "import torch; torch.ones(1).cuda().add(1).item()")
    if probe.status:
        pytest.skip(f"this PyTorch cannot use the GPU: {probe.stderr.splitlines()[-1:]}")


def program(loop):
    return MODEL + dedent(loop)


def assert_gradients_leak(run):
    [leak] = run.faults
    assert (leak["device"], kept_at(leak)) == ("cuda:0", marked_line(program(KEEPS_GRADIENTS), "keeps"))
    assert leak["bytes_per_step"] == pytest.approx(MIB, rel=0.05)
    return leak


def test_a_leak_made_by_the_backward_thread(workspace):
    source = program(KEEPS_GRADIENTS)
    run = workspace.diagnose(source)
    leak = assert_gradients_leak(run)
    assert f"train.py:{leak['allocated_at']['line']}" == marked_line(source, "backward")
    assert "is full near step" in run.prose


def test_a_steady_run_has_pytorchs_own_figures(workspace):
    loop = """
        for step in range(100):
            train()
        _, total = torch.cuda.mem_get_info()
        print(json.dumps([torch.cuda.max_memory_allocated(), torch.cuda.memory_reserved(), total]))
        """
    run = workspace.diagnose(program(loop))
    assert (run.report["verdict"], run.faults) == ("steady", [])
    [device], (peak, reserved, total) = run.report["devices"], json.loads(run.stdout)
    assert (device["peak_allocated"], device["reserved"]) == (peak, reserved)
    assert device["driver_total"] == pytest.approx(total, rel=0.1)
    assert device["driver_process"] is None or device["driver_process"] > reserved


def test_a_leak_that_fills_the_device(workspace):
    source = program("""
        limit_to(500e6)
        outputs = []
        for step in range(1000):
            outputs.append(train(4096))  # keeps
        """)
    run = workspace.diagnose(source)
    assert (run.status, run.report["ended"]) == (1, "out-of-memory")
    assert any((kept_at(f), f["device"]) == (marked_line(source, "keeps"), "cuda:0") for f in run.faults)


def test_an_error_that_is_caught_and_retried(workspace):
    loop = """
        limit_to(500e6)
        batch = 200_000
        for step in range(40):
            try:
                train(batch)
            except torch.OutOfMemoryError:
                batch = 64
        """
    run = workspace.diagnose(program(loop))
    assert (run.status, run.report["ended"], run.report["devices"][0]["failures"]) == (0, "exit", 1)
    assert any("ran out of memory once" in finding["title"] for finding in run.report["findings"])


@pytest.mark.parametrize(
    ("variable", "value", "source"),
    [
        ("PYTORCH_CUDA_ALLOC_CONF", "expandable_segments:True", "reports"),
        ("PYTORCH_CUDA_ALLOC_CONF", "backend:cudaMallocAsync", "counters"),
        ("PYTORCH_NO_CUDA_MEMORY_CACHING", "1", "censuses"),
    ],
)
def test_the_other_allocators(workspace, variable, value, source):
    workspace.env[variable] = value
    run = workspace.diagnose(program(KEEPS_GRADIENTS))
    assert_gradients_leak(run)
    assert run.report["devices"][0]["source"] == source


def test_a_program_that_stays_on_the_cpu_gets_no_context(workspace):
    run = workspace.diagnose("""
        import torch

        model = torch.nn.Linear(8, 8)
        for step in range(30):
            model(torch.randn(8)).sum().backward()
        print(torch.cuda.is_initialized(), any(map(torch._C._cuda_hasPrimaryContext, range(torch.cuda.device_count()))))
        """)
    assert (run.stdout, run.report["devices"]) == ("False False\n", [])


def test_no_other_device_gets_a_context(workspace):
    run = workspace.diagnose("""
        import torch

        last = torch.cuda.device_count() - 1
        torch.cuda.set_device(last)
        model = torch.nn.Linear(8, 8).cuda()
        for step in range(30):
            model(torch.randn(8, device="cuda")).sum().backward()
        print(any(map(torch._C._cuda_hasPrimaryContext, range(last))))
        """)
    assert (run.stdout, len(run.report["devices"])) == ("False\n", 1)
