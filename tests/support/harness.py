"""Runs the `caulk` that is installed beside this Python, as a user would."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent

import pytest

ROOT = Path(__file__).resolve().parents[2]
CAULK = Path(sys.executable).with_name("caulk")
TIMEOUT = 240


def thorough(*values):
    """Parameters for which a test runs only with --thorough."""
    return pytest.param(*values, marks=pytest.mark.thorough)


def on_all_versions(*values):
    """Parameters for which scripts/matrix runs a test."""
    return pytest.param(*values, marks=pytest.mark.versions)


@dataclass
class Run:
    status: int
    stdout: str
    stderr: str
    report: dict | None = None

    @property
    def faults(self):
        return [finding for finding in self.report["findings"] if finding["severity"] != "note"]

    @property
    def causes(self):
        return [finding["cause"] for finding in self.report["findings"]]

    @property
    def prose(self):
        """The text of stderr, however it was wrapped."""
        return " ".join(self.stderr.split())


def names_in(finding):
    return set(re.findall(r"\w+", " ".join(finding["holders"][:3])))


def kept_at(finding):
    place = finding["kept_at"]
    return place and f"{Path(place['file']).name}:{place['line']}"


def marked_line(source, mark):
    """The place in train.py of the one line that ends with the comment `# mark`."""
    [number] = [n for n, line in enumerate(dedent(source).splitlines(), 1) if line.endswith(f"# {mark}")]
    return f"train.py:{number}"


def finish(process, stdin=None):
    stdout, stderr = process.communicate(stdin, timeout=TIMEOUT)
    print(stderr, file=sys.stderr)  # pytest shows the report when a test fails
    return Run(process.returncode, stdout, stderr)


def default_interrupts():
    """A shell's background job ignores SIGINT, and so would every program that its tests start."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


class Workspace:
    """A folder to run in, with a cache of its own."""

    def __init__(self, folder):
        self.folder = folder
        self.env = {**os.environ, "OMP_NUM_THREADS": "1", "XDG_CACHE_HOME": str(folder / "cache"), "TERM": "xterm"}
        self.env.pop("NO_COLOR", None)

    def write(self, name, source):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(dedent(source))
        return path

    @contextmanager
    def start(self, *command, **streams):
        """Starts a process group, none of which outlives the block."""
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE) | streams
        with subprocess.Popen(
            command,
            cwd=self.folder,
            env=self.env,
            encoding="utf-8",
            start_new_session=True,
            preexec_fn=default_interrupts,
            **streams,
        ) as process:
            try:
                yield process
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)

    def run(self, *command, stdin=""):
        with self.start(*command) as process:
            return finish(process, stdin)

    def python(self, *arguments, stdin=""):
        return self.run(sys.executable, *arguments, stdin=stdin)

    def caulk(self, *arguments, stdin=""):
        return self.run(CAULK, *arguments, stdin=stdin)

    def read_report(self):
        return json.loads((self.folder / "report.json").read_text())

    def watch(self, *arguments, stdin=""):
        (self.folder / "report.json").unlink(missing_ok=True)
        run = self.caulk("run", "--json", "report.json", *arguments, stdin=stdin)
        run.report = self.read_report()
        return run

    def diagnose(self, source, *options):
        self.write("train.py", source)
        return self.watch(*options, "train.py")

    def fix(self, source, *options):
        self.write("train.py", source)
        run = self.caulk("fix", "--json", "fix.json", *options, "train.py")
        run.report = json.loads((self.folder / "fix.json").read_text())
        return run

    def report(self, *arguments):
        run = self.caulk("report", "--json", "-", *arguments)
        assert run.status == 0
        run.report = json.loads(run.stdout)
        return run

    def wait_for(self, name, process):
        """Until the program has made this file."""
        deadline = time.monotonic() + TIMEOUT
        while not (self.folder / name).exists():
            assert process.poll() is None, process.stderr.read()
            assert time.monotonic() < deadline
            time.sleep(0.02)
