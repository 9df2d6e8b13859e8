"""Trains a checkpointed residual network under autocast and reports its hardest batch."""

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint


class Visit:
    __slots__ = ("step", "difficulty", "previous")

    def __init__(self, step, difficulty, previous):
        self.step = step
        self.difficulty = difficulty
        self.previous = previous


class Tower(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList(nn.Sequential(nn.Linear(32, 32), nn.GELU(), nn.Linear(32, 32)) for _ in range(3))
        self.head = nn.Linear(32, 5)

    def forward(self, x):
        for block in self.blocks:
            x = x + checkpoint(block, x, use_reentrant=False)
        return self.head(x), x


torch.manual_seed(103)
tower, rule = Tower(), torch.randn(32, 5)
optimizer = torch.optim.AdamW(tower.parameters(), lr=3e-3)
trail = None

for step in range(220):
    x = torch.randn(128, 32)
    with torch.autocast("cpu", dtype=torch.bfloat16):
        logits, features = tower(x)
        loss = F.cross_entropy(logits, (x @ rule).argmax(1))
    trail = Visit(step, features.square().mean(), trail)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()

hardest = trail
while trail is not None:
    if trail.difficulty > hardest.difficulty:
        hardest = trail
    trail = trail.previous
print(f"hardest batch {hardest.step}, final loss {loss.item():.3f}")
