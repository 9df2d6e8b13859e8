"""A diffusers UNet in a loop of the user's own, with its sizes written where they are used."""

import torch
from diffusers import UNet2DModel

unet = UNet2DModel(block_out_channels=(128, 128, 256, 256)).to("cuda")
optimizer = torch.optim.AdamW(unet.parameters(), lr=1e-4)
for _ in range(4):
    noise = torch.empty(24, 3, 128, 128, device="cuda").normal_()
    times = torch.randint(1000, (24,), device="cuda")
    loss = torch.nn.functional.mse_loss(unet(noise, times).sample, noise)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
