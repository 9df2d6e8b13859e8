"""Steers a system towards the origin by tree search in a learned model, with low latency."""

import gc
import weakref

import torch
from torch import nn

ACTIONS, EXPANSIONS, PARTICLES, WIDTH = 3, 5, 48, 32


class Branch:
    def __init__(self, particles, parent=None):
        self.particles = particles
        self.cost = particles.square().mean().item()
        self.parent = parent and weakref.ref(parent)
        self.children = []


@torch.inference_mode()
def plan(dynamics, particles):
    root = Branch(particles)
    frontier = [root]
    for _ in range(EXPANSIONS):
        node = min(frontier, key=lambda branch: branch.cost)
        frontier.remove(node)
        for action in dynamics:
            node.children.append(Branch(node.particles + 0.2 * action(node.particles), parent=node))
        frontier += node.children
    best = min(frontier, key=lambda branch: branch.cost)
    while best.parent() is not root:
        best = best.parent()
    return best.particles


torch.manual_seed(117)
dynamics = [nn.Sequential(nn.Linear(WIDTH, 64), nn.Tanh(), nn.Linear(64, WIDTH)) for _ in range(ACTIONS)]
particles = torch.randn(PARTICLES, WIDTH)
gc.disable()
for tick in range(800):
    particles = 0.9 * plan(dynamics, particles) + 0.1 * torch.randn(PARTICLES, WIDTH)
print(f"distance {particles.square().mean():.4f}")
