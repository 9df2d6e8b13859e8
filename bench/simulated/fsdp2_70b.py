"""One rank of a full fine-tune of a model of Llama 3 70B's shape."""

from typing import Any

import torch
import torch.distributed as dist
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from transformers import AutoModelForCausalLM, LlamaConfig

dist.init_process_group("nccl")
shape: dict[str, Any] = {
    "hidden_size": 8192,
    "intermediate_size": 28672,
    "num_hidden_layers": 80,
    "num_attention_heads": 64,
}
llama = LlamaConfig(vocab_size=128256, num_key_value_heads=8, use_cache=False, **shape)
with torch.device("meta"):
    model = AutoModelForCausalLM.from_config(llama)  # type: ignore[no-untyped-call]
model.gradient_checkpointing_enable()
policy = MixedPrecisionPolicy(param_dtype=torch.bfloat16, reduce_dtype=torch.float32)
for part in (*model.model.layers, model):
    fully_shard(part, mp_policy=policy)
model.to_empty(device="cuda").train()
optimizer = torch.optim.AdamW(model.parameters(), fused=True)

for _ in range(10_000):
    tokens = torch.randint(llama.vocab_size, (1, 4096), device="cuda")
    model(input_ids=tokens, labels=tokens).loss.backward()
    optimizer.step()
    optimizer.zero_grad()
