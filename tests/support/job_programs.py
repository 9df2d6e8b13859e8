"""Jobs that several tests start."""

import sys

TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2", "--master-addr", "127.0.0.1"]

RANKS = """
import os, sys
import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

dist.init_process_group("gloo")
rank, mode = dist.get_rank(), sys.argv[1]
model = nn.parallel.DistributedDataParallel(nn.Sequential(nn.Linear(256, 512), nn.ReLU(), nn.Linear(512, 256)))
optimizer = torch.optim.Adam(model.parameters())
loader = DataLoader(TensorDataset(torch.randn(2560, 256)), batch_size=32, num_workers=2, multiprocessing_context="fork")
outputs = []
for step, (x,) in enumerate(loader):
    output = model(x)
    optimizer.zero_grad()
    (output - x).square().mean().backward()
    optimizer.step()
    if mode == "all" or (mode != "healthy" and rank == 1):
        outputs.append(output.detach())  # kept
    if mode == "killed" and rank == 1 and step == 75:
        os.kill(os.getpid(), 9)
dist.destroy_process_group()
"""


ENDLESS = """
import itertools, time
import torch

weight = torch.ones(64, requires_grad=True)
optimizer = torch.optim.SGD([weight], lr=0.0)
total = 0
try:
    for step in itertools.count(1):
        loss = (weight * 2).sum()
        loss.backward()
        optimizer.step()
        total += loss  # kept
        if step == 300:
            open("warm", "w").close()
        time.sleep(0.002)
finally:
    print(step)
"""
