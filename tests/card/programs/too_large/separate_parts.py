"""A model in three parts, of which the first to be called is the smallest."""

import torch
from torch import nn

with torch.device("cuda"):
    embedding, head = nn.Embedding(32, 1024), nn.Linear(1024, 10)
    layer = nn.TransformerEncoderLayer(1024, 16, 4096, dropout=0.0, batch_first=True)
    body = nn.TransformerEncoder(layer, 12)
optimizer = torch.optim.SGD([*embedding.parameters(), *body.parameters(), *head.parameters()])
for _ in range(3):
    head(body(embedding(torch.randint(32, (32, 512), device="cuda")))).sum().backward()
    optimizer.step()
    optimizer.zero_grad()
