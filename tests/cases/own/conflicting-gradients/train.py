"""Trains one network on three tasks and removes the conflicts between their gradients."""

import torch
from torch import nn
from torch.nn.utils import parameters_to_vector

TASKS = 3


def reconcile(gradients):
    merged = torch.zeros_like(gradients[0])
    for gradient in gradients:
        for other in gradients:
            gradient = gradient - gradient.dot(other).clamp(max=0) / other.dot(other) * other
        merged += gradient
    return merged


torch.manual_seed(206)
model = nn.Sequential(nn.Linear(24, 128), nn.Tanh(), nn.Linear(128, 128), nn.Tanh(), nn.Linear(128, TASKS))
weights = list(model.parameters())

for step in range(300):
    x = torch.randn(384, 24)
    targets = torch.stack([x[:, 0] + x[:, 1], x[:, 0] - x[:, 2], x[:, 3].sin()], 1)
    losses = (model(x) - targets).square().mean(0)
    gradients = []
    for task in range(TASKS):
        parts = torch.autograd.grad(losses[task], weights, retain_graph=task < TASKS - 1)
        gradients.append(parameters_to_vector(parts))
    with torch.no_grad():
        for weight, change in zip(weights, reconcile(gradients).split([weight.numel() for weight in weights])):
            weight -= 0.03 * change.view_as(weight)

print("task losses", " ".join(f"{loss:.4f}" for loss in losses.tolist()))
