"""Predicts land cover from cached map tiles and offers previews to an optional viewer."""

import queue
import random

import torch
import torch.nn.functional as F
from torch import nn

TILES = 48


class Atlas:
    def __init__(self):
        self.rendered = {}

    def crop(self, tile):
        if tile not in self.rendered:
            relief = torch.randn(1, 3, 24, 24, generator=torch.Generator().manual_seed(tile))
            self.rendered[tile] = F.interpolate(relief, size=256, mode="bilinear")
        top, left = random.randrange(192), random.randrange(192)
        return self.rendered[tile][:, :, top : top + 64, left : left + 64]


class Viewer:
    def __init__(self):
        self.inbox = queue.SimpleQueue()
        self.connected = False

    def offer(self, step, logits):
        self.inbox.put((step, (255 * logits.detach().sigmoid()).numpy().astype("uint8")))


random.seed(114)
torch.manual_seed(114)
atlas, viewer = Atlas(), Viewer()
net = nn.Sequential(nn.Conv2d(3, 6, 1), nn.ReLU(), nn.Conv2d(6, 3, 1))
optimizer = torch.optim.Adam(net.parameters(), lr=1e-2)

for step in range(600):
    patches = torch.cat([atlas.crop(random.randrange(TILES)) for _ in range(2)])
    logits = net(patches)
    loss = F.binary_cross_entropy_with_logits(logits, (patches > 0.2).float())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    viewer.offer(step, logits)

print(f"loss {loss.item():.4f}")
