"""`import caulk.auto` watches this process, and those that it starts, without `caulk run`.

Traces go to the folder in CAULK_TRACE_DIR, or else to a new run in caulk's cache, where `caulk report` finds it.
"""

import os
import sys


def _start() -> None:
    from caulk._start import boot, new_run

    folder = os.path.abspath(os.environ.get("CAULK_TRACE_DIR") or new_run())
    os.makedirs(folder, mode=0o700, exist_ok=True)
    os.environ["CAULK_TRACE_DIR"] = folder
    os.environ.setdefault("CAULK_LAUNCHER", str(os.getppid()))
    boot.start()


try:
    _start()
except Exception as error:
    print(f"caulk: cannot watch this process ({error}); the program goes on", file=sys.stderr)
