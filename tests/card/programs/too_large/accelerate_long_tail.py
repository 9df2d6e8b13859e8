"""A long loop under accelerate, in which one late sample is far longer than the rest."""

import argparse

import torch
from accelerate import Accelerator
from torch import nn
from torch.utils.data import DataLoader


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--bs", type=int, default=32)
    parser.add_argument("--grad-accum", type=int, default=1)
    args = parser.parse_args()
    accelerator = Accelerator(gradient_accumulation_steps=args.grad_accum)
    blocks = [nn.Sequential(nn.Linear(1024, 4096), nn.GELU(), nn.Linear(4096, 1024)) for _ in range(8)]
    model = nn.Sequential(nn.Embedding(100, 1024), nn.Sequential(*blocks))
    texts = [torch.ones(2048 if number == 99_000 else 128, dtype=torch.long) for number in range(100_000)]
    loader = DataLoader(texts, args.bs, collate_fn=lambda rows: nn.utils.rnn.pad_sequence(rows, batch_first=True))
    model, optimizer, loader = accelerator.prepare(model, torch.optim.AdamW(model.parameters()), loader)
    for _ in range(50):
        for tokens in loader:
            with accelerator.accumulate(model):
                accelerator.backward(model(tokens).square().mean())
                optimizer.step()
                optimizer.zero_grad()


main()
