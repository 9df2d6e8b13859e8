"""`caulk.watch`: what `caulk run` does, for a part of a program."""

from __future__ import annotations

from types import TracebackType

from caulk import _engine
from caulk._command import Error, Traces
from caulk._report import Report


class Watch:
    """Watches from `start` to `stop`, or for a `with` block. Starting it again forgets what it saw before."""

    __module__ = "caulk"

    def __init__(self) -> None:
        self.is_running = False
        self.is_shared = False
        """Whether it joined a watch that was running already. Its report then covers that one's steps too."""
        self._traces: Traces = {}
        self._trouble = "this watch has not been started; use it in a `with` block, or call start()"
        self._report: Report | None = None

    def start(self) -> Watch:
        if self.is_running:
            raise Error("this watch is running already")
        self.is_shared = not _engine.acquire()
        self.is_running = True
        self._traces, self._report = {}, None
        return self

    def stop(self, error: BaseException | None = None) -> None:
        """`error` is the exception that ended the watched code, if one did. Stopping twice does nothing."""
        if not self.is_running:
            return
        self.is_running = False
        self._trouble = "this watch was interrupted while it stopped"
        try:
            self._traces = _engine.traces_as_ended(error)
        except (Error, MemoryError) as trouble:
            # The program goes on, and only report() complains.
            self._trouble = str(trouble) or "there was no memory left for the trace"
        finally:
            _engine.release()

    def report(self) -> Report:
        """While the watch runs, each call reports on the steps so far."""
        if self.is_running:
            return Report.of_traces(_engine.traces_so_far())
        return self._report or self._judge()

    def _judge(self, *options: str) -> Report:
        """Makes the final report, with these options of `caulk report`."""
        if not self._traces:
            raise Error(self._trouble)
        self._report = Report.of_traces(self._traces, *options)
        return self._report

    def __enter__(self) -> Watch:
        return self.start()

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        self.stop(error)


def watch() -> Watch:
    """A watch for a `with` block. PyTorch and the model may be loaded before it or inside it."""
    return Watch()
