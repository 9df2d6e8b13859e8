"""The user's source files: those of the program that ran, and the scripts and notebooks beside it that import them."""

from __future__ import annotations

import ast
import json
import os
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache, cached_property
from importlib.util import decode_source
from pathlib import Path
from typing import TypeVar

from caulk._start import boot

Item = TypeVar("Item")
ENDINGS = (".py", ".ipynb")
ROOT_MARKS = (".git", "pyproject.toml", "setup.py")
NOT_PROJECT = {"__pycache__", "node_modules", "site-packages", "dist-packages", "pyvenv.cfg", "conda-meta"}
DATA_FOLDER_SIZE, MAX_ENTRIES = 500, 200_000
LOADERS = ("import_module", "__import__", "run_module", "run_path", "spec_from_file_location")
ANY_MODULE = "*"
NOT_PYTHON = (SyntaxError, ValueError, LookupError, RecursionError)


def is_users(path: str) -> bool:
    """Under its real name too, because a patch goes through a link."""
    return os.path.isfile(path) and all(map(is_users_name, {os.path.abspath(path), os.path.realpath(path)}))


@cache
def is_users_name(path: str) -> bool:
    return bool(boot.capture_module().is_user_file(path))


def identity(path: str) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_dev, status.st_ino


def root_above(folder: str) -> str:
    """The top of its repository, or else the folder from which its package is imported."""
    above = [Path(folder), *Path(folder).parents]
    tops = [str(each) for each in above if any(os.path.exists(each / mark) for mark in ROOT_MARKS)]
    return tops[0] if tops else str(next((a for a in above if not os.path.exists(a / "__init__.py")), folder))


def files_under(root: str) -> Iterator[str]:
    """The nearest first. Environments, hidden folders and large folders without source are left out."""
    waiting, count = deque([root]), 0
    while waiting and count < MAX_ENTRIES:
        with suppress(OSError):
            folder = waiting.popleft()
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
            count += len(entries)
            if folder != root and any(entry.name in ("pyvenv.cfg", "conda-meta") for entry in entries):
                continue
            found = [entry.path for entry in entries if entry.name.endswith(ENDINGS)]
            yield from found
            if found or len(entries) < DATA_FOLDER_SIZE:
                inner = (entry for entry in entries if entry.name[0] != "." and entry.name not in NOT_PROJECT)
                waiting += (entry.path for entry in inner if entry.is_dir(follow_symlinks=False))


def notebook_code(text: bytes) -> str:
    """Its cells as one module. `%run` counts as an import, and other commands of IPython's as nothing."""
    cells = []
    for cell in json.loads(text)["cells"]:
        source = "".join(cell["source"]) if cell["cell_type"] == "code" else ""
        source = re.sub(r"(?m)^([ \t]*)%run (?:-\w+ +)*(\S+).*", lambda m: f"{m[1]}run_path({m[2]!r})", source)
        source = re.sub(r"(?m)^([ \t]*)%time(?:it)? +(?:-\w+ *\d* +)*", r"\1", source)
        source = re.sub(r"(?m)^([ \t]*)(?:\w+ *= *)?[%!][%\w./].*", r"\1pass", source)
        with suppress(*NOT_PYTHON):
            ast.parse(source)
            cells.append(source)
    return "\n".join([*cells, ""])


def imported_names(tree: ast.AST) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module or ''}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith(LOADERS):
            for arg in node.args[:2] if "location" in ast.unparse(node.func) else node.args[:1]:
                name = arg.value if isinstance(arg, ast.Constant) else ANY_MODULE
                yield str(name).removesuffix(".py").replace("/", ".")


def module_path(path: str) -> str:
    """`/a/b` for both /a/b.py and /a/b/__init__.py."""
    return path.removesuffix(".py").removesuffix("/__init__")


def closure(starts: Iterable[Item], neighbours: Callable[[Item], Iterable[Item]]) -> set[Item]:
    found, waiting = set(), list(starts)
    while waiting:
        if (item := waiting.pop()) not in found:
            found.add(item)
            waiting += neighbours(item)
    return found


class Sources:
    def __init__(self, folder: str, patched: dict[str, str]) -> None:
        self.folder, self.patched = folder, patched
        self.paths: dict[tuple[int, int], str] = {}  # the first name by which each file was met
        self.texts: dict[str, bytes] = {}
        self.decoded: dict[str, str] = {}  # empty for a file that Python could not read either
        self.program: set[str] = set()  # what a trial imported, or may import later
        self.scripts: set[str | None] = set()  # those that it ran as __main__, which are nobody's plug-in
        self.installed: set[str] = set()  # the files of a package that count, for a patch that is meant for its makers
        self.imports = cache(self.find_imports)
        self.users_of = cache(self.find_users)

    def read(self, path: str) -> str | None:
        """The file's one name, or None if it is not the user's."""
        path = os.path.normpath(path)
        if not (path in self.installed or is_users(path)) or not os.access(path, os.R_OK):
            return None
        path = self.paths.setdefault(identity(path), path)
        if path not in self.texts:
            text = self.texts[path] = Path(self.patched.get(path, path)).read_bytes()
            self.decoded[path] = ""
            with suppress(*NOT_PYTHON, TypeError):
                self.decoded[path] = notebook_code(text) if path.endswith(".ipynb") else decode_source(text)
        return path

    def add_to_program(self, paths: Iterable[str]) -> None:
        """With what they import, since a module that no trial reached may still use a value."""
        self.program |= closure(filter(None, map(self.read, paths)), self.imported_nearby)

    def find_imports(self, path: str) -> set[str]:
        """As the ends of paths: `/a` and `/a/b` for `import a.b`."""
        try:
            names = [name.strip(".").split(".") for name in imported_names(ast.parse(self.decoded[path]))]
        except NOT_PYTHON:
            return set()
        return {"/" + "/".join(parts[:n]) for parts in names for n in range(1, len(parts) + 1)}

    def imported_nearby(self, path: str) -> Iterator[str]:
        for name in self.imports(path):
            for root in (os.path.dirname(path), os.path.dirname(os.path.dirname(path)), self.folder):
                if found := self.read(f"{root}{name}.py") or self.read(f"{root}{name}/__init__.py"):
                    yield found
                    break

    @cached_property
    def everything(self) -> list[str]:
        roots = {root_above(folder) for folder in (self.folder, *map(os.path.dirname, self.program - self.installed))}
        return list(dict.fromkeys(filter(None, (self.read(path) for root in roots for path in files_under(root)))))

    def importers(self, path: str) -> Iterator[str]:
        target = module_path(path)
        stem = os.path.basename(target)
        # Most files need not be parsed: the name is on no line of an import, or of its list in parentheses.
        word = re.escape(stem)
        mention = re.compile(rf"(?m)(?:from|import|run_|location)[^\n]*\b{word}\b|^[\w \t,]*\b{word}\b *(?:[,)]|as |$)")
        for other in self.everything:
            text, folder = self.decoded[other], os.path.dirname(other)
            may_load_it = path not in self.scripts and path.startswith(folder + "/") and any(map(text.count, LOADERS))
            if may_load_it and f"/{ANY_MODULE}" in self.imports(other):
                yield other
            elif stem in text and mention.search(text):
                names = (name for name in self.imports(other) if target.endswith(name))
                yield from [other] if any(self.may_mean(folder, name, path) for name in names) else []

    def may_mean(self, folder: str, name: str, path: str) -> bool:
        """For an import in that folder. A file of that name there comes first, and no package is on the search path."""
        if nearer := self.read(f"{folder}{name}.py"):
            return nearer == path
        root = module_path(path).removesuffix(name)
        return f"{folder}/".startswith(root + "/") or not os.path.exists(f"{root}/__init__.py")

    def find_users(self, path: str) -> set[str]:
        """Every file that may run in one process with this one, beyond the program."""
        return set() if path in self.installed else closure(closure([path], self.importers), self.imported_nearby)
