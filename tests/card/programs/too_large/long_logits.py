"""One long sequence and a large vocabulary, with checkpointing on already: the loss makes the peak."""

import torch
from transformers import AutoModelForCausalLM, LlamaConfig

config = LlamaConfig(vocab_size=128000, hidden_size=512, intermediate_size=1024, num_hidden_layers=2, use_cache=False)
with torch.device("cuda"):
    model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
model.gradient_checkpointing_enable()
optimizer = torch.optim.AdamW(model.parameters(), fused=True)
for _ in range(3):
    batch = {"input_ids": torch.randint(128000, (1, 6144)).cuda()}
    loss = model(**batch, labels=batch["input_ids"]).loss
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
