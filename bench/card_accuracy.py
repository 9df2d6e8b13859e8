"""Compares the simulated card with real GPUs: with figures that others published, or with the GPU of this machine.

The median error must be at most 0.5%, and nine figures in ten within 3%.
"""

import argparse
import importlib.util
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pairs import CAULK

PUBLISHED = Path(__file__).resolve().parents[1] / "tests" / "card" / "measured"
MODELS = Path(__file__).resolve().with_name("card_models.py")
MEDIAN, EACH, SHARE = 0.005, 0.03, 0.9
SECONDS_A_RUN = 200

Row = dict[str, Any]


def lines_printed(*command: str | Path) -> list[str]:
    """A run that fails or hangs keeps what it had printed."""
    with tempfile.TemporaryDirectory() as folder:
        limited = ["timeout", "--kill-after=10", str(SECONDS_A_RUN), *command]
        environment = os.environ | {"XDG_CACHE_HOME": folder}
        done = subprocess.run(limited, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        print(f"{command[-1]} ended with status {done.returncode}:\n{done.stderr[-1000:]}", file=sys.stderr)
    return done.stdout.splitlines()


def simulate(card: str, program: Path) -> list[str]:
    return lines_printed(CAULK, "run", "--simulate", card, "--to-end", program)


def compare(name: str, real: int, simulated: int | None, resolution: int = 0) -> Row:
    error = 1 if simulated is None else max(0, abs(simulated - real) - resolution) / real
    print(f"{name:<38} {real:>15,} {'failed' if simulated is None else f'{simulated:,}':>15} {error:8.2%}", flush=True)
    return {"name": name, "real": real, "simulated": simulated, "error": error}


def against_published() -> Iterator[Row]:
    for folder in sorted(PUBLISHED.iterdir()):
        case = json.loads((folder / "expect.json").read_text())
        if missing := [package for package in case["needs"] if not importlib.util.find_spec(package)]:
            print(f"{folder.name:<38} left out: it needs {' and '.join(missing)}")
            continue
        last = "".join(simulate(case["card"], folder / "train.py")[-1:])
        yield compare(folder.name, case["bytes"], int(last) if last.isdigit() else None, case["resolution"])


def by_name(lines: list[str]) -> dict[str, Row]:
    return {row["name"]: row for row in (json.loads(line) for line in lines if line.startswith("{"))}


def against_this_gpu(results: Row) -> Iterator[Row]:
    real = by_name(lines_printed(sys.executable, MODELS))
    if "gpu" not in real:
        sys.exit("card_accuracy: this PyTorch can use no GPU here")
    gpu = real.pop("gpu")
    simulated = by_name(simulate(gpu["card"], MODELS))
    results |= {"gpu": gpu, "models": {"real": real, "simulated": simulated}}
    for name, figures in real.items():
        for figure in ("allocated", "reserved"):
            if figure in figures:
                yield compare(f"{name}, {figure}", figures[figure], simulated.get(name, {}).get(figure))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpu", action="store_true", help="run bench/card_models.py on this machine's GPU")
    parser.add_argument("--json", type=Path, help="write the figures to this file")
    parser.add_argument("--tests", type=Path, help="pytest's output, to keep in that file too")
    args = parser.parse_args()
    results: Row = {"tests": args.tests.read_text().splitlines()} if args.tests else {}
    print(f"{'':<38} {'real':>15} {'simulated':>15} {'error':>8}")
    results["figures"] = list(against_this_gpu(results) if args.gpu else against_published())
    errors = [row["error"] for row in results["figures"]] or [1]
    median, near = statistics.median(errors), sum(error <= EACH for error in errors)
    print(f"{near} of {len(errors)} within {EACH:.0%}; median error {median:.2%}")
    if args.json:
        args.json.write_text(json.dumps(results | {"median_error": median}, indent=1) + "\n")
    return int(median > MEDIAN or near < SHARE * len(errors))


if __name__ == "__main__":
    sys.exit(main())
