"""What a program finds in its tensors on a simulated card."""

import json

import pytest

from harness import marked_line
from on_card import environment
from simulated import PROGRAMS, needs_cuda_build, places, results, simulate

pytestmark = [needs_cuda_build, pytest.mark.versions]


def test_a_small_program_computes_what_it_would_on_the_cpu(workspace):
    run = simulate(workspace, "a100-80gb", "--to-end", PROGRAMS / "same_as_cpu.py")
    distances = json.loads(run.stdout)
    assert distances.pop("half_attention") < 0.02
    assert {name: gap for name, gap in distances.items() if gap > 1e-5} == {}
    assert len(distances) > 10
    assert places(run.simulated["assumed"]) == set()


LARGE = """\
    import json, torch

    def show(**values):
        print("result", json.dumps(values))

    weights = torch.randn(32768, 32768, device="cuda", requires_grad=True)
    tokens = torch.tensor([[5, 6, 0, 0], [7, 8, 9, 0]], device="cuda")
    logits = weights[tokens] @ weights
    show(lengths=(tokens > 0).sum(1).tolist(), kept=logits[tokens > 0].shape[0])
    optimizer, scaler, losses = torch.optim.SGD([weights], lr=0.1), torch.amp.GradScaler(), []
    for _ in range(3):
        loss = (weights[tokens] @ weights).mean()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        losses.append(loss.item())  # loss
    show(losses=losses, scale=scaler.get_scale())
    show(health=[bool(loss.isfinite()), bool(loss.isnan()), bool(weights.grad.isinf().any())])  # health
    show(all_finite=bool(weights.isfinite().all()))  # finite
    show(ends=(logits.argmax(-1) < 1000).any().item())  # ends
    chosen = logits[..., :4].softmax(-1).topk(2).indices
    show(loads=[len((chosen == expert).nonzero()) for expert in range(4)])  # loads
    show(on_host=weights.cpu().shape[0], resident=int(open("/proc/self/statm").read().split()[1]) * 4096)  # host
    try:
        torch.ops.aten._cudnn_init_dropout_state(0.1, True, 1, dtype=torch.uint8, device="cpu")
    except NotImplementedError:
        show(has_usual_error=True)
"""


def test_a_large_program_has_right_masks_and_healthy_answers(workspace):
    workspace.write("train.py", LARGE)
    run = simulate(workspace, "a100-80gb", "train.py")
    seen = results(run)
    losses = seen.pop("losses")
    assert 1 > losses[0] > losses[1] > losses[2] > 0
    assert seen.pop("resident") < 2e9  # of 4.3 GB of weights
    assert seen == {
        "lengths": [2, 3],
        "kept": 5,
        "scale": 65536,
        "health": [True, False, False],
        "all_finite": True,
        "ends": False,
        "loads": [4, 4, 4, 4],
        "on_host": 32768,
        "has_usual_error": True,
    }
    marks = ("loss", "health", "finite", "ends", "loads", "host")
    assert places(run.simulated["assumed"]) == {marked_line(LARGE, mark) for mark in marks}


ALLOCATIONS = """\
    import hashlib, itertools, torch.utils.checkpoint
    from torch import nn

    torch.cuda.memory._record_memory_history(context=None)
    layer = nn.TransformerEncoderLayer(64, 4, 128, batch_first=True)
    model = nn.Sequential(nn.Conv1d(8, 8, 3, padding=1), nn.BatchNorm1d(8), layer).cuda()
    optimizer = torch.optim.AdamW(model.parameters())
    for _ in range(3):
        with torch.autocast("cuda", torch.bfloat16):
            loss = torch.utils.checkpoint.checkpoint(model, torch.randn(4, 8, 64).cuda(), use_reentrant=False).sum()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    torch.ones(1 << 21, device="cuda") * 2  # the peak, with 8 MB more on the host while it is computed
    events = [(event["action"], event["size"]) for event in torch.cuda.memory._snapshot()["device_traces"][0]]
    # Autocast lets go of its copies in the order of their addresses on the host.
    runs = itertools.groupby(events, lambda event: "free" in event[0])
    runs = [sorted(run) if is_free else list(run) for is_free, run in runs]
    print(len(events), hashlib.sha256(repr(runs).encode()).hexdigest())
"""


def test_values_change_no_allocation_and_show_in_no_report(workspace):
    workspace.write("train.py", ALLOCATIONS)
    with_values = simulate(workspace, "rtx-4090", "train.py")
    assert "/caulk/card/" not in json.dumps(with_values.report)
    on_card = with_values.report["devices"][0]["peak_allocated"]
    assert with_values.report["highest"]["tensor_bytes"] < on_card + 200_000
    workspace.env |= environment(workspace.folder, "rtx-4090")
    bare = workspace.python("train.py")
    assert int(bare.stdout.split()[0]) > 500
    assert with_values.stdout == bare.stdout


@pytest.mark.thorough
def test_values_are_the_same_where_the_card_is_the_default_type(workspace):
    workspace.write(
        "train.py",
        """\
        import json, torch

        torch.set_default_tensor_type(torch.cuda.FloatTensor)
        order = torch.randperm(100, generator=torch.Generator("cuda").manual_seed(1))
        unknown = torch.randn(32768, 32768)[0, :3]
        print("result", json.dumps({"order": sorted(order.tolist()), "indices": (unknown * 0).long().tolist()}))
        """,
    )
    assert results(simulate(workspace, "a100-80gb", "train.py")) == {"order": list(range(100)), "indices": [0, 0, 0]}


def test_what_the_cpu_keeps_from_computing_the_values_is_no_leak(workspace):
    workspace.env["TORCH_CUDNN_V8_API_LRU_CACHE_LIMIT"] = "-1"
    workspace.write(
        "train.py",
        """\
        import torch

        convolution = torch.nn.Conv2d(8, 16, 3).cuda()
        for step in range(200):
            convolution(torch.randn(2, 8, 16 + step % 20, 16 + step // 20, device="cuda")).sum().backward()
        """,
    )
    run = simulate(workspace, "rtx-4090", "--to-end", "train.py")
    assert (run.report["verdict"], run.faults) == ("steady", [])
