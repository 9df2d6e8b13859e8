"""Locates the onset of a tremor in long recordings and compares each onset with earlier ones."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

SAMPLES, BINS = 40_000, 50
rng = np.random.default_rng(108)
torch.manual_seed(108)


def record():
    trace = rng.standard_normal(SAMPLES, dtype=np.float32)
    onset = int(rng.integers(SAMPLES - 2000))
    trace[onset : onset + 2000] *= np.linspace(5, 1, 2000, dtype=np.float32)
    return trace, onset


def novelty(snippet, templates=[]):
    closest = min((float(np.abs(snippet - other).mean()) for other in templates[-8:]), default=0.0)
    templates.append(snippet)
    return closest


picker = nn.Sequential(nn.Conv1d(1, 8, 5, padding=2), nn.ReLU(), nn.Conv1d(8, 1, 5, padding=2), nn.Flatten())
optimizer = torch.optim.SGD(picker.parameters(), lr=0.02, momentum=0.9)
total_novelty = 0.0

for step in range(700):
    trace, onset = record()
    energy = torch.from_numpy(trace).view(1, 1, BINS, -1).std(-1)
    loss = F.cross_entropy(picker(energy), torch.tensor([onset * BINS // SAMPLES]))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    total_novelty += novelty(trace[onset : onset + 32])

print(f"loss {loss.item():.4f}, novelty {total_novelty:.2f}")
