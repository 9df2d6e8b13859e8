"""Leaves out one hospital at a time and reports where each fold's learning rate ended."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import nn
from torch.optim.lr_scheduler import ReduceLROnPlateau

SITES = 14


@dataclass
class Outcome:
    error: float
    last_rate: float


def leave_out(site, charts, stays, sites):
    model = nn.Sequential(nn.Linear(300, 400), nn.Softplus(), nn.Linear(400, 1), nn.Flatten(0))
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)
    schedule = ReduceLROnPlateau(optimizer, factor=0.7, patience=3)
    pool = (sites != site).nonzero().flatten()
    for _ in range(40):
        rows = pool[torch.randint(len(pool), (64,))]
        loss = F.mse_loss(model(charts[rows]), stays[rows])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step(loss.item())
    with torch.no_grad():
        error = F.l1_loss(model(charts[sites == site]), stays[sites == site]).item()
    return Outcome(error, schedule.get_last_lr()[0])


torch.manual_seed(116)
charts = torch.randn(1400, 300)
stays, sites = charts[:, :9].mean(1), torch.arange(1400) % SITES
outcomes = {}
for site in range(SITES):
    outcomes[site] = leave_out(site, charts, stays, sites)

lowest_rate = min(outcome.last_rate for outcome in outcomes.values())
print(f"error {sum(outcome.error for outcome in outcomes.values()) / SITES:.4f}, lowest rate {lowest_rate:.6f}")
