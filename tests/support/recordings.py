"""A small repository with a few runs, each recorded once for the tests of the gate, the diff and the schemas."""

import json
from functools import cache

import jsonschema

from harness import Workspace

STEP = """
import torch

weight = torch.randn(500, 50, requires_grad=True)

def step(rows=500):
    output = torch.randn(rows, 500) @ weight
    output.square().mean().backward()
    return output.detach()
"""

PROGRAMS = {
    # Each output is 100 kB.
    "before": (
        "src/train.py",
        f"""{STEP}
def train():
    outputs, doubled, halved, dropped, total = [], [], [], [], 0
    for _ in range(60):
        output = step()
        outputs.append(output)  # outputs
        doubled.append(output * 2)  # doubled
        halved.append(output.repeat(2, 1))  # halved
        dropped.append(output + 1)  # dropped
train()
""",
    ),
    "after": (
        "lib/fit, 100%.py",
        f"""{STEP}
from collections import deque

def train():
    halved, dropped, doubled, results, extra = [], deque(maxlen=3), [], [], {{}}
    for i in range(60):
        output = step()
        halved.append(output.repeat(1, 1))  # halved
        extra[i] = torch.ones(75_000)  # extra
        dropped.append(output + 1)  # dropped
        results.append(output)  # outputs
        doubled.append(output.repeat(2, 1) * 2)  # doubled
train()
""",
    ),
    "commented": (
        "src/commented.py",
        f"""{STEP}
plain, named, spread, above, quoted, misnamed = [], [], [], [], [], []
for _ in range(60):
    output = step()
    plain.append(output + 1)  # noqa  # caulk: accept -- saved at the end
    named.append(output + 2)  # caulk: accept[graph-stored, tensors-stored]
    spread.append(
        output + 3,
    )  # caulk: accept
    # caulk: accept
    above.append(output + 4)
    quoted.append(output + len("# caulk: accept"))
    misnamed.append(output + 6)  # caulk: accept[graph-stored]
""",
    ),
    # Its highest point, 300 MB of tensors, comes after the last step.
    "steady": ("src/steady.py", f"{STEP}\nfor _ in range(40):\n    step()\ntorch.empty(75_000_000)\n"),
    "wasteful": (
        "src/wasteful.py",
        f"""{STEP}
import caulk

first_row = torch.randn(4000, 4000)[0]  # pins
for _ in range(40):
    with caulk.phase("training"):
        step()
    caulk.step()
""",
    ),
    "short": ("src/short.py", f"{STEP}\nstep()\ntorch.empty(1_000_000)\n"),
    "out-of-memory": (
        "src/huge.py",
        f"{STEP}\nfor _ in range(20):\n    step()\ntorch.empty(1 << 60, dtype=torch.int8)\n",
    ),
}


class Recordings(Workspace):
    """Runs are made with `--fail-on leak`, and kept in runs/NAME and runs/NAME.json."""

    def __init__(self, folder):
        super().__init__(folder)
        self.env.pop("GITHUB_WORKSPACE", None)
        (folder / ".git").mkdir()
        self.runs = {}

    def recorded(self, name):
        if name not in self.runs:
            path, source = PROGRAMS[name]
            self.write(path, source)
            (self.folder / "runs").mkdir(exist_ok=True)
            run = self.caulk("run", "--fail-on", "leak", "-o", f"runs/{name}", "--json", f"runs/{name}.json", path)
            run.report = json.loads((self.folder / f"runs/{name}.json").read_text())
            self.runs[name] = run
        return self.runs[name]

    def trace(self, name):
        self.recorded(name)
        return self.folder / "runs" / name

    def line(self, name, mark):
        [number] = [n for n, line in enumerate(PROGRAMS[name][1].splitlines(), 1) if line.endswith(f"# {mark}")]
        return number

    def as_json(self, command, *arguments):
        """Runs `report` or `diff`, and checks what it prints against the schema."""
        run = self.caulk(command, "--json", "-", *arguments)
        run.report = json.loads(run.stdout)
        self.validator(command).validate(run.report)
        return run

    @cache  # noqa: B019
    def validator(self, name):
        """The shipped schema lets later versions add keys. This one refuses any key that it does not describe."""

        def closed(node):
            return {**node, "additionalProperties": False} if "properties" in node else node

        schema = json.loads(self.caulk("schema", name).stdout, object_hook=closed)
        jsonschema.Draft202012Validator.check_schema(schema)
        return jsonschema.Draft202012Validator(schema)
