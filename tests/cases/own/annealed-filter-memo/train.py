"""Calibrates a tone curve on large images while the curve's smoothing width is annealed."""

import functools

import numpy as np
import torch

STEPS, SIDE, TAPS = 100, 2560, 96


@functools.lru_cache(maxsize=None)
def smoothing_taps(width):
    offsets = np.linspace(-1, 1, TAPS)
    taps = np.exp(-0.5 * (offsets / width) ** 2)
    return taps / taps.sum()


def row_levels(image, exposure):
    exposed = image * exposure
    clipped = exposed.clamp(max=1.0)
    contrast = clipped * clipped
    return (contrast + clipped).mean(1)


torch.manual_seed(113)
image = torch.rand(SIDE, SIDE)
curve = torch.zeros(TAPS, requires_grad=True)
optimizer = torch.optim.Adam([curve], lr=0.05)

for step in range(STEPS):
    levels = row_levels(image, 0.9 + 0.2 * torch.rand(()).item())
    taps = torch.tensor(smoothing_taps(0.6 * 0.99**step), dtype=torch.float32)
    loss = ((curve * taps).sum() * levels - 1).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

print(f"loss {loss.item():.4f}, gain {(curve * taps).sum().item():.4f}")
