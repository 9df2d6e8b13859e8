"""Builds a model of Llama 3 8B's shape on the host in float32, as many scripts do, and then moves it."""

import torch
from transformers import LlamaConfig, LlamaForCausalLM

model = LlamaForCausalLM(LlamaConfig(vocab_size=128256, intermediate_size=14336, num_key_value_heads=8))
model.to(torch.bfloat16).cuda().generate(torch.randint(128256, (1, 512), device="cuda"), max_new_tokens=8)
