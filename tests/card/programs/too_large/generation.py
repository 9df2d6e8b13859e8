"""Generation for a list of prompts, a slice at a time."""

import torch
from transformers import AutoModelForCausalLM, LlamaConfig

config = LlamaConfig(vocab_size=1000, hidden_size=2048, intermediate_size=4096, num_hidden_layers=8)
with torch.device("cuda"):
    model = AutoModelForCausalLM.from_config(config, dtype=torch.float16).eval()
prompts = torch.randint(1000, (192, 1024))
for first in range(0, len(prompts), 96):
    model.generate(prompts[first : first + 96].cuda(), max_new_tokens=3, do_sample=False)
