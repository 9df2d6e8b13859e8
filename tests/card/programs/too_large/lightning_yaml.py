"""A LightningModule with its own blocks, set up from a YAML file."""

import lightning
import torch
import yaml
from torch import nn

with open("lightning_yaml.yaml") as file:
    config = yaml.safe_load(file)


class Tagger(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        layer = nn.TransformerEncoderLayer(512, 8, 2048, batch_first=True)
        self.net = nn.Sequential(nn.Embedding(1000, 512), nn.TransformerEncoder(layer, 6), nn.Linear(512, 10))

    def training_step(self, batch):
        return nn.functional.cross_entropy(self.net(batch[0]).flatten(0, 1), batch[1].flatten())

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters(), lr=config["lr"])


data = torch.utils.data.TensorDataset(torch.randint(1000, (512, 512)), torch.randint(10, (512, 512)))
loader = torch.utils.data.DataLoader(data, batch_size=config["data"]["batch_size"], shuffle=True)
lightning.Trainer(max_epochs=1, logger=False, enable_checkpointing=False).fit(Tagger(), loader)
