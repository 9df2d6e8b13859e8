"""Importing this puts the tensors of a program that was written for the CPU on the card."""

import warnings

import torch

host_from_numpy, host_numpy = torch.from_numpy, torch.Tensor.numpy


class Generator(torch.Generator):
    def __new__(cls, device="cuda"):
        return super().__new__(cls, device)


# Unlike set_default_device, this puts no Python frame into each operator.
with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    torch.set_default_tensor_type(torch.cuda.FloatTensor)
torch.Generator = Generator
torch.from_numpy = lambda array: host_from_numpy(array).cuda()
torch.Tensor.numpy = lambda tensor: host_numpy(tensor.cpu())
