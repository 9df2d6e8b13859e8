"""Trains an encoder and a decoder with separate optimizers and compares their gradient sizes."""

import torch
import torch.nn.functional as F
from torch import nn


class Board:
    series = {}

    @classmethod
    def add(cls, name, value):
        cls.series.setdefault(name, []).append(value)

    @classmethod
    def mean(cls, name):
        return torch.stack(cls.series[name]).mean().item()


def assign_gradients(loss, parts):
    weights = [weight for part in parts for weight in part.parameters()]
    gradients = torch.autograd.grad(loss, weights, create_graph=True)
    for weight, gradient in zip(weights, gradients):
        weight.grad = gradient.detach()
    return gradients[0].abs().mean() / gradients[-2].abs().mean()


torch.manual_seed(105)
encoder = nn.Sequential(nn.Linear(80, 96), nn.Tanh(), nn.Linear(96, 8))
decoder = nn.Sequential(nn.Linear(8, 96), nn.Tanh(), nn.Linear(96, 80))
encoder_optimizer = torch.optim.RMSprop(encoder.parameters(), lr=1e-3)
decoder_optimizer = torch.optim.Adam(decoder.parameters(), lr=3e-3)
mixing = torch.randn(6, 80)

for step in range(600):
    spectra = torch.tanh(torch.randn(48, 6) @ mixing)
    loss = F.l1_loss(decoder(encoder(spectra)), spectra)
    Board.add("balance", assign_gradients(loss, [encoder, decoder]))
    encoder_optimizer.step()
    decoder_optimizer.step()

print(f"loss {loss.item():.4f}, balance {Board.mean('balance'):.4f}")
