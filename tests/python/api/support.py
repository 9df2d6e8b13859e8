"""What the scenarios share."""

import os
from pathlib import Path


def raises(kind, words, function, *arguments):
    try:
        function(*arguments)
    except kind as error:
        assert words in str(error), error
    else:
        raise AssertionError(f"{function} raised nothing")


def line_of(mark):
    files = (path.read_text().splitlines() for path in Path(__file__).parent.glob("*.py"))
    [number] = [n for lines in files for n, line in enumerate(lines, 1) if line.endswith(f"# {mark}")]
    return number


def runs():
    return list(Path(os.environ["XDG_CACHE_HOME"]).glob("caulk/runs/*"))


class Trainer:
    def __init__(self):
        import torch

        self.model = torch.nn.Sequential(torch.nn.Linear(100, 500), torch.nn.ReLU(), torch.nn.Linear(500, 100))
        self.optimizer = torch.optim.Adam(self.model.parameters())
        self.data = torch.randn(64, 100)
        self.parameter_bytes = sum(4 * parameter.numel() for parameter in self.model.parameters())

    def train(self, steps, history=None):
        for _ in range(steps):
            output = self.model(self.data)
            self.optimizer.zero_grad()
            output.square().mean().backward()
            self.optimizer.step()
            if history is not None:
                history.append(output.detach())  # keeps
