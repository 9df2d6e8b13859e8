"""LoRA on a model of Llama 3 8B's shape. Does it fit on a 24 GB card? No GPU and no download is needed to ask:

pip install torch transformers accelerate peft
caulk run --simulate rtx-4090 finetune_lora.py
caulk run --simulate rtx-4090 finetune_lora.py --checkpointing
"""

import argparse

import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, LlamaConfig, Trainer, TrainingArguments

parser = argparse.ArgumentParser()
parser.add_argument("--batch-size", type=int, default=2)
parser.add_argument("--checkpointing", action="store_true")
options = parser.parse_args()

llama = LlamaConfig(vocab_size=128256, intermediate_size=14336, num_key_value_heads=8, use_cache=False)
with torch.device("cuda"):
    model = AutoModelForCausalLM.from_config(llama, dtype=torch.bfloat16)
model = get_peft_model(model, LoraConfig(r=16, task_type="CAUSAL_LM"))
if options.checkpointing:
    model.gradient_checkpointing_enable()

texts = [{"input_ids": tokens, "labels": tokens} for tokens in torch.randint(llama.vocab_size, (2000, 1024))]
settings = TrainingArguments("out", per_device_train_batch_size=options.batch_size, bf16=True, disable_tqdm=True)
Trainer(model, settings, train_dataset=texts).train()
model.save_pretrained("out/adapter")
