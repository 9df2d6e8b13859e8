"""What caulk knows of an interactive session: its cells, and the things that it keeps alive on its own."""

import builtins
import linecache
import re
import sys
from typing import Any

LAST_ERROR = ("last_exc", "last_value", "last_traceback")


def running_shell() -> Any:
    """IPython's shell, or None. It never imports IPython."""
    module = sys.modules.get("IPython.core.interactiveshell")
    shell_class = getattr(module, "InteractiveShell", None)
    return shell_class.instance() if shell_class and shell_class.initialized() else None


def describe(capture: Any) -> None:
    shell = running_shell()
    places = [(f"sys.{name}", vars(sys), name) for name in LAST_ERROR]
    if shell:
        capture.describe_session(shell, shell.user_global_ns, shell.user_ns_hidden, tuple(places))
        return
    if hasattr(sys, "ps1"):
        places.insert(0, ("_", vars(builtins), "_"))
    capture.describe_session(None, {}, {}, tuple(places))


def cells() -> dict[str, tuple[bytes, bytes]]:
    """For each file name that IPython has given to a cell: the cell's name and its source."""
    shell = running_shell()
    found = {}
    for file in list(linecache.cache) if shell else ():
        label = shell.compile.format_code_name(file)
        if label and re.fullmatch(r"In\[\d+\]", label[1]):
            source = "".join(linecache.getlines(file))
            found[file] = (f"Cell {label[1]}".encode(), source.encode(errors="replace"))
    return found
