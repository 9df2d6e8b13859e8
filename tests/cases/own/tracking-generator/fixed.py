"""Runs a recurrent tracker over an endless radar feed and counts its alarms."""

import itertools

import torch
from torch import nn

TARGETS, FEATURES, WIDTH = 24, 16, 64


class Tracker(nn.Module):
    def __init__(self):
        super().__init__()
        self.encode = nn.Sequential(nn.Linear(FEATURES, 512), nn.ReLU(), nn.Linear(512, WIDTH))
        self.cell = nn.GRUCell(WIDTH, WIDTH)
        self.threat = nn.Linear(WIDTH, 1)

    def forward(self, echo, belief):
        belief = self.cell(self.encode(echo), belief)
        return self.threat(belief).sigmoid(), belief


def radar_feed():
    position = torch.zeros(TARGETS, FEATURES)
    while True:
        position = 0.95 * position + torch.randn(TARGETS, FEATURES)
        sweeps = position + torch.randn(160, TARGETS, FEATURES)
        yield sweeps.median(0).values


@torch.no_grad()
def track(tracker, feed):
    belief = torch.zeros(TARGETS, WIDTH)
    for echo in feed:
        threat, belief = tracker(echo, belief)
        yield threat.flatten().tolist()


def main():
    torch.manual_seed(104)
    readings = track(Tracker().eval(), radar_feed())
    alarms = 0
    for levels in itertools.islice(readings, 600):
        alarms += sum(level > 0.52 for level in levels)
    print(f"alarms {alarms}")


if __name__ == "__main__":
    main()
