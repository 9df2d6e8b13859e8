"""Trains a classifier, and guards the fine-tuning phase against steps that diverge."""

import torch
import torch.nn.functional as F
from torch import nn

STEPS, FINE_TUNE_FROM = 1400, 800


def make_undo(layer):
    saved = layer.weight.detach().numpy().copy()

    def undo():
        layer.weight.data.copy_(torch.from_numpy(saved))

    return undo


def main():
    torch.manual_seed(111)
    centres = torch.randn(10, 128)
    model = nn.Sequential(nn.Linear(128, 160), nn.ReLU(), nn.Linear(160, 10))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.02, momentum=0.8)
    undo_stack = []

    for step in range(STEPS):
        labels = torch.randint(10, (96,))
        loss = F.cross_entropy(model(centres[labels] + 3 * torch.randn(96, 128)), labels)
        if undo_stack and loss.item() > 5:
            undo_stack.pop()()
            continue
        if step >= FINE_TUNE_FROM:
            optimizer.param_groups[0]["lr"] = 0.005
            undo_stack = [make_undo(model[0])]
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    print(f"final loss {loss.item():.4f}")


if __name__ == "__main__":
    main()
