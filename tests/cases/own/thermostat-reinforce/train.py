"""Learns to heat a block of rooms with REINFORCE, one update for each episode."""

import random

import torch
from torch import nn
from torch.distributions import Bernoulli

ROOMS = 64


def play(policy, minutes):
    warmth = torch.randn(ROOMS, 1)
    log_chances, rewards = [], []
    for _ in range(minutes):
        choice = Bernoulli(logits=policy(warmth))
        heating = choice.sample()
        warmth = 0.9 * warmth + 0.5 * heating - 0.25 + 0.05 * torch.randn(ROOMS, 1)
        log_chances.append(choice.log_prob(heating))
        rewards.append(-warmth.abs())
    return torch.stack(log_chances), torch.stack(rewards)


random.seed(208)
torch.manual_seed(208)
policy = nn.Sequential(nn.Linear(1, 128), nn.Tanh(), nn.Linear(128, 1))
optimizer = torch.optim.Adam(policy.parameters(), lr=1e-2)
comfort = []

for episode in range(90):
    log_chances, rewards = play(policy, minutes=random.randint(20, 70))
    returns = rewards.flip(0).cumsum(0).flip(0)
    loss = -(log_chances * (returns - returns.mean(1, keepdim=True))).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    comfort.append(rewards.mean().item())

print(f"reward in the last episodes {sum(comfort[-10:]) / 10:.4f}")
