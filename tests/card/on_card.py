"""Runs a command on the bare card, with nothing of caulk above it: `python on_card.py SPEC COMMAND...`."""

import importlib.util
import os
import sys
from pathlib import Path


def environment(spec):
    # Its soname is that of the driver, so only NVML and Triton's linker need the links that `caulk run` makes.
    library = Path(importlib.util.find_spec("caulk").origin).with_name("libcard.so")
    return {"LD_PRELOAD": str(library), "CAULK_CARD": spec}


if __name__ == "__main__":
    os.execvpe(sys.argv[2], sys.argv[2:], os.environ | environment(sys.argv[1]))
