"""The few files of an installed package that a patch for its makers has to take into account."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from os.path import commonpath
from pathlib import Path

MAX_FILES = 12


def root_of(path: str) -> str:
    """The folder that it was installed into. From there, a path is usually the one in the package's repository."""
    folders = Path(path).parents
    records = (folder for folder in folders if any(folder.glob("*.dist-info")) or any(folder.glob("*.egg-info")))
    plain = (folder for folder in folders if not (folder / "__init__.py").exists())
    return str(next(records, None) or next(plain))


def files_naming(path: str, names: Collection[str]) -> list[str]:
    """The package's other files that read one of these as an attribute, or import it, the nearest first."""
    root = Path(root_of(path))
    either = "|".join(map(re.escape, names))
    mention = re.compile(rf"(?:\.|\bimport [\w, ]*)\b(?:{either})\b".encode())

    def matches() -> Iterator[str]:
        for other in (root / Path(path).relative_to(root).parts[0]).rglob("*.py") if names else ():
            with suppress(OSError):
                if str(other) != path and mention.search(other.read_bytes()):
                    yield str(other)

    return sorted(matches(), key=lambda other: (-len(commonpath([path, other])), other))
