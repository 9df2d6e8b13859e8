"""Trains a generator of points on a ring against a critic with a gradient penalty."""

import torch
import torch.nn.functional as F
from torch import nn

BATCH = 192


def network(inputs, outputs):
    return nn.Sequential(nn.Linear(inputs, 64), nn.Softplus(), nn.Linear(64, 64), nn.Softplus(), nn.Linear(64, outputs))


def slope_penalty(critic, real, fake):
    between = torch.lerp(real, fake, torch.rand(BATCH, 1)).requires_grad_()
    (slope,) = torch.autograd.grad(critic(between).sum(), between, create_graph=True)
    return (slope.norm(dim=1) - 1).square().mean()


torch.manual_seed(207)
generator, critic = network(4, 2), network(2, 1)
generator_optimizer = torch.optim.Adam(generator.parameters(), lr=1e-3, betas=(0.5, 0.9))
critic_optimizer = torch.optim.Adam(critic.parameters(), lr=2e-3, betas=(0.5, 0.9))

for step in range(400):
    real = 2 * F.normalize(torch.randn(BATCH, 2))
    with torch.no_grad():
        fake = generator(torch.randn(BATCH, 4))
    critic_loss = critic(fake).mean() - critic(real).mean() + 5 * slope_penalty(critic, real, fake)
    critic_optimizer.zero_grad()
    critic_loss.backward()
    critic_optimizer.step()
    if step % 3 == 2:
        generator_optimizer.zero_grad()
        (-critic(generator(torch.randn(BATCH, 4))).mean()).backward()
        generator_optimizer.step()

print(f"mean radius {fake.norm(dim=1).mean():.3f}")
