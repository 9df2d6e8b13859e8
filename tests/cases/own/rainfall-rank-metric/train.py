"""Nowcasts rainfall maps and follows the rank correlation of each batch."""

import torch
import torch.nn.functional as F
from torch import nn
from torchmetrics import MeanAbsoluteError, MetricCollection, SpearmanCorrCoef


def weather(count):
    clouds = F.interpolate(torch.randn(count, 2, 5, 5), size=24, mode="bicubic")
    rain = F.softplus(clouds[:, 0] + 0.5 * clouds[:, 1].roll(1, 2))
    return clouds, rain.flatten()


def train_step(model, optimizer, scores):
    clouds, rain = weather(4)
    forecast = model(clouds)
    optimizer.zero_grad()
    F.smooth_l1_loss(forecast, rain).backward()
    optimizer.step()
    return scores(forecast.detach(), rain)


def main():
    torch.manual_seed(123)
    model = nn.Sequential(nn.Conv2d(2, 8, 3, padding=1), nn.ReLU(), nn.Conv2d(8, 1, 1), nn.Flatten(0))
    optimizer = torch.optim.Adam(model.parameters(), lr=5e-3)
    scores = MetricCollection({"rank": SpearmanCorrCoef(), "error": MeanAbsoluteError()})
    for step in range(1, 401):
        latest = train_step(model, optimizer, scores)
        if step % 100 == 0:
            print(f"step {step}: rank correlation {latest['rank']:.4f}, error {latest['error']:.4f}")


if __name__ == "__main__":
    main()
