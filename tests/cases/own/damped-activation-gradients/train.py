"""Classifies textures while damping the gradient of strongly active channels."""

import torch
import torch.nn.functional as F
from torch import nn


class TextureNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(1, 8, 3, padding=1)
        self.body = nn.Conv2d(8, 8, 3, stride=2)
        self.head = nn.Linear(8, 4)

    def forward(self, images):
        maps = self.stem(images)
        if self.training:
            maps.register_hook(lambda grad: grad / (1 + maps.detach().abs()))
        return self.head(F.relu(self.body(F.relu(maps))).mean((2, 3)))


def stripes(count):
    kind = torch.randint(4, (count,))
    phase = 6.28 * torch.rand(count, 1, 1, 1)
    waves = torch.sin(torch.arange(20) * (0.4 + 0.6 * kind.view(-1, 1, 1, 1)) + phase)
    return waves + 0.3 * torch.randn(count, 1, 20, 20), kind


torch.manual_seed(107)
net = TextureNet()
optimizer = torch.optim.Adam(net.parameters(), lr=5e-3)
for step in range(500):
    images, kind = stripes(16)
    loss = F.cross_entropy(net(images), kind)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

print(f"final loss {loss.item():.4f}")
