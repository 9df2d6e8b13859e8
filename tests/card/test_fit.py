"""`caulk fit --simulate`, and the gate: whatever is said to fit is run again on its own."""

import json
import shutil
import signal

import pytest

from harness import CAULK, finish, thorough
from simulated import PROGRAMS, needs_cuda_build, simulate

pytestmark = needs_cuda_build

CARD = "cc=8.6,mib=8192,sms=82"

OWN_LOOP = """\
    import argparse

    import torch
    from torch import nn

    parser = argparse.ArgumentParser()
    parser.add_argument("--rows", type=int, default=32768)
    parser.add_argument("--width", type=int, default=2048)
    args = parser.parse_args()
    with torch.device("cuda"):
        block = lambda: nn.Sequential(nn.Linear(args.width, 4096), nn.GELU(), nn.Linear(4096, args.width))
        model = nn.Sequential(*[block() for _ in range(6)])
    optimizer = torch.optim.AdamW(model.parameters())
    for step in range(3):
        inputs = torch.randn(args.rows, args.width, device="cuda")
        loss = model(inputs).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    open("result.txt", "w").close()
"""


def fit(workspace, *arguments, card=CARD):
    run = workspace.caulk("fit", "--simulate", card, "--json", "fit.json", *arguments)
    run.report = json.loads((workspace.folder / "fit.json").read_text())
    print(run.stdout)
    return run


def assert_fits_on_its_own(workspace, script, option, *bound):
    workspace.env |= option["environment"]
    run = simulate(workspace, CARD, "--must-fit", *(bound or ["--to-end"]), script, *option["arguments"])
    assert (run.status, run.simulated["answer"]) == (0, "fits")


def test_the_first_option_is_applied_and_passes_the_gate(workspace):
    workspace.write("train.py", OWN_LOOP)
    run = fit(workspace, "--apply", "--options", "1", "train.py")
    [option] = run.report["options"]
    assert (run.status, run.report["fits"], run.report["largest"], run.report["applied"]) == (0, False, None, True)
    assert run.report["needed"] > 8 << 30 > option["peak_reserved"]
    assert (option["training"], option["fits"], option["not_reached"]) == ("same", True, [])
    # Of three passes, half of one is made again: the second layer of a block saves only its input.
    assert option["work_percent"] == 117
    assert "checkpoint" in option["diff"] and "checkpoint" in (workspace.folder / "train.py").read_text()
    assert not (workspace.folder / "result.txt").exists()
    assert_fits_on_its_own(workspace, "train.py", option)


@pytest.mark.thorough
def test_vary_finds_the_largest_and_tries_the_next(workspace):
    workspace.write("train.py", OWN_LOOP.replace("args.rows", "1024 * args.rows"))
    run = fit(workspace, "--vary", "N=8..500", "train.py", "--rows={N}")
    largest = run.report["largest"]["N"]
    assert run.report["options"][0]["arguments"] == [f"--rows={largest}"]
    assert f"N={largest + 1}: out of memory" in run.stdout
    assert run.report["runs"] <= 12
    assert_fits_on_its_own(workspace, "train.py", run.report["options"][0])


@pytest.mark.thorough
def test_when_nothing_fits_it_shows_the_floor_and_changes_nothing(workspace):
    source = workspace.write("train.py", OWN_LOOP).read_text()
    run = fit(workspace, "--apply", "train.py", "--rows", "2", "--width", "100000")
    assert (run.status, run.report["options"], run.report["applied"]) == (3, [], False)
    assert all(words in " ".join(run.stdout.split()) for words in ("parameters", "smallest card", "Sharded with FSDP"))
    assert (workspace.folder / "train.py").read_text() == source


@pytest.mark.thorough
def test_ctrl_c_shows_what_was_found_and_applies_nothing(workspace):
    source = workspace.write("train.py", OWN_LOOP).read_text()
    with workspace.start(CAULK, "fit", "--simulate", CARD, "--apply", "--json", "fit.json", "train.py") as process:
        assert any("needs" in line for line in process.stderr)
        process.send_signal(signal.SIGINT)
        run = finish(process)
    assert run.status == -signal.SIGINT and "so far" in run.stdout
    assert json.loads((workspace.folder / "fit.json").read_text())["interrupted"]
    assert (workspace.folder / "train.py").read_text() == source


TRL_ARGUMENTS = "--per_device_train_batch_size 32 --max_steps 3 --gradient_checkpointing false --report_to none"
# Each program with its arguments, and what one of its options has to say.
JOBS = {
    "lightning_yaml": ("", "batch_size: "),
    "vision_constants": ("", "slices"),
    "trainer_evaluation": ("", "per_device_eval_batch_size="),
    "accelerate_long_tail": ("", "--grad-accum"),
    "trl_long_context": (TRL_ARGUMENTS, "--gradient_checkpointing"),
    "diffusion": ("", "unet.enable_gradient_checkpointing()"),
    "generation": ("", "batches of 48"),
    "decoding": ("", "service.pipe.vae.enable_slicing()"),
    "separate_parts": ("", "checkpoint the blocks of body.layers"),
    "long_logits": ("", "the loss in chunks"),
}
ARE_LONG = ("trainer_evaluation", "accelerate_long_tail")


@pytest.mark.parametrize("job", [thorough(job) for job in JOBS])
def test_a_job_under_each_framework_is_made_to_fit(workspace, job):
    shutil.copytree(PROGRAMS / "too_large", workspace.folder, dirs_exist_ok=True)
    arguments, wanted = JOBS[job]
    run = fit(workspace, "--apply", "--options", "2", f"{job}.py", *arguments.split())
    assert not run.report["fits"]
    assert any(wanted in option["change"] for option in run.report["options"])
    best = run.report["options"][0]
    assert bool(best["not_reached"]) == (job in ARE_LONG)
    assert_fits_on_its_own(workspace, f"{job}.py", best, *["--steps", "4"] * (job in ARE_LONG))
