"""Learns embeddings against a ring of recent keys from a slowly moving encoder."""

import copy

import torch
import torch.nn.functional as F
from torch import nn


class Ring:
    def __init__(self, size):
        self.slots = [None] * size
        self.written = 0

    def put(self, item):
        self.slots[self.written % len(self.slots)] = item
        self.written += 1

    def sample(self, count):
        picks = torch.randint(min(self.written, len(self.slots)), (count,))
        return torch.cat([self.slots[pick] for pick in picks.tolist()])


torch.manual_seed(201)
online = nn.Sequential(nn.Linear(32, 64), nn.ReLU(), nn.Linear(64, 192))
slow = copy.deepcopy(online).requires_grad_(False)
optimizer = torch.optim.SGD(online.parameters(), lr=0.05, momentum=0.9)
ring = Ring(280)
ring.put(F.normalize(torch.randn(64, 192)))

for step in range(700):
    x = torch.randn(64, 32)
    queries = F.normalize(online(x + 0.3 * torch.randn_like(x)))
    keys = F.normalize(slow(x))
    loss = F.cross_entropy(8 * queries @ torch.cat([keys, ring.sample(2)]).T, torch.arange(64))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    ring.put(keys)
    with torch.no_grad():
        for behind, ahead in zip(slow.parameters(), online.parameters()):
            behind.lerp_(ahead, 0.02)

print(f"contrastive loss {loss.item():.4f}")
