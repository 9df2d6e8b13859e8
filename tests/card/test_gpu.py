"""The device path on this machine's NVIDIA GPU, or on the card where there is none. Each test needs under 2 GB."""

import json
from pathlib import Path

import pytest

from card.devices import MIB, plug_in, watch
from card.on_card import HAS_CUDA_BUILD
from harness import kept_at, thorough

HAS_GPU = HAS_CUDA_BUILD and any(Path(node).exists() for node in ("/dev/nvidiactl", "/dev/dxg"))

LIMIT = "torch.cuda.set_per_process_memory_fraction(500e6 / torch.cuda.get_device_properties(0).total_memory)"

KEEPS_GRADIENTS = """
staging = torch.empty(3 << 20, dtype=torch.uint8, pin_memory=True)
gradients = []
for step in range(100):
    train()
    gradients.append(model[0].weight.grad)  # keeps
print(hasattr(torch.cuda, "host_memory_stats"))
"""


@pytest.fixture(autouse=True)
def gpu(workspace):
    if not HAS_GPU:
        plug_in(workspace, mib=4096, count=2)


def assert_gradients_leak(run):
    [leak] = run.faults
    assert (leak["device"], kept_at(leak)) == ("cuda:0", run.line("keeps"))
    assert leak["bytes_per_step"] == pytest.approx(MIB, rel=0.05)
    return leak


@pytest.mark.thorough
def test_a_leak_made_by_the_backward_thread(workspace):
    run = watch(workspace, KEEPS_GRADIENTS)
    leak = assert_gradients_leak(run)
    assert f"train.py:{leak['allocated_at']['line']}" == run.line("backward")
    assert "is full near step" in run.prose


@pytest.mark.thorough
def test_a_steady_run_has_pytorchs_own_figures(workspace):
    loop = """
        for step in range(100):
            train()
        _, total = torch.cuda.mem_get_info()
        print(json.dumps([torch.cuda.max_memory_allocated(), torch.cuda.memory_reserved(), total]))
        """
    run = watch(workspace, loop)
    assert (run.report["verdict"], run.faults) == ("steady", [])
    [device], (peak, reserved, total) = run.report["devices"], json.loads(run.stdout)
    assert (device["peak_allocated"], device["reserved"]) == (peak, reserved)
    assert device["driver_total"] == pytest.approx(total, rel=0.1)
    assert device["driver_process"] is None or device["driver_process"] > reserved


@pytest.mark.versions
def test_a_leak_that_fills_the_device(workspace):
    loop = f"""
        {LIMIT}
        outputs = []
        try:
            for step in range(1000):
                outputs.append(train().repeat(64, 1))  # keeps
        finally:
            print(json.dumps([torch.cuda.max_memory_allocated(), torch.cuda.max_memory_reserved()]))
        """
    run = watch(workspace, loop)
    [device] = run.report["devices"]
    assert ([device["peak_allocated"], device["peak_reserved"]], device["failures"]) == (json.loads(run.stdout), 1)
    assert "CUDA out of memory. Tried to allocate" in run.stderr
    assert (run.status, run.report["ended"]) == (1, "out-of-memory")
    assert any((kept_at(f), f["device"]) == (run.line("keeps"), "cuda:0") for f in run.faults)


@pytest.mark.thorough
def test_an_error_that_is_caught_and_retried(workspace):
    loop = f"""
        {LIMIT}
        batch = 200_000
        for step in range(40):
            try:
                train(batch)
            except torch.OutOfMemoryError:
                batch = 64
        """
    run = watch(workspace, loop)
    assert (run.status, run.report["ended"], run.report["devices"][0]["failures"]) == (0, "exit", 1)
    assert any("ran out of memory once" in finding["title"] for finding in run.report["findings"])


@pytest.mark.parametrize(
    ("variable", "value", "source"),
    [
        thorough("PYTORCH_CUDA_ALLOC_CONF", "expandable_segments:True", "reports"),
        ("PYTORCH_CUDA_ALLOC_CONF", "backend:cudaMallocAsync", "counters"),
        thorough("PYTORCH_NO_CUDA_MEMORY_CACHING", "1", "censuses"),
    ],
)
@pytest.mark.versions
def test_the_other_allocators(workspace, variable, value, source):
    workspace.env[variable] = value
    run = watch(workspace, KEEPS_GRADIENTS)
    assert_gradients_leak(run)
    [device] = run.report["devices"]
    assert device["source"] == source
    assert 80 * MIB <= device["allocated"] <= 200 * MIB
    counts_pinned_memory = run.stdout == "True\n"  # from PyTorch 2.7
    assert device["pinned_host"] >= 4 * MIB if counts_pinned_memory else device["pinned_host"] is None
    assert any("reports nothing" in finding["title"] for finding in run.report["findings"]) == (source != "reports")


@pytest.mark.parametrize(("inside", "outside"), [("optimizer.step()", ""), thorough("", "optimizer.step()")])
@pytest.mark.versions
def test_each_replay_of_a_recorded_training_step_is_a_step(workspace, inside, outside):
    loop = f"""
        x, graph, other = torch.randn(64, 256, device="cuda"), torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()
        with torch.cuda.stream(torch.cuda.Stream()):
            train()
        optimizer.zero_grad()
        with torch.cuda.graph(graph):
            model(x).square().mean().backward()
            {inside}
        with torch.cuda.graph(other), torch.no_grad():
            model(x)
        gradients = []
        for step in range(60):
            graph.replay()
            other.replay()
            {outside}
            gradients.append(model[0].weight.grad.clone())  # keeps
        """
    run = watch(workspace, loop)
    assert run.report["steps"] == 61
    assert_gradients_leak(run)


@pytest.mark.thorough
def test_a_program_that_stays_on_the_cpu_gets_no_context(workspace):
    run = workspace.diagnose("""
        import torch

        model = torch.nn.Linear(8, 8)
        for step in range(30):
            model(torch.randn(8)).sum().backward()
        print(torch.cuda.is_initialized(), any(map(torch._C._cuda_hasPrimaryContext, range(torch.cuda.device_count()))))
        """)
    assert (run.stdout, run.report["devices"]) == ("False False\n", [])


@pytest.mark.thorough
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


needs_real_libraries = pytest.mark.skipif(not HAS_GPU, reason="only NVIDIA's own libraries keep this")

ATTENTION = """
torch.backends.cuda.enable_cudnn_sdp({})
for step in range(60):
    tokens = torch.ones(2, 4, 64 + step, 64, device="cuda", dtype=torch.bfloat16, requires_grad=True)
    nn.functional.scaled_dot_product_attention(tokens, tokens, tokens).sum().backward()
"""
SPECTRA = """
torch.backends.cuda.cufft_plan_cache.max_size = {}
window = torch.hann_window(400, device="cuda")
for step in range(300):
    train()
    torch.stft(torch.ones(8000 + 100 * step, device="cuda"), 400, window=window, return_complex=True)
"""


@needs_real_libraries
def test_new_shapes_for_cublas(workspace):
    run = watch(workspace, "for step in range(400):\n    train(100 + step * 7919 % 9000)")
    assert (run.report["verdict"], run.faults) == ("steady", [])


@needs_real_libraries
def test_new_lengths_for_attention(workspace):
    assert watch(workspace, ATTENTION.format(False)).faults == []
    run = watch(workspace, ATTENTION.format(True))
    if not run.faults:
        pytest.skip("PyTorch does not choose cuDNN's attention on this GPU")
    assert all("enable_cudnn_sdp(False)" in fault["fix"] for fault in run.faults)


@needs_real_libraries
def test_new_lengths_for_stft(workspace):
    assert watch(workspace, SPECTRA.format(16)).faults == []
    assert "cufft_plan_cache" in watch(workspace, SPECTRA.format(4096)).faults[0]["fix"]


@needs_real_libraries
def test_cupy_arrays(workspace):
    pytest.importorskip("cupy")
    run = watch(
        workspace,
        "import cupy\nkept = []\nfor _ in range(100):\n    train()\n    kept.append(cupy.zeros(1 << 19))  # keeps",
    )
    [leak] = run.faults
    assert (leak["device"], kept_at(leak)) == ("cuda:0", run.line("keeps"))
    assert leak["bytes_per_step"] == pytest.approx(4 * MIB, rel=0.1)
