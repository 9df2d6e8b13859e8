"""What caulk, memray and torch.profiler cost a program's loop.

    python bench/cost.py                        # the programs in programs.py
    python bench/cost.py --gpu                  # those of them that need a GPU, and transformers
    python bench/cost.py FOLDER --tools caulk   # each FOLDER/*.py, which takes a scale and prints as those do

Run it with the Python that has caulk and torch, and memray if it is wanted. A figure is the loop's
processor time under the tool over that of a plain run beside it. The other tools record far more, so they get shorter
loops. It fails if caulk misses a target, changes a result or misjudges a program.
"""

import argparse
import re
import statistics
import sys
import tempfile
from pathlib import Path

from pairs import UNDER_CAULK, RunError, keep_to_one_core, read_report, run_together
from programs import HEALTHY, LEAKING, ON_A_GPU

TARGET = 1.05
PEERS = ("memray", "torch.profiler")
# Under these the program leaves at once: what they do afterwards can take minutes, and is no part of the loop.
LEAVE = "\nimport posix, sys\nsys.stdout.flush()\nposix._exit(0)\n"

PROFILER = """
import runpy, sys, torch
del sys.argv[0]
with torch.profiler.profile(profile_memory=True):
    runpy.run_path(sys.argv[0], run_name="__main__")
"""
LAUNCHERS = {
    "plain": [sys.executable],
    "caulk": UNDER_CAULK,
    "memray": [sys.executable, "-m", "memray", "run", "--quiet", "--follow-fork", "--output", "memray.bin"],
    "torch.profiler": [sys.executable, "-c", PROFILER],
}


def loop_of(output: str) -> tuple[float, str]:
    found = re.search(r"^loop (\S+) loss (\S+)", output, re.MULTILINE)
    if not found:
        raise RunError(f"the program did not print `loop SECONDS loss VALUE`, but {output[-200:]!r}")
    return float(found[1]), found[2]


def measure(tool: str, source: str, scale: float, verdict: str, timeout: float) -> tuple[float, float]:
    """The ratio, and the plain loop's seconds."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "train.py").write_text(source + LEAVE if tool in PEERS else source)
        commands = ([*LAUNCHERS[launcher], "train.py", str(scale)] for launcher in ("plain", tool))
        (plain, expected), (watched, loss) = map(loop_of, run_together(folder, *commands, timeout=timeout))
        if loss != expected:
            raise RunError(f"the loss changed from {expected} to {loss}")
        report = read_report(folder) if tool == "caulk" else None
        if report and (report["verdict"] != verdict or report["blind_spots"]):
            raise RunError(f"the verdict is {report['verdict']}, with the blind spots {report['blind_spots']}")
    return watched / plain, plain


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", nargs="?", type=Path, help="healthy programs to time in place of the built-in ones")
    parser.add_argument("--gpu", action="store_true", help="time the programs that need a GPU")
    parser.add_argument("--tools", nargs="+", choices=LAUNCHERS, default=list(LAUNCHERS), help="plain shows the noise")
    parser.add_argument("--only", default="", metavar="REGEX", help="the programs whose names match")
    parser.add_argument("--pairs", type=int, default=5, help="for plain and caulk (default: %(default)s)")
    parser.add_argument("--scale", type=float, default=4, help="for plain and caulk (default: %(default)s)")
    parser.add_argument("--peer-pairs", type=int, default=1, help="for the other tools (default: %(default)s)")
    parser.add_argument("--peer-scale", type=float, default=0.5, help="for the other tools (default: %(default)s)")
    parser.add_argument("--timeout", type=float, default=900, help="seconds for one run (default: %(default)s)")
    options = parser.parse_args()
    if min(options.pairs, options.peer_pairs, options.scale, options.peer_scale) <= 0:
        parser.error("pairs and scales must be above 0")
    found = {path.stem: path.read_text() for path in sorted(options.folder.glob("*.py"))} if options.folder else None
    programs = found if found is not None else ON_A_GPU if options.gpu else HEALTHY | LEAKING
    options.programs = {name: source for name, source in programs.items() if re.search(options.only, name)}
    if not options.programs:
        parser.error("there is no such program")
    return options


def main() -> int:
    options = parse_options()
    keep_to_one_core()
    has_missed = False
    for name, source in options.programs.items():
        verdict = "growing" if source in LEAKING.values() else "steady"
        for tool in options.tools:
            is_peer = tool in PEERS
            pairs, scale = (options.peer_pairs, options.peer_scale) if is_peer else (options.pairs, options.scale)
            try:
                runs = [measure(tool, source, scale, verdict, options.timeout) for _ in range(pairs)]
            except RunError as error:
                print(f"{name}, {tool}: failed: {error}", flush=True)
                has_missed |= tool == "caulk"
                continue
            ratios, seconds = zip(*runs, strict=True)
            ratio = statistics.median(ratios)
            misses = tool == "caulk" and ratio > TARGET
            has_missed |= misses
            print(
                f"{name}, {tool}: {ratio:.3f}x ({min(ratios):.3f} to {max(ratios):.3f}; {pairs} x "
                f"{statistics.median(seconds):.1f} s){f', over {TARGET}' if misses else ''}",
                flush=True,
            )
    return int(has_missed)


if __name__ == "__main__":
    sys.exit(main())
