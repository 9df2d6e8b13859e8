"""`import caulk.auto` watches this process, and those that it starts, without `caulk run`.

Traces go to the folder in CAULK_TRACE_DIR, or else to a new run in caulk's cache, where `caulk report` finds it.
"""

import os
import sys
import time

_BOOT_FOLDER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "_boot")


def _new_run() -> str:
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    now = time.time()
    name = f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime(now))}.{int(now % 1 * 1000):03d}-{os.getpid()}"
    return os.path.join(cache, "caulk", "runs", name)


def _start() -> None:
    folder = os.path.abspath(os.environ.get("CAULK_TRACE_DIR") or _new_run())
    os.makedirs(folder, mode=0o700, exist_ok=True)
    os.environ["CAULK_TRACE_DIR"] = folder
    os.environ.setdefault("CAULK_LAUNCHER", str(os.getppid()))
    sys.path.insert(0, _BOOT_FOLDER)
    try:
        import caulk_start
    finally:
        sys.path.remove(_BOOT_FOLDER)
    caulk_start.start(_BOOT_FOLDER)


try:
    _start()
except Exception as error:
    print(f"caulk: cannot watch this process ({error}); the program goes on", file=sys.stderr)
