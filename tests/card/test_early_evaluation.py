"""A simulation that stops by itself tries the Trainer's evaluation, which would come only much later."""

import re

import pytest

from simulated import needs_cuda_build, simulate

pytestmark = needs_cuda_build

CARD = "cc=8.6,mib=4096,sms=82"

PROGRAM = """\
import sys
import torch
from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainingArguments

config = LlamaConfig(vocab_size=50_000, hidden_size=64, intermediate_size=64, num_hidden_layers=1)
with torch.device("cuda"):
    model = LlamaForCausalLM(config)

def rows(count):
    return [{"input_ids": row, "labels": row} for row in torch.randint(50_000, (count, 1024))]

def metrics(_):
    raise SystemExit("no metric is to be computed")

settings = TrainingArguments(
    "out", per_device_train_batch_size=1, per_device_eval_batch_size=int(sys.argv[1]), max_steps=100_000,
    eval_strategy="steps", eval_steps=50_000, save_strategy="no", report_to="none", disable_tqdm=True,
)
Trainer(
    model=model, args=settings, train_dataset=rows(64), eval_dataset=rows(int(sys.argv[2])), compute_metrics=metrics
).train()
"""


def assumptions(run):
    return " ".join(remark["what"] for remark in run.simulated["assumed"])


def test_an_evaluation_that_does_not_fit_is_found(workspace):
    workspace.write("train.py", PROGRAM)
    run = simulate(workspace, CARD, "train.py", "16", "16")
    assert (run.report["ended"], run.simulated["answer"]) == ("out-of-memory", "does not fit")
    assert "in an evaluation after step 3" in run.prose and "evaluation was tried early" in assumptions(run)
    assert "per_device_eval_batch_size" in run.report["peak"]["remedies"][0]["what"]
    assert not run.report["peak"]["batch"]["varies"]


@pytest.mark.thorough
def test_training_goes_on_after_one_that_fits(workspace):
    workspace.write("train.py", PROGRAM)
    run = simulate(workspace, CARD, "train.py", "4", "4")
    assert (run.report["ended"], run.report["verdict"], run.simulated["answer"]) == ("stopped", "steady", "fits")
    assert "evaluation was tried early" in assumptions(run)
    assert (run.faults, run.simulated["not_reached"]) == ([], [])
    assert (run.report["activity"], run.report["peak"]["step"]) == ("evaluation", 3)
    assert re.search(r"tensors peaked at [\d.]+ .B in an evaluation after step 3,", run.prose)
    workspace.caulk("report", "--html", "page.html")
    assert "in an evaluation after step 3, of" in (workspace.folder / "page.html").read_text()


@pytest.mark.thorough
def test_logits_that_are_gathered_over_its_batches_are_found(workspace):
    workspace.write("train.py", PROGRAM)
    run = simulate(workspace, CARD, "train.py", "1", "64")
    assert run.simulated["answer"] == "does not fit"
    assert any("preprocess_logits_for_metrics" in remedy["what"] for remedy in run.report["peak"]["remedies"])


@pytest.mark.thorough
def test_a_run_of_given_length_takes_its_own_course(workspace):
    workspace.write("train.py", PROGRAM)
    run = simulate(workspace, CARD, "--steps", "5", "train.py", "16", "16")
    assert run.report["ended"] == "stopped" and "tried early" not in assumptions(run)
