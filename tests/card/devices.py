"""Watches a program with a plain `caulk run` on the bare card, which caulk's capture takes for a real GPU."""

from textwrap import dedent

import pytest

from card.on_card import HAS_CUDA_BUILD, environment
from harness import marked_line

MIB = 1 << 20

MODEL = """
import json
import torch
from torch import nn

model = nn.Sequential(nn.Linear(256, 1024), nn.ReLU(), nn.Linear(1024, 256)).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)

def train(batch=64):
    optimizer.zero_grad()
    output = model(torch.randn(batch, 256, device="cuda"))
    output.square().mean().backward()  # backward
    optimizer.step()
    return output.detach()
"""

# Memory that PyTorch knows nothing of. The neighbour is no Python that caulk watches, and ends with this program.
HELPERS = """
import ctypes, subprocess, sys

TAKE = "ctypes.CDLL('libcuda.so.1').cudaMalloc(ctypes.byref(ctypes.c_void_p()), ctypes.c_size_t({}))"

def take_outside_pytorch(size):
    assert eval(TAKE.format(size)) == 0

def start_neighbour():
    serve = f"import ctypes, sys\\nfor size in sys.stdin: print({TAKE.format('int(size)')}, flush=True)"
    process = subprocess.Popen([sys.executable, "-I", "-S", "-c", serve], stdin=-1, stdout=-1, text=True)

    def take(size):
        print(size, file=process.stdin, flush=True)
        assert process.stdout.readline() == "0\\n"

    return take
"""


def plug_in(workspace, mib, count=1):
    """A context on this card takes a sixteenth of it."""
    if not HAS_CUDA_BUILD:
        pytest.skip("this PyTorch is not a CUDA build")
    workspace.env.pop("CUDA_VISIBLE_DEVICES", None)
    workspace.env |= environment(workspace.folder, f"cc=8.6,mib={mib},sms=200,count={count}")


def watch(workspace, loop):
    """Runs the model and a loop. The run's `line` finds a marked line of that program."""
    source = HELPERS + MODEL + dedent(loop)
    run = workspace.diagnose(source)
    run.line = lambda mark: marked_line(source, mark)
    return run
