"""Which files are the user's: a package that pip has put into any folder is not, and all else in that folder is."""

import json
import os

import pytest

import nursery
from caulk.fix.sources import is_users
from harness import kept_at, marked_line

pytestmark = nursery.shares_the_nursery

LIBRARY = """
    import torch

    class Meter:
        def __init__(self):
            self.values = []

        def update(self, value):
            self.values.append(value * torch.ones(10_000))
"""
OWN = """
    def note(meter, value):
        meter.update(value.detach())  # keeps
"""
TRAINING = """
    import json, os, sys, caulk, torch

    def train():
        import own

        weight = torch.ones(4, requires_grad=True)
        for step in range(30):
            loss = weight.sum()
            loss.backward()
            if step == 2:
                if os.path.exists("waiting"):
                    os.rename("waiting", "meters-1.0.dist-info")
                sys.path.insert(0, sys.argv[1])
                from meters.running import Meter

                meter = Meter()
            if step >= 2:
                own.note(meter, loss)  # calls

    sys.path.insert(0, "")
    with caulk.watch() as watch:
        train()
    print(json.dumps(watch.report().json()))
"""


def install(workspace, folder, files, distribution="meters-1.0.dist-info"):
    for name, source in files.items():
        workspace.write(f"{folder}/{name}", source)
    rows = [f'"{name}"' if "," in name else name for name in files]
    workspace.write(f"{folder}/{distribution}/RECORD", "\r\n".join(f"{row},sha256=x,1" for row in rows))


@pytest.mark.parametrize(
    ("folder", "distribution", "watched"),
    [
        ("vendor", "meters-1.0.dist-info", True),
        ("vendor", "meters-1.0.dist-info", False),
        (".", "meters-1.0.dist-info", True),
        (".", "waiting", True),
    ],
    ids=["caulk run", "caulk.watch", "beside the user's files", "installed while the program runs"],
)
def test_the_line_that_calls_a_package_is_blamed(workspace, folder, distribution, watched):
    install(workspace, folder, {"meters/__init__.py": "", "meters/running.py": LIBRARY}, distribution)
    workspace.write("own.py", OWN)
    workspace.write("train.py", TRAINING)
    [finding] = json.loads(nursery.run(workspace, folder, watched=watched).stdout)["findings"]
    line = marked_line(OWN, "keeps").replace("train", "own")
    assert (kept_at(finding), kept_at({"kept_at": finding["allocated_at"]})) == (line, line)


@pytest.mark.parametrize("watched", [True, False], ids=["caulk run", "caulk.watch"])
def test_the_script_is_the_users_wherever_it_lies(workspace, watched):
    files = {"meters/__init__.py": "", "meters/running.py": LIBRARY, "own.py": OWN, "train.py": TRAINING}
    install(workspace, ".", files)
    [finding] = json.loads(nursery.run(workspace, ".", watched=watched).stdout)["findings"]
    assert kept_at(finding) == marked_line(TRAINING, "calls")


def test_a_file_is_a_librarys_only_if_a_record_lists_it(workspace):
    many = [f"large/{'long' * 20}{number}.py" for number in range(1000)]
    listed = ["single.py", "tool/__init__.py", "space/deep/a,b.py", "tool/fast.cpython-311.so", *many]
    install(workspace, "lib", dict.fromkeys(listed, ""))
    install(workspace, "lib", {"__editable__.mine-1.pth": str(workspace.folder / "lib/src")}, "mine-1.dist-info")
    (workspace.folder / "lib/bare-1.dist-info").mkdir()
    (workspace.folder / "lib/stuck-1.dist-info").mkdir()
    os.mkfifo(workspace.folder / "lib/stuck-1.dist-info/RECORD")
    workspace.write("lib/odd-1.dist-info/RECORD", "x" * 100_000 + '\n"\n\0\n,\n')
    own = ["train.py", "tool/added.py", "space/mine/a.py", "src/mine/__init__.py", "src/single.py", "ingle.py"]
    for name in own:
        workspace.write(f"lib/{name}", "")
    (workspace.folder / "link.py").symlink_to("lib/single.py")
    names = [*listed[::37], *listed[:4], listed[-1], *own, "../link.py", os.__file__, pytest.__file__]
    assert [name for name in names if is_users(str(workspace.folder / "lib" / name))] == own
