"""Uses the Python API as a program would, many times in one process. Prints each check's failure, or null, as JSON."""

import json
import sys
import traceback
from importlib import import_module
from pathlib import Path


def main():
    failures = {}
    for topic in ["first_use", *sorted(path.stem for path in Path(__file__).parent.glob("[!_]*.py"))]:
        for name, check in vars(import_module(topic)).items():
            if name.startswith("check_") and name in (sys.argv[1:] or [name]) and name not in failures:
                try:
                    check()
                    failures[name] = None
                except Exception:
                    failures[name] = traceback.format_exc()
    print(json.dumps(failures))


main()
