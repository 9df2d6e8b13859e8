"""What PyTorch builds for each new model, shape or group, and keeps."""

import pytest

from harness import kept_at, marked_line, thorough

COMPILES = """
    import torch

    torch._dynamo.config.cache_size_limit = torch._dynamo.config.accumulated_cache_size_limit = 256

    def make():
        net = torch.nn.Sequential(torch.nn.Linear(64, 256), torch.nn.ReLU(), torch.nn.Linear(256, 1))
        return torch.compile(net, backend="aot_eager", dynamic=False)

    model = make()
    for step in range(40):
        {}
        model(torch.randn(rows, 64)).sum().backward()  # compiles
"""

GROUPS = """
    import torch
    import torch.distributed as dist

    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    weight = torch.ones(64, requires_grad=True)
    for step in range(140):
        weight.square().sum().backward()
        if step % 10 == 0:
            group = dist.new_group([0])  # opens
            dist.all_reduce(weight.grad, group=group)
            {}
"""


@pytest.mark.parametrize(
    "change",
    ["rows = 2 + step", thorough("rows, model = 8, make(); torch._dynamo.reset()")],
    ids=["a new shape", "a new model"],
)
def test_compiling_again_and_again(workspace, change):
    source = COMPILES.format(change)
    leak = workspace.diagnose(source).faults[0]
    assert (leak["cause"], kept_at(leak)) == ("objects-stored", marked_line(source, "compiles"))
    assert "torch.compile compiles again" in leak["title"]
    assert leak["kept_in"] is None


@pytest.mark.thorough
def test_compiling_for_a_few_shapes_is_no_leak(workspace):
    assert workspace.diagnose(COMPILES.format("rows = 2 + step % 4")).faults == []


def test_a_kernel_for_each_shape_is_one_finding_with_its_machine_code(workspace):
    source = """
        import torch

        convolution = torch.nn.Conv2d(8, 16, 3)
        for step in range(200):
            convolution(torch.randn(2, 8, 16 + step % 20, 16 + step // 20)).sum().backward()  # compiles
    """
    run = workspace.diagnose(source)
    [leak] = run.faults
    assert (leak["cause"], kept_at(leak)) == ("native-growth", marked_line(source, "compiles"))
    assert leak["bytes_per_step"] == pytest.approx(run.report["growth"]["bytes_per_step"], rel=0.1)


def test_a_new_process_group_now_and_then(workspace):
    workspace.env["GLOO_SOCKET_IFNAME"] = "lo"
    run = workspace.diagnose(GROUPS.format(""))
    assert "handles-kept" in run.causes
    assert {kept_at(leak) for leak in run.faults} == {marked_line(GROUPS, "opens")}
    assert "make each process group once" in run.prose


@pytest.mark.thorough
def test_process_groups_that_are_destroyed_are_no_leak(workspace):
    workspace.env["GLOO_SOCKET_IFNAME"] = "lo"
    assert workspace.diagnose(GROUPS.format("dist.destroy_process_group(group)")).faults == []


def test_a_library_that_takes_its_memory_in_hundreds_of_places(workspace):
    calls = "".join(f"    kept[{place}] = memset(malloc(1000), 1, 1000);\n" for place in range(400))
    source = f"#include <stdlib.h>\n#include <string.h>\nvoid *kept[400];\nvoid make_plan(void) {{\n{calls}}}\n"
    workspace.write("planner.c", source)
    assert workspace.run("cc", "-shared", "-fPIC", "-o", "libplanner.so", "planner.c").status == 0
    program = """
        import ctypes, torch

        planner = ctypes.CDLL("./libplanner.so")
        weight = torch.ones(64, requires_grad=True)
        for step in range(200):
            weight.square().sum().backward()
            planner.make_plan()  # takes
    """
    [leak] = workspace.diagnose(program).faults
    assert (leak["cause"], kept_at(leak)) == ("native-growth", marked_line(program, "takes"))
    assert "libplanner.so" in leak["title"]
