"""Predicts molecular energies from distance features that are computed once per molecule."""

import random

import torch
import torch.nn.functional as F
from torch import nn

MOLECULES, ATOMS, SHELLS = 150, 40, 16
features_of = {}


def features(molecule):
    if molecule not in features_of:
        atoms = torch.randn(ATOMS, 3, generator=torch.Generator().manual_seed(molecule))
        distances = torch.cdist(atoms, atoms)
        shells = torch.exp(-4 * (distances[..., None] - torch.linspace(0, 5, SHELLS)) ** 2)
        features_of[molecule] = shells, torch.exp(-distances).mean()
    return features_of[molecule]


def main():
    random.seed(202)
    torch.manual_seed(202)
    pair_energy = nn.Sequential(nn.Linear(SHELLS, 12), nn.SiLU(), nn.Linear(12, 1))
    optimizer = torch.optim.Adam(pair_energy.parameters(), lr=2e-3)
    for step in range(900):
        shells, energies = zip(*[features(molecule) for molecule in random.sample(range(MOLECULES), 3)])
        loss = F.l1_loss(pair_energy(torch.stack(shells)).mean((1, 2, 3)), torch.stack(energies))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    print(f"error {loss.item():.5f} with {len(features_of)} molecules")


if __name__ == "__main__":
    main()
