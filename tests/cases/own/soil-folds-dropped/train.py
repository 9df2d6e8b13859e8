"""Cross-validates a soil carbon model and keeps the out-of-fold predictions."""

import torch
import torch.nn.functional as F
from torch import nn

FOLDS, PLOTS, BANDS = 8, 960, 200


def fit(spectra, carbon):
    model = nn.Sequential(nn.Linear(BANDS, 600), nn.Tanh(), nn.Linear(600, 1), nn.Flatten(0))
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, T_max=5)
    for _ in range(5):
        for rows in torch.randperm(len(spectra)).split(60):
            optimizer.zero_grad()
            F.mse_loss(model(spectra[rows]), carbon[rows]).backward()
            optimizer.step()
        schedule.step()
    return model.eval()


def main():
    torch.manual_seed(205)
    spectra = torch.randn(PLOTS, BANDS)
    carbon = spectra[:, 40:60].mean(1) + 0.05 * torch.randn(PLOTS)
    out_of_fold = torch.zeros(PLOTS)
    for fold in range(FOLDS):
        held = torch.arange(PLOTS) % FOLDS == fold
        model = fit(spectra[~held], carbon[~held])
        with torch.no_grad():
            out_of_fold[held] = model(spectra[held])
    print(f"explained variance {1 - F.mse_loss(out_of_fold, carbon) / carbon.var():.4f}")


if __name__ == "__main__":
    main()
