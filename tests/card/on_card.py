"""The bare card, with nothing of caulk above it. As a command: `python on_card.py SPEC COMMAND...`."""

import importlib.util
import os
import subprocess
import sys
import tempfile
from pathlib import Path

LIBRARY = Path(importlib.util.find_spec("caulk").origin).with_name("libcard.so")
TORCH_LIBRARIES = Path(importlib.util.find_spec("torch").origin).with_name("lib")
HAS_CUDA_BUILD = (TORCH_LIBRARIES / "libc10_cuda.so").exists()


def environment(folder, spec):
    """What src/card/launch.c sets, with the links and the record in a new folder inside this one."""
    links = Path(tempfile.mkdtemp(dir=folder, prefix="card-"))
    for name in ("libcuda.so.1", "libcuda.so", "libnvidia-ml.so.1"):
        (links / name).symlink_to(LIBRARY)
    (links / "record").touch()
    return {
        "LD_PRELOAD": str(links / "libcuda.so.1"),
        "LD_LIBRARY_PATH": os.pathsep.join(filter(None, [str(links), os.environ.get("LD_LIBRARY_PATH")])),
        "TRITON_LIBCUDA_PATH": str(links),
        "CAULK_CARD": spec,
        "CAULK_CARD_RECORD": str(links / "record"),
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(subprocess.run(sys.argv[2:], env=os.environ | environment(scratch, sys.argv[1])).returncode)
