"""Finds defects on steel strips and scores every epoch with torchmetrics and a residual quantile."""

import torch
import torch.nn.functional as F
from torch import nn
from torchmetrics.classification import BinaryAveragePrecision


def strips(count):
    defects = F.max_pool1d((torch.rand(count, 1, 512) > 0.99).float(), 5, stride=1, padding=2)
    return defects + 0.7 * torch.randn_like(defects), defects


def run_epoch(model, optimizer, precision):
    misses = []
    for _ in range(70):
        signal, defects = strips(8)
        logits = model(signal)
        optimizer.zero_grad()
        F.binary_cross_entropy_with_logits(logits, defects).backward()
        optimizer.step()
        chances = logits.detach().sigmoid()
        precision.update(chances, defects.long())
        misses.append((chances - defects).abs())
    score = precision.compute().item()
    precision.reset()
    return score, torch.cat(misses).quantile(0.99).item()


torch.manual_seed(204)
model = nn.Sequential(nn.Conv1d(1, 4, 7, padding=3), nn.ReLU(), nn.Conv1d(4, 1, 3, padding=1))
optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)
precision = BinaryAveragePrecision()
for epoch in range(7):
    score, miss = run_epoch(model, optimizer, precision)
    print(f"epoch {epoch}: average precision {score:.4f}, worst percentile {miss:.4f}")
