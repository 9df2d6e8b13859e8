"""Fits a noise predictor to points on a spiral and evaluates a moving average of its weights."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(101)


class WeightAverage:
    def __init__(self, model, decay):
        self.decay = decay
        self.shadow = {name: weight.detach().clone() for name, weight in model.named_parameters()}

    def update(self, model):
        for name, weight in model.named_parameters():
            self.shadow[name] = self.decay * self.shadow[name] + (1 - self.decay) * weight


def noisy_spiral(count):
    angle = 9 * torch.rand(count, 1)
    clean = torch.cat([angle.cos(), angle.sin()], 1) * angle / 9
    level, noise = torch.rand(count, 1), torch.randn(count, 2)
    return torch.cat([clean + level * noise, level], 1), noise


layers = [nn.Linear(3, 96)]
for _ in range(4):
    layers += [nn.SiLU(), nn.Linear(96, 96)]
net = nn.Sequential(*layers, nn.SiLU(), nn.Linear(96, 2))
optimizer = torch.optim.Adam(net.parameters(), lr=2e-3)
average = WeightAverage(net, decay=0.97)

for step in range(500):
    points, noise = noisy_spiral(128)
    optimizer.zero_grad()
    F.mse_loss(net(points), noise).backward()
    optimizer.step()
    average.update(net)

points, noise = noisy_spiral(2000)
with torch.no_grad():
    guess = torch.func.functional_call(net, average.shadow, points)
print(f"averaged model error {F.mse_loss(guess, noise):.4f}")
