"""What caulk says of a device whose size and other users the test decides. test_gpu.py has what any GPU can run."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from card.devices import MIB, plug_in, watch
from harness import kept_at, names_in


def the_device(run):
    [device] = run.report["devices"]
    assert device["device"] == "cuda:0"
    return device


def notes(run, words):
    return [f for f in run.report["findings"] if f["cause"] == "allocator-reserve" and words in f["title"]]


def step_when_full(run):
    return int(re.search(r"is full near step ([\d,]+)", run.prose)[1].replace(",", ""))


@pytest.mark.versions
def test_a_leak_has_its_device_its_line_and_the_devices_forecast(workspace):
    plug_in(workspace, mib=960)
    loop = """
        start_neighbour()(300 << 20)
        gradients = []
        for step in range(60):
            train()
            gradients.append(model[0].weight.grad)  # keeps
        """
    run = watch(workspace, loop)
    [leak] = run.faults
    assert (leak["cause"], leak["device"], kept_at(leak)) == ("tensors-stored", "cuda:0", run.line("keeps"))
    assert "gradients" in names_in(leak)
    assert leak["bytes_per_step"] == pytest.approx(MIB, rel=0.02)
    # The gradients were allocated on a thread without a Python frame.
    assert f"train.py:{leak['allocated_at']['line']}" == run.line("backward")
    # Two contexts and the neighbour's block leave 540 MiB, of which the model and cuBLAS take about 20.
    assert 490 < step_when_full(run) < 540
    [others] = notes(run, "other processes hold")
    assert others["bytes"] == 360 * MIB


@pytest.mark.parametrize(
    ("value", "device"),
    [('torch.ones(4, device="cuda")', "cuda:0"), ("torch.ones(MIB // 4).pin_memory()", "cpu")],
    ids=["a small block that is rounded up", "pinned"],
)
def test_tensors_that_are_simply_kept(workspace, value, device):
    plug_in(workspace, mib=960)
    loop = f"""
        MIB, kept = 1 << 20, []
        for step in range(60):
            train()
            kept.append({value})  # keeps
        """
    run = watch(workspace, loop)
    [leak] = run.faults
    assert (leak["cause"], leak["device"], kept_at(leak)) == ("tensors-stored", device, run.line("keeps"))


def test_a_cache_is_no_leak_and_the_figures_are_the_allocators(workspace):
    plug_in(workspace, mib=960)
    loop = """
        take_outside_pytorch(200 << 20)
        torch.empty(120 << 20, dtype=torch.uint8, device="cuda")
        for step in range(40):
            train(32 + step % 5 * 16)
        print(json.dumps([torch.cuda.max_memory_allocated(), torch.cuda.memory_reserved()]))
        """
    run = watch(workspace, loop)
    assert (run.report["verdict"], run.faults) == ("steady", [])
    device, (peak, reserved) = the_device(run), json.loads(run.stdout)
    assert (device["source"], device["failures"]) == ("reports", 0)
    assert (device["peak_allocated"], device["reserved"]) == (peak, reserved)
    assert device["driver_process"] == device["driver_used"] == reserved + 260 * MIB
    assert device["driver_total"] == 960 * MIB
    [cache], [outside] = notes(run, "cache"), notes(run, "outside PyTorch")
    assert cache["bytes"] == device["reserved"] - device["allocated"]
    assert outside["bytes"] == 260 * MIB
    assert "GB by the driver" in run.prose


@pytest.mark.thorough
def test_fragmentation_is_told_from_a_full_device(workspace):
    plug_in(workspace, mib=160)
    loop = """
        train()
        blocks = [torch.empty(4 << 20, dtype=torch.uint8, device="cuda") for _ in range(25)]
        survivors = blocks[::5]
        del blocks
        torch.empty(40 << 20, dtype=torch.uint8, device="cuda")
        """
    run = watch(workspace, loop)
    assert run.report["ended"] == "out-of-memory"
    [note] = notes(run, "fragmented")
    assert 80 * MIB <= note["bytes"] <= 90 * MIB
    assert "expandable_segments" in run.prose
    assert "empty_cache() cannot help" in run.prose


@pytest.mark.thorough
def test_growth_outside_pytorch_is_a_leak_on_the_device(workspace):
    plug_in(workspace, mib=1920)
    run = watch(workspace, "for step in range(80):\n    train()\n    take_outside_pytorch(2 << 20)")
    [leak] = run.faults
    assert (run.report["verdict"], leak["cause"], leak["device"]) == ("growing", "native-growth", "cuda:0")
    assert leak["bytes_per_step"] == pytest.approx(2 * MIB, rel=0.02)
    assert run.report["growth"]["bytes_per_step"] == pytest.approx(2 * MIB, rel=0.02)
    assert 860 < step_when_full(run) < 900


def test_a_late_leak_outside_pytorch_has_its_line_and_not_that_of_a_workspace_around_it(workspace):
    plug_in(workspace, mib=1920)
    loop = """
        cuda, scratch = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
        for step in range(400):
            train()
            cuda.cudaMalloc(ctypes.byref(scratch), ctypes.c_size_t(8 << 20))
            if step > 280:
                cuda.cudaMalloc(ctypes.byref(ctypes.c_void_p()), ctypes.c_size_t(2 << 20))  # takes
            cuda.cudaFree(scratch)
            torch.cuda.empty_cache()
        """
    run = watch(workspace, loop)
    [leak] = run.faults
    assert (leak["device"], kept_at(leak)) == ("cuda:0", run.line("takes"))
    assert leak["bytes_per_step"] == pytest.approx(2 * MIB, rel=0.05)


def test_kernels_that_load_over_the_first_steps_are_no_leak(workspace):
    plug_in(workspace, mib=1920)
    loop = """
        for step in range(120):
            train()
            if step < 80 and step % 8 == 0:
                take_outside_pytorch(6 << 20)
        """
    run = watch(workspace, loop)
    assert (run.report["verdict"], run.faults) == ("steady", [])


@pytest.mark.thorough
def test_in_a_container_another_process_that_grows_is_not_blamed_on_this_one(workspace):
    plug_in(workspace, mib=1920)
    driver = Path(workspace.env["LD_PRELOAD"])
    nvml = driver.with_name("libnvidia-ml.so.1")
    nvml.unlink()
    source = Path(__file__).with_name("container_nvml.c")
    subprocess.run(["cc", "-shared", "-fPIC", source, driver, "-o", nvml], check=True)
    loop = """
        take_next_door = start_neighbour()
        take_next_door(600 << 20)
        for step in range(40):
            train()
            take_next_door(4 << 20)
        """
    run = watch(workspace, loop)
    assert (run.report["verdict"], run.faults) == ("inconclusive", [])
    assert the_device(run)["driver_process"] is None
    assert notes(run, "container")


@pytest.mark.thorough
def test_a_forked_child_leaves_the_device_alone(workspace):
    plug_in(workspace, mib=960)
    loop = """
        import os

        for step in range(30):
            train()
        if os.fork() == 0:
            with torch.no_grad():
                for step in range(30):
                    nn.Linear(8, 8)(torch.randn(8))
            sys.exit()
        os.wait()
        """
    run = watch(workspace, loop)
    assert (run.status, run.faults, len(run.report["devices"])) == (0, [], 1)


@pytest.mark.thorough
def test_a_plan_of_cudnn_for_each_new_shape(workspace):
    plug_in(workspace, mib=4096)
    loop = """
        convolution = nn.Conv2d(8, 16, 3).cuda()
        for step in range(200):
            convolution(torch.randn(2, 8, 16 + step % 20, 16 + step // 20, device="cuda")).sum().backward()  # plans
        """
    run = watch(workspace, loop)
    [leak] = run.faults
    assert (leak["cause"], kept_at(leak)) == ("native-growth", run.line("plans"))
    assert "TORCH_CUDNN_V8_API_LRU_CACHE_LIMIT" in run.prose
