"""Frameworks that gather every batch's output, and have a setting against it."""

import pytest

pytestmark = pytest.mark.thorough

PREDICTION = """
    import lightning, torch

    class Net(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(8, 20_000)

        def forward(self, batch):
            return self.layer(batch)

    trainer = lightning.Trainer(accelerator="cpu", logger=False, enable_progress_bar=False)
    trainer.predict(Net(), torch.utils.data.DataLoader(torch.ones(800, 8), batch_size=4))
"""

METRICS = """
    import torch
    from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

    tokens = torch.ones(32, dtype=int)
    rows = [{"input_ids": tokens, "labels": tokens}] * 256
    arguments = TrainingArguments(
        "out", max_steps=24, eval_strategy="steps", eval_steps=12, save_strategy="no", report_to=[], use_cpu=True
    )
    model = GPT2LMHeadModel(GPT2Config(vocab_size=4000, n_embd=32, n_layer=1, n_head=2))
    Trainer(model, arguments, train_dataset=rows, eval_dataset=rows, compute_metrics=lambda _: {}).train()
"""


def test_predictions_that_nothing_takes(workspace):
    [leak] = workspace.diagnose(PREDICTION).faults
    assert "return_predictions=False" in leak["fix"]
    assert "batch_size=4), return_predictions=False)" in workspace.fix(PREDICTION).stdout


def test_logits_for_metrics_get_advice_for_the_evaluation(workspace):
    workspace.diagnose(METRICS)
    advice = workspace.caulk("report", "--peak").stdout.partition("What would lower it")[2]
    assert "preprocess_logits_for_metrics" in advice.splitlines()[1]
    assert "batch_size" not in advice, "the batch is a small part of what is gathered"
