"""A recurrent network learns to continue a sine wave, and leaks. Try `caulk run examples/running_loss.py`."""

import torch
from torch import nn

STEPS = 200

torch.manual_seed(0)
rnn = nn.GRU(1, 16)
head = nn.Linear(16, 1)
optimizer = torch.optim.Adam([*rnn.parameters(), *head.parameters()], lr=0.01)
times = torch.linspace(0, 6, 31).view(-1, 1, 1)

total = 0.0
for _ in range(STEPS):
    waves = torch.sin(times + 6 * torch.rand(1, 8, 1))
    states, _last = rnn(waves[:-1])
    loss = (head(states) - waves[1:]).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    total += loss

print(f"mean loss {total / STEPS:.4f}")
