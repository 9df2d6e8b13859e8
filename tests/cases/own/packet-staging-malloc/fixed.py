"""Detects floods in packet captures that pass through a C staging buffer."""

import ctypes

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

PACKETS, LENGTH = 64, 1024
libc = ctypes.CDLL(None)
libc.malloc.argtypes, libc.malloc.restype = [ctypes.c_size_t], ctypes.c_void_p
libc.free.argtypes, libc.free.restype = [ctypes.c_void_p], None


def byte_histograms(capture, strip_headers):
    staging = libc.malloc(len(capture))
    ctypes.memmove(staging, capture, len(capture))
    packets = np.frombuffer(ctypes.string_at(staging, len(capture)), np.uint8).reshape(PACKETS, LENGTH)
    libc.free(staging)
    if strip_headers:
        return np.stack([np.bincount(packet[40:] // 8, minlength=32) for packet in packets])
    return np.stack([np.bincount(packet // 8, minlength=32) for packet in packets])


rng = np.random.default_rng(118)
torch.manual_seed(118)
detector = nn.Sequential(nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 2))
optimizer = torch.optim.Adam(detector.parameters(), lr=3e-3)

for step in range(800):
    flood = rng.integers(2, size=PACKETS)
    traffic = rng.integers(256, size=(PACKETS, LENGTH), dtype=np.uint8)
    traffic[flood == 1, -12:] = 0
    counts = byte_histograms(traffic.tobytes(), strip_headers=step % 4 != 0)
    loss = F.cross_entropy(detector(torch.tensor(counts / 32 - 1).float()), torch.from_numpy(flood))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

print(f"final loss {loss.item():.4f}")
