"""Runs the call that each line of a file describes, and prints the line with the call's peak, in bytes, at its end."""

import json
import sys
from functools import partial
from pathlib import Path

import torch
from torch import nn


def rnn(cell, layers, is_bidirectional, inputs, hidden, length, batch, dtype, trains):
    options = {"device": "cuda", "dtype": getattr(torch, dtype)}
    net = getattr(nn, cell)(inputs, hidden, layers, bidirectional=is_bidirectional, **options).train(trains)
    torch.set_grad_enabled(trains)
    return partial(net, torch.zeros(length, batch, inputs, **options))


def fft(name, shape, rank):
    given = [*shape[:-1], shape[-1] // 2 + 1] if name == "irfft" else shape
    signal = torch.zeros(given, device="cuda", dtype=torch.float if name == "rfft" else torch.cfloat)
    return partial(getattr(torch.fft, f"{name}n"), signal, s=shape[-rank:])


def ctc(length, batch, classes, labels):
    scores = torch.randn(length, batch, classes, device="cuda").log_softmax(2)
    targets = torch.arange(batch * labels, dtype=torch.int32) % (classes - 1) + 1
    return partial(nn.functional.ctc_loss, scores, targets, (length,) * batch, (labels,) * batch)


def solver(name, shape):
    return partial(getattr(torch.linalg, name), torch.eye(*shape[-2:], device="cuda").expand(shape).contiguous())


def peak_of(call):
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_stats()["requested_bytes.all.current"]
    call()
    return torch.cuda.memory_stats()["requested_bytes.all.peak"] - before


# cuBLAS takes its workspaces once.
square = torch.ones(8, 8, device="cuda")
nn.functional.linear(square, square, square[0])
for line in Path(sys.argv[1]).read_text().splitlines():
    kind, *arguments, _ = json.loads(line)
    print(json.dumps([kind, *arguments, peak_of(globals()[kind](*arguments))]))
