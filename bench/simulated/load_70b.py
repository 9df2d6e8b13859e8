"""Loads a model of Llama 3 70B's shape from its configuration alone, over several cards, and generates from it."""

from typing import Any

import torch
from transformers import AutoModelForCausalLM, LlamaConfig

shape: dict[str, Any] = {
    "hidden_size": 8192,
    "intermediate_size": 28672,
    "num_hidden_layers": 80,
    "num_attention_heads": 64,
}
LlamaConfig(vocab_size=128256, num_key_value_heads=8, dtype="bfloat16", **shape).save_pretrained("llama")
model = AutoModelForCausalLM.from_pretrained("llama", device_map="auto")
model.generate(torch.randint(128256, (4, 2048), device="cuda"), max_new_tokens=8)
