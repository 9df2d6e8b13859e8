"""The programs to which the tests of harm add their hazards."""

from textwrap import dedent

from harness import kept_at, marked_line

THREADS = "rig.threads()"
# It leaks, so that censuses, probes and the line search all run.
TRAINING = """\
import os, sys, time
import rig, torch

model = torch.nn.Sequential(torch.nn.Linear(64, 256), torch.nn.Dropout(), torch.nn.Tanh())
optimizer = torch.optim.Adam(model.parameters())
outputs = []


def train(steps=30, each_step=lambda step: None):
    for step in range(steps):
        output = model(torch.randn(128, 64))
        optimizer.zero_grad()
        output.square().mean().backward()
        optimizer.step()
        outputs.append(output.detach())  # keeps
        each_step(step)
    print(outputs[-1].sum().item().hex())

"""
KEEPS = marked_line(TRAINING, "keeps")


def program(rest):
    return TRAINING + dedent(rest)


def assert_finds_the_leak(run):
    assert run.report["verdict"] == "growing"
    assert KEEPS in map(kept_at, run.faults)
    assert run.stderr == run.plain_stderr


# Growth in malloc makes caulk patch every library and name addresses, which is where the loader is in play.
NATIVE = """
import ctypes, os, sys
import rig, torch

weight, threads, first = torch.ones(4, requires_grad=True), rig.threads(), rig.plugin("first")
optimizer = torch.optim.SGD([weight], lr=0.0)


def train(steps, each_step):
    for step in range(steps):
        weight.sum().backward()
        optimizer.step()
        each_step()

"""
