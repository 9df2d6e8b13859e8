"""Starts caulk in each Python process. `caulk run` puts this folder on PYTHONPATH.

Any Python may run this file, so it uses only syntax that old versions accept.
"""

import os
import sys

_FOLDER = os.path.dirname(os.path.abspath(__file__))


def _start_watching():
    # type: () -> None
    try:
        if "CAULK_ISOLATION" in os.environ:
            __import__("caulk_offline")
        import caulk_start
        import caulk_stop

        caulk_start.start()
        caulk_stop.listen()
        folder = os.environ.get("CAULK_TRACE_DIR")
        if folder and os.path.exists(os.path.join(folder, "log.request")):
            __import__("caulk_log").start(folder)
    except Exception as error:
        sys.stderr.write("caulk: cannot watch Python " + sys.version.split()[0] + " (" + str(error) + ")\n")
    finally:
        sys.path[:] = [entry for entry in sys.path if entry != _FOLDER]
        sys.path_importer_cache.pop(_FOLDER, None)


def _run_the_hidden_sitecustomize():
    # type: () -> None
    this_module = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if getattr(error, "name", "sitecustomize") != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", this_module)


_start_watching()
_run_the_hidden_sitecustomize()
