"""Trains a compiled embedding network while a thread watches for collapsed dimensions."""

import queue
import threading

import torch
import torch.nn.functional as F
from torch import nn


def watch(mailbox, findings):
    seen = []
    while (embeddings := mailbox.get()) is not None:
        seen = seen[-3:] + [embeddings]
        findings["narrowest"] = torch.cat(seen[-4:]).std(0).min().item()


def main():
    torch.manual_seed(119)
    network = nn.Sequential(nn.Linear(48, 128), nn.ReLU(), nn.Linear(128, 96))
    embed = torch.compile(network, backend="aot_eager")
    optimizer = torch.optim.Adam(network.parameters(), lr=1e-3)
    mailbox, findings = queue.Queue(maxsize=2), {}
    watcher = threading.Thread(target=watch, args=(mailbox, findings), daemon=True)
    watcher.start()

    for step in range(550):
        items = torch.randn(64, 48)
        views = torch.cat([items, items + 0.4 * torch.randn_like(items)])
        embeddings = F.normalize(embed(views), dim=1)
        left, right = embeddings.chunk(2)
        loss = F.cross_entropy(10 * left @ right.T, torch.arange(64))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        mailbox.put(embeddings.detach())

    mailbox.put(None)
    watcher.join()
    print(f"loss {loss.item():.4f}, narrowest dimension {findings['narrowest']:.4f}")


if __name__ == "__main__":
    main()
