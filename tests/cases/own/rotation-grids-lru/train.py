"""Trains a shape classifier on randomly turned images, reusing recent sampling grids."""

import math
import random
from functools import lru_cache

import torch
import torch.nn.functional as F
from torch import nn

SIDE = 96


@lru_cache(maxsize=160)
def rotation_grid(tenths_of_degree):
    angle = math.radians(tenths_of_degree / 10)
    matrix = torch.tensor([[[math.cos(angle), -math.sin(angle), 0], [math.sin(angle), math.cos(angle), 0]]])
    return F.affine_grid(matrix, (1, 1, SIDE, SIDE), align_corners=False)


random.seed(203)
torch.manual_seed(203)
shapes = F.interpolate(torch.randn(5, 1, 4, 4), size=SIDE)
model = nn.Sequential(nn.AvgPool2d(8), nn.Flatten(), nn.Linear(144, 64), nn.ReLU(), nn.Linear(64, 5))
optimizer = torch.optim.Adam(model.parameters(), lr=2e-3)

for step in range(800):
    grid = rotation_grid(random.randrange(3600)).expand(5, -1, -1, -1)
    loss = F.cross_entropy(model(F.grid_sample(shapes, grid, align_corners=False)), torch.arange(5))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

print(f"loss {loss.item():.4f}, cache hits {rotation_grid.cache_info().hits}")
