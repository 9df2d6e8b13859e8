"""Trains on a curriculum with Accelerate, drawing a harder pool of examples for every stage."""

import torch
import torch.nn.functional as F
from accelerate import Accelerator
from torch import nn

STAGES, POOL, BATCH, WIDTH = 30, 2560, 64, 64


class Stage:
    def __init__(self, level, prototypes):
        self.draw(level, prototypes)

    def draw(self, level, prototypes):
        self.labels = torch.randint(len(prototypes), (POOL,))
        self.examples = prototypes[self.labels] + (1 + 0.06 * level) * torch.randn(POOL, WIDTH)
        self.cursor = 0

    def __iter__(self):
        while self.cursor < POOL:
            rows = slice(self.cursor, self.cursor + BATCH)
            self.cursor += BATCH
            yield self.examples[rows], self.labels[rows]

    def state_dict(self):
        return {"cursor": self.cursor}

    def load_state_dict(self, state):
        self.cursor = state["cursor"]


torch.manual_seed(122)
accelerator = Accelerator(cpu=True, gradient_accumulation_steps=4)
prototypes = torch.randn(16, WIDTH)
model = nn.Sequential(nn.Linear(WIDTH, 256), nn.GELU(), nn.Linear(256, 16))
model, optimizer = accelerator.prepare(model, torch.optim.AdamW(model.parameters(), lr=2e-3))

stage = Stage(0, prototypes)
accelerator.register_for_checkpointing(stage)
for level in range(STAGES):
    if level:
        stage.draw(level, prototypes)
    for examples, labels in stage:
        with accelerator.accumulate(model):
            loss = F.cross_entropy(model(examples), labels)
            accelerator.backward(loss)
            optimizer.step()
            optimizer.zero_grad()

print(f"loss in the last stage {loss.item():.4f}")
