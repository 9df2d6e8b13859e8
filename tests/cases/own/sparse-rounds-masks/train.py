"""Trains a sparse network with gradient accumulation and redraws its masks after each update."""

import torch
import torch.nn.functional as F
from torch import nn

MICRO_BATCHES = 4


class Sparsifier:
    def __init__(self, layers, density):
        self.layers = layers
        self.density = density
        self.round = 0

    def redraw(self):
        self.round += 1
        for layer in self.layers:
            mask = (torch.rand_like(layer.weight) < self.density).float()
            layer.weight.register_hook(self.masker(mask, self.round))

    def masker(self, mask, drawn_in):
        return lambda grad: grad * mask if drawn_in == self.round else None


torch.manual_seed(115)
model = nn.Sequential(nn.Linear(100, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.03, momentum=0.9)
sparsifier = Sparsifier([model[0], model[2]], density=0.3)

for update in range(350):
    sparsifier.redraw()
    for _ in range(MICRO_BATCHES):
        x = torch.randn(32, 100)
        loss = F.mse_loss(model(x), x[:, :5].mean(1, keepdim=True).abs())
        (loss / MICRO_BATCHES).backward()
    optimizer.step()
    optimizer.zero_grad()

print(f"final loss {loss.item():.4f}")
