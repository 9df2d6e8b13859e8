"""diffusers' autoencoder decodes a whole batch of latents at once, inside a service's pipeline."""

from types import SimpleNamespace

import torch
from diffusers import AutoencoderKL

with torch.device("cuda"):
    blocks = {"down_block_types": ["DownEncoderBlock2D"] * 4, "up_block_types": ["UpDecoderBlock2D"] * 4}
    service = SimpleNamespace(pipe=SimpleNamespace(vae=AutoencoderKL(block_out_channels=[128] * 4, **blocks).eval()))
with torch.no_grad():
    for _ in range(3):
        service.pipe.vae.decode(torch.randn(32, 4, 64, 64, device="cuda"))
