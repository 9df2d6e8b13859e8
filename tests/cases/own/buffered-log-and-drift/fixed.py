"""Trains a card-fraud scorer with a buffered debug log and a check for input drift."""

import logging
import logging.handlers

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

log = logging.getLogger("fraud")
log.setLevel(logging.DEBUG)
log.propagate = False
log.addHandler(logging.handlers.MemoryHandler(capacity=20, target=logging.NullHandler()))

rng = np.random.default_rng(112)
torch.manual_seed(112)
scorer = nn.Sequential(nn.Linear(60, 64), nn.ELU(), nn.Linear(64, 1), nn.Flatten(0))
optimizer = torch.optim.Adam(scorer.parameters(), lr=2e-3)
reference = []
largest_drift = 0.0

for step in range(800):
    payments = rng.standard_normal((256, 60))
    log.debug("step %d received %s", step, payments)
    x = torch.tensor(payments, dtype=torch.float32)
    fraud = (x[:, 0] * x[:, 1] > 0.8).float()
    loss = F.binary_cross_entropy_with_logits(scorer(x), fraud)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

    reference = reference[-4:] + [x[:128].clone()]
    drift = (x.mean() - torch.cat(reference[-5:]).mean()).abs().item()
    largest_drift = max(largest_drift, drift)

print(f"loss {loss.item():.4f}, largest drift {largest_drift:.4f}")
