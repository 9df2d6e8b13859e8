"""TRL's SFTTrainer, with its arguments from TRL's own parser."""

import torch
from datasets import Dataset
from tokenizers import Tokenizer, models
from transformers import AutoModelForCausalLM, LlamaConfig, PreTrainedTokenizerFast
from trl import SFTConfig, SFTTrainer, TrlParser

[settings] = TrlParser(SFTConfig).parse_args_and_config()
config = LlamaConfig(vocab_size=1000, hidden_size=1024, intermediate_size=4096, num_hidden_layers=8, use_cache=False)
with torch.device("cuda"):
    model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
words = Tokenizer(models.WordLevel({"end": 0}, "end"))
tokenizer = PreTrainedTokenizerFast(tokenizer_object=words, eos_token="end", pad_token="end")
data = Dataset.from_dict({"input_ids": torch.randint(1, 1000, (96, 1024)).tolist()})
SFTTrainer(model, settings, train_dataset=data, processing_class=tokenizer).train()
