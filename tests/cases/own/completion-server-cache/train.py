"""Answers completion requests with a small decoder and a key/value cache for each request."""

import random

import torch
from transformers import DynamicCache, LlamaConfig, LlamaForCausalLM


@torch.inference_mode()
def complete(model, prompt, new_tokens):
    cache = DynamicCache(config=model.config)
    reply, tokens = [], prompt
    for _ in range(new_tokens):
        logits = model(input_ids=tokens, past_key_values=cache, use_cache=True).logits
        tokens = logits[:, -1:].argmax(-1)
        reply.append(tokens[0].item())
    return reply


def main():
    random.seed(209)
    torch.manual_seed(209)
    config = LlamaConfig(
        vocab_size=300, hidden_size=96, intermediate_size=128, num_hidden_layers=2, num_attention_heads=4
    )
    model = LlamaForCausalLM(config).eval()
    produced = checksum = 0
    for request in range(45):
        prompt = torch.randint(300, (3, random.randint(20, 120)))
        reply = complete(model, prompt, new_tokens=random.randint(6, 24))
        produced += len(reply)
        checksum = (31 * checksum + sum(reply)) % 100_003
    print(f"{produced} tokens, checksum {checksum}")


if __name__ == "__main__":
    main()
