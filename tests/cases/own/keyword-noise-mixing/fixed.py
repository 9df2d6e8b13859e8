"""Trains a keyword spotter on clean clips mixed with synthetic room noise."""

import torch
import torch.nn.functional as F
from torch import nn

CLIP, WORDS, BATCH = 2048, 6, 16


def spoken_batches(count):
    time = torch.arange(CLIP)
    for _ in range(count):
        words = torch.randint(WORDS, (BATCH,))
        pitch = 0.3 + 0.35 * words[:, None] + 0.02 * torch.randn(BATCH, 1)
        yield torch.sin(pitch * time), words


def room_noise(hours):
    for _ in range(hours * 3600):
        hiss = torch.randn(BATCH, CLIP)
        yield hiss + 0.8 * hiss.roll(1, 1)


def main():
    torch.manual_seed(109)
    spotter = nn.Sequential(nn.LayerNorm(65), nn.Linear(65, 48), nn.ReLU(), nn.Linear(48, WORDS))
    optimizer = torch.optim.Adam(spotter.parameters(), lr=1e-3)
    window = torch.hann_window(128)
    correct = 0
    for (clips, words), noise in zip(spoken_batches(600), room_noise(hours=2)):
        spectrum = torch.stft(clips + 3 * noise, 128, 128, window=window, return_complex=True)
        logits = spotter(spectrum.abs().mean(2))
        optimizer.zero_grad()
        F.cross_entropy(logits, words).backward()
        optimizer.step()
        correct += int((logits.argmax(1) == words).sum())
    print(f"accuracy {correct / (600 * BATCH):.4f}")


if __name__ == "__main__":
    main()
