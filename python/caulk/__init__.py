"""caulk finds the line that keeps a PyTorch program's memory.

    with caulk.watch() as w:
        train()
    print(w.report())

`caulk run train.py` does the same with no change to the program. Importing caulk starts nothing.
"""

from __future__ import annotations

from caulk._marks import phase, step

TYPE_CHECKING = False  # importing `typing` would slow every start under CAULK_TRACE_DIR
if TYPE_CHECKING:
    from caulk._command import Error
    from caulk._inspection import Census, Holder, Why, census, why
    from caulk._report import Finding, Location, Report
    from caulk._watch import Watch, watch

__all__ = [
    "Census",
    "Error",
    "Finding",
    "Holder",
    "Location",
    "Report",
    "Watch",
    "Why",
    "census",
    "phase",
    "step",
    "watch",
    "why",
]


def load_ipython_extension(shell: object) -> None:
    """`%load_ext caulk` calls this."""
    from caulk import _notebook

    _notebook.load(shell)


def unload_ipython_extension(shell: object) -> None:
    from caulk import _notebook

    _notebook.unload(shell)


if not TYPE_CHECKING:

    def __getattr__(name):
        """Imports each part when it is first used."""
        from importlib import import_module

        for part in ("_command", "_report", "_watch", "_inspection") if name in __all__ else ():
            found = vars(import_module(f"caulk.{part}")).get(name)
            if found:
                globals()[name] = found
                return found
        raise AttributeError(f"module 'caulk' has no attribute {name!r}")

    def __dir__():
        return __all__
