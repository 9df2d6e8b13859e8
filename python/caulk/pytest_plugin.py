"""The `caulk` marker and the `no_leaks` fixture. Until a test uses one of them, nothing else of caulk is loaded."""

from __future__ import annotations

import logging
import warnings
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Literal

import pytest

import caulk

if TYPE_CHECKING:
    from contextlib import AbstractContextManager

_MARKER = (
    "caulk(fail_on='leak', max_peak=None, allow_inconclusive=False): "
    "fail the test if its memory grows from step to step, with the line that keeps it"
)
_WARNINGS_FROM_ONE_LINE = 10
_ALREADY_WATCHED = (
    "caulk was watching this process already, so this test's memory could not be checked on its own; "
    "run pytest without `caulk run`, and outside any caulk.watch()"
)


def _gate_options(fail_on: str | None, max_peak: int | str | Sequence[int | str] | None) -> list[str]:
    if fail_on not in ("leak", "waste", None):
        raise ValueError(f"fail_on takes 'leak', 'waste' or None, not {fail_on!r}")
    limits = [] if max_peak is None else max_peak if isinstance(max_peak, list | tuple) else [max_peak]
    if not fail_on and not limits:
        raise ValueError("with fail_on=None and no max_peak there is nothing to check")
    sizes = [limit if isinstance(limit, str) else f"{limit}B" for limit in limits]
    return [f"--max-peak={size}" for size in sizes] + ([f"--fail-on={fail_on}"] if fail_on else [])


@contextmanager
def _without_hoarding(fixtures: Sequence[str]) -> Iterator[None]:
    """pytest keeps each log record and warning, with all that it refers to. That is no leak of the tested code's."""
    seen: Counter[tuple[object, ...]] = Counter()
    show = warnings.showwarning

    def show_the_first_few(message: Any, category: Any, filename: str, lineno: int, *rest: Any) -> None:
        seen[category, filename, lineno] += 1
        if seen[category, filename, lineno] <= _WARNINGS_FROM_ONE_LINE:
            show(message, category, filename, lineno, *rest)

    with pytest.MonkeyPatch.context() as patch:
        if "recwarn" not in fixtures:
            patch.setattr(warnings, "showwarning", show_the_first_few)
        for handler in logging.getLogger().handlers:
            # The captured text, which a failure shows, is kept apart from the records.
            if type(handler).__name__ == "LogCaptureHandler" and "caplog" not in fixtures:
                patch.setattr(handler, "records", deque(maxlen=0))
        yield


class NoLeaks:
    """The type of the `no_leaks` fixture. Calling it gives a `with` block that fails the test if memory grows in it."""

    _open_blocks = 0

    def __init__(self, item: pytest.Item) -> None:
        self._fixtures = getattr(item, "fixturenames", ())
        project = item.config.rootpath / "pyproject.toml"
        # The test may change the current folder, from which [tool.caulk] would be looked for.
        self._options = [f"--config={project}"] if project.is_file() else []

    def __call__(
        self,
        *,
        fail_on: Literal["leak", "waste"] | None = "leak",
        max_peak: int | str | Sequence[int | str] | None = None,
        allow_inconclusive: bool = False,
    ) -> AbstractContextManager[caulk.Watch]:
        options = _gate_options(fail_on, max_peak) + ["--allow-inconclusive"] * allow_inconclusive
        return self._checking(self._options + options)

    @contextmanager
    def _checking(self, options: list[str]) -> Iterator[caulk.Watch]:
        __tracebackhide__ = True
        with _without_hoarding(self._fixtures), caulk.watch() as watch:
            is_foreign = watch.is_shared and not NoLeaks._open_blocks
            NoLeaks._open_blocks += not is_foreign
            try:
                yield watch
            finally:
                NoLeaks._open_blocks -= not is_foreign
        if is_foreign and "--allow-inconclusive" in options:
            return
        complaint = _ALREADY_WATCHED if is_foreign else _complaint(watch, options)
        if complaint:
            pytest.fail(complaint, pytrace=False)


def _complaint(watch: caulk.Watch, options: list[str]) -> str | None:
    try:
        report = watch._judge(*options)
    except caulk.Error as error:
        return f"caulk: {error}"
    gate = report.json()["gate"]
    if not gate["exit_status"]:
        return None
    # pytest's summary shows the first line.
    summary = "; ".join(check["text"] for check in gate["checks"] if check["outcome"] == gate["outcome"])
    hint = "\nallow_inconclusive=True lets such a test pass." if gate["outcome"] == "undecided" else ""
    return f"{summary}\n\n{report}{hint}"


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", _MARKER)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_call(item: pytest.Item) -> None:
    markers = list(item.iter_markers("caulk"))
    if not markers:
        return
    # A class's limits hold unless the method gives others.
    options = {key: value for marker in reversed(markers) for key, value in marker.kwargs.items()}
    block, run = NoLeaks(item)(*markers[0].args, **options), item.runtest

    # A hook wrapper would add a frame to every test, and is written differently for each major version of pytest.
    def runtest() -> None:
        __tracebackhide__ = True
        del item.runtest
        with block:
            run()

    item.runtest = runtest  # type: ignore[method-assign]


@pytest.fixture
def no_leaks(request: pytest.FixtureRequest) -> NoLeaks:
    """`with no_leaks():` fails the test if memory grows from step to step inside the block."""
    return NoLeaks(request.node)
