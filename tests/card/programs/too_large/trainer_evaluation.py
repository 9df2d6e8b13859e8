"""A long job under the Trainer, whose training fits and whose evaluation, at step 500, does not."""

import torch
from transformers import AutoModelForCausalLM, LlamaConfig, Trainer, TrainingArguments

config = LlamaConfig(
    vocab_size=64000,
    hidden_size=256,
    intermediate_size=512,
    num_hidden_layers=2,
    num_attention_heads=4,
    use_cache=False,
)
with torch.device("cuda"):
    model = AutoModelForCausalLM.from_config(config)
texts = [{"input_ids": row, "labels": row} for row in torch.randint(64000, (64, 512))]
settings = TrainingArguments(
    "out",
    per_device_train_batch_size=4,
    per_device_eval_batch_size=32,
    max_steps=100_000,
    eval_strategy="steps",
    eval_steps=500,
    save_strategy="no",
    disable_tqdm=True,
)
Trainer(model, settings, train_dataset=texts, eval_dataset=texts).train()
