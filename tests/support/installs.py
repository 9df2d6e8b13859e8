"""Copies of the checkout and new environments, for the tests that install caulk."""

import shutil
import subprocess
import sys

import pytest

from harness import ROOT, Workspace

# Where this Python finds PyTorch and pip, which the new environments borrow.
LIBRARIES = [path for path in sys.path if path.endswith("-packages")]


def succeed(workspace, *command):
    """With no time limit: a build may share its processor."""
    done = subprocess.run(command, cwd=workspace.folder, env=workspace.env, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def copy_checkout(folder):
    """A repository of the files as they are now, committed or not."""
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    copy = Workspace(folder)
    copy.env["XDG_CACHE_HOME"] = str(folder / "build/cache")  # which git ignores
    for name in succeed(copy, "git", "-C", ROOT, "ls-files", "-zco", "--exclude-standard").split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    succeed(copy, "git", "init")
    succeed(copy, "git", "add", ".")
    succeed(copy, "git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "commit", "-m", "Copy")
    return copy


def new_environment(workspace, name):
    environment = workspace.folder / name
    succeed(workspace, sys.executable, "-m", "venv", "--without-pip", environment)
    [packages] = environment.glob("lib/python*/site-packages")
    (packages / "zz_borrowed.pth").write_text("\n".join(LIBRARIES))
    (environment / "bin/pip").write_text('#!/bin/sh\nexec "$(dirname "$0")/python" -m pip "$@"\n')
    (environment / "bin/pip").chmod(0o755)
    return environment
