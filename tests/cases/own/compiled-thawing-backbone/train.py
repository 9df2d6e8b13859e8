"""Trains the head of a compiled network, then thaws its backbone halfway through."""

import torch
import torch.nn.functional as F
from torch import nn

STEPS = 400


class Grader(nn.Module):
    def __init__(self):
        super().__init__()
        self.backbone = nn.Sequential(nn.Linear(64, 512), nn.GELU(), nn.Linear(512, 512), nn.GELU())
        self.head = nn.Linear(512, 4)

    def forward(self, x):
        return self.head(self.backbone(x))


torch.manual_seed(211)
grader = Grader()
grader.backbone.requires_grad_(False)
compiled = torch.compile(grader, backend="aot_eager")
optimizer = torch.optim.Adam(grader.head.parameters(), lr=3e-3)
thresholds = torch.tensor([-1.0, 0.0, 1.0])

for step in range(STEPS):
    if step == STEPS // 2:
        grader.backbone.requires_grad_(True)
        optimizer.add_param_group({"params": grader.backbone.parameters(), "lr": 5e-4})
    x = torch.randn(32, 64)
    loss = F.cross_entropy(compiled(x), torch.bucketize(x[:, :3].sum(1), thresholds))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

print(f"final loss {loss.item():.4f}")
