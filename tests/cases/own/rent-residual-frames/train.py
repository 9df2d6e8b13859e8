"""Fits rents and prints the district with the largest error after each epoch."""

import pandas as pd
import torch
import torch.nn.functional as F
from torch import nn

COLUMNS = [f"feature_{i}" for i in range(12)]


class ErrorReport:
    def __init__(self):
        self.table = None

    def worst_district(self, epoch, homes, residuals):
        frame = pd.DataFrame(homes.double().numpy(), columns=COLUMNS)
        frame = frame.assign(epoch=epoch, district=frame.index % 9, error=residuals.abs().numpy())
        self.table = pd.concat([self.table, frame], ignore_index=True)
        latest = self.table[self.table["epoch"] == epoch]
        return latest.groupby("district")["error"].mean().idxmax()


def main():
    torch.manual_seed(110)
    homes = torch.randn(6000, len(COLUMNS))
    rents = homes[:, :4].sum(1) + homes[:, 4].abs() + 0.1 * torch.randn(len(homes))
    model = nn.Sequential(nn.Linear(len(COLUMNS), 64), nn.ReLU(), nn.Linear(64, 1), nn.Flatten(0))
    optimizer = torch.optim.Adam(model.parameters(), lr=2e-3)
    report = ErrorReport()

    for epoch in range(40):
        for rows in torch.randperm(len(homes)).split(150):
            optimizer.zero_grad()
            F.huber_loss(model(homes[rows]), rents[rows]).backward()
            optimizer.step()
        with torch.no_grad():
            residuals = model(homes) - rents
        district = report.worst_district(epoch, homes, residuals)
        print(f"epoch {epoch}: error {residuals.abs().mean():.4f}, worst district {district}")


if __name__ == "__main__":
    main()
