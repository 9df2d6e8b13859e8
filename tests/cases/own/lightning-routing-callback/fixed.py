"""Trains a mixture of experts with Lightning and reports how evenly the router spreads its inputs."""

import lightning as L
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader


class Mixture(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.router = nn.Linear(20, 32)
        self.experts = nn.Linear(20, 32)

    def training_step(self, batch, batch_idx):
        gates = self.router(batch).softmax(-1)
        loss = F.mse_loss((gates * self.experts(batch)).sum(-1), batch[..., :3].amax(-1))
        self.log("loss", loss)
        return {"loss": loss, "entropy": -(gates * gates.log()).sum(-1).mean()}

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), lr=1e-2)


class RoutingReport(L.Callback):
    def __init__(self):
        self.entropy_at = {}

    def on_train_batch_end(self, trainer, module, outputs, batch, batch_idx):
        self.entropy_at[trainer.current_epoch, batch_idx] = outputs["entropy"].item()

    def on_train_end(self, trainer, module):
        print(f"mean routing entropy {torch.tensor(list(self.entropy_at.values())).mean().item():.4f}")


L.seed_everything(120, verbose=False)
trainer = L.Trainer(
    accelerator="cpu",
    max_epochs=6,
    accumulate_grad_batches=2,
    callbacks=[RoutingReport()],
    logger=False,
    enable_progress_bar=False,
    enable_model_summary=False,
    enable_checkpointing=False,
)
trainer.fit(Mixture(), DataLoader(torch.randn(800, 40, 20), batch_size=8, shuffle=True))
