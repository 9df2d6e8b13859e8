"""Passes the launcher's readings on to the trackers of `--log-to`, from a thread that the program never waits for."""

from __future__ import annotations

import atexit
import json
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from typing import Any

from caulk_trackers import TRACKERS, Reading

SECONDS_BETWEEN_LOOKS = 0.5
SECONDS_TO_WAIT_AT_EXIT = 1
# One failure may only be a run that was closed at that moment.
FAILURES_TO_TELL = 3


class Courier:
    """Serves one tracker, so that a slow one holds up no other. Readings that come meanwhile are skipped."""

    def __init__(self, folder: str, name: str) -> None:
        self.folder, self.name, self.tracker = folder, name, TRACKERS[name]()
        self.pid = os.getpid()
        self.is_sending = threading.Lock()
        self.run: object = None
        self.sent_step, self.sent_findings, self.failures = -1, "", 0

    def start(self) -> None:
        threading.Thread(target=self.serve, name=f"caulk-{self.name}", daemon=True).start()
        atexit.register(self.finish)

    def finish(self) -> None:
        """The end of the process must not cut a write in half."""
        if os.getpid() == self.pid:
            self.is_sending.acquire(timeout=SECONDS_TO_WAIT_AT_EXIT)

    def serve(self) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        while True:
            time.sleep(SECONDS_BETWEEN_LOOKS)
            try:
                with self.is_sending:
                    self.deliver()
            except Exception as error:
                self.note_failure(error)

    def note_failure(self, error: Exception) -> None:
        self.failures += 1
        if self.failures == FAILURES_TO_TELL:
            self.failures = -sys.maxsize
            # Its message may hold the server's address, with a password in it.
            line = f"caulk: cannot log to {self.name} ({type(error).__name__}); the program goes on\n"
            os.write(2, line.encode())

    def deliver(self) -> None:
        run = self.tracker.find_run()
        path = os.path.join(self.folder, "log.reading")
        if run is None or not os.path.exists(path):
            return
        with open(path, encoding="utf-8") as file:
            reading: dict[str, Any] = json.load(file)
        if run != self.run:
            self.run, self.sent_step, self.sent_findings = run, -1, ""
            open(os.path.join(self.folder, f"log.{self.name}"), "w").close()
        if reading["step"] == self.sent_step:
            return
        self.sent_step, findings = reading["step"], reading["findings"]
        news = None if findings == self.sent_findings else findings or "none"
        if self.tracker.send(run, Reading(reading["step"], reading["values"], news)):
            self.sent_findings, self.failures = findings, min(self.failures, 0)


class ImportWatcher:
    """Finds no module. It starts a courier only in a process that imports the tracker."""

    def __init__(self, folder: str, names: list[str]) -> None:
        self.folder, self.waiting = folder, names

    def find_spec(self, module: str, path: object = None, target: object = None) -> None:
        for name in [name for name in self.waiting if module in TRACKERS[name].MODULES]:
            self.waiting.remove(name)
            with suppress(RuntimeError):  # no thread can be started, which must not fail the program's import
                Courier(self.folder, name).start()


def start(folder: str) -> None:
    with open(os.path.join(folder, "log.request")) as file:
        sys.meta_path.insert(0, ImportWatcher(folder, file.read().split()))
