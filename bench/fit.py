"""The time of `caulk fit` for LoRA on an 8B model, from start to table: `python bench/fit.py`.

It needs a CUDA build of PyTorch, transformers, accelerate and peft. The exit status is 1 if the target is missed.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CAULK = Path(sys.executable).with_name("caulk")
LORA = Path(__file__).resolve().parent.parent / "examples/finetune_lora.py"
SECONDS = 180


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        start = time.monotonic()
        subprocess.run([CAULK, "fit", "--simulate", "rtx-4090", "--json", "fit.json", LORA], cwd=folder, check=False)
        seconds = time.monotonic() - start
        answer = json.loads(Path(folder, "fit.json").read_text())
    ways = sum(option["fits"] for option in answer["options"])
    is_met = ways > 0 and seconds <= SECONDS
    processor = os.times().children_user + os.times().children_system
    print(f"{'ok  ' if is_met else 'MISS'} {seconds:.0f} s of {SECONDS} ({processor:.0f} s of processor)", end="; ")
    print(f"{answer['runs']} runs, {ways} options")
    return not is_met


if __name__ == "__main__":
    sys.exit(main())
