"""Trains a classifier and counts its silent units with temporary hooks at every step."""

from contextlib import contextmanager

import torch
import torch.nn.functional as F
from torch import nn


@contextmanager
def tapped(model):
    outputs, handles = [], []

    def tap(module, inputs, output):
        outputs.append(output)
        handles.append(output.register_hook(lambda grad: grad.clamp(-0.01, 0.01)))

    handles += [layer.register_forward_hook(tap) for layer in model if isinstance(layer, nn.ReLU)]
    try:
        yield outputs
    finally:
        for handle in handles:
            handle.remove()


torch.manual_seed(210)
model = nn.Sequential(nn.Linear(30, 160), nn.ReLU(), nn.Linear(160, 160), nn.ReLU(), nn.Linear(160, 6))
optimizer = torch.optim.Adam(model.parameters(), lr=8e-3)

for step in range(600):
    x = torch.randn(128, 30)
    with tapped(model) as activations:
        loss = F.cross_entropy(model(x), x[:, :6].argmax(1)) + 0.05 * sum(a.mean() for a in activations)
        optimizer.zero_grad()
        loss.backward()
        silent = sum(int((a.detach().amax(0) == 0).sum()) for a in activations)
        activations.clear()
    optimizer.step()

print(f"loss {loss.item():.4f}, silent units {silent}")
