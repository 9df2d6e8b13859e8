"""Finds the program's own inputs that may feed a setting: its flags, the keys of its config files, its constants."""

from __future__ import annotations

import os
import re
import sys
from types import CodeType, SimpleNamespace

from caulk_frameworks import attributes, has_bfloat16

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator
    from typing import Any

CONFIG_SUFFIXES = (".yaml", ".yml", ".json", ".toml")
LARGEST_CONFIG, MOST_CONFIGS = 100_000, 8
# YAML, JSON and TOML all write a plain value after its key, and an edit must keep the rest of the file as it is.
ENTRY = r"""(?m)(?:^|[{,])[ \t-]*["'\[]?([\w.-]+)["']?[ \t]*[:=\]][ \t]*("[^"\n]*"|'[^'\n]*'|[^\s,#}\[{]*)"""
COMMENT = r"""(?:[^"'#]|"[^"]*"|'[^']*')*#"""
EVALUATION = r"(?i)(?<![a-z])(eval|val|test|dev(?!ice)|infer|predict)"
RECORD = r"(?i)(config|cfg|conf|args|arguments|params|options|opts?|settings)$"
# What programs call the inputs for each knob.
NAMES = {
    "batch": r"(?i)(^|[_.-])(bs|bsz|batch|(micro|mini)?batch[_-]?size)([_-]per[_-]\w+)?$",
    "accumulation": r"(?i)^(?!eval).*(accum|grad[_-]?acc)",
    "checkpointing": r"(?i)(grad|act)\w*[_-](checkpoint|ckpt)(ing|s)?$|(^|[_-])checkpointing$|^checkpoint[_-]act",
    "autocast": r"(?i)^(use[_-])?(amp|bf16|autocast|mixed[_-]precision|precision)$",
    "8-bit-state": r"(?i)8[_-]?bit[_-]?(adam|optim)|(adamw?|optim\w*)[_-]?8[_-]?bit",
}


class Input:
    def __init__(self, kind: str, key: str, value: object, label: str, **place: object):
        """`kind` is flag, word, config or constant, and `place` is what an edit needs."""
        self.kind, self.key, self.value, self.label, self.place = kind, key, value, label, place

    def is_for(self, knob: str) -> bool:
        pattern = NAMES.get(knob.removeprefix("eval-"))
        if not pattern or not re.search(pattern, self.key) or ("bf16" in self.key and not has_bfloat16()):
            return False
        return bool(re.search(EVALUATION, f"{self.place.get('section', '')} {self.key}")) == knob.startswith("eval-")


def is_plain(value: object) -> bool:
    return value is None or type(value) in (bool, int, float, str)


def parse_value(text: str) -> object:
    words: dict[str, object] = {"true": True, "false": False, "null": None}
    if re.fullmatch(r"\d{1,18}", text):
        return int(text)
    return words.get(text.lower(), text.strip("\"'"))


def strings_in(code: CodeType) -> Iterator[str]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from strings_in(constant)
        elif isinstance(constant, str):
            yield constant


def strings_of_script() -> list[str]:
    frame: Any = sys._getframe()
    script = None
    while frame:
        script = frame.f_code if frame.f_globals.get("__name__") == "__main__" else script
        frame = frame.f_back
    return list(strings_in(script)) if script else []


def flags(parsers: Iterable[Any], namespaces: Iterable[Any], strings: list[str]) -> Iterator[Input]:
    """A parser is often gone by now, but the script still has the spelling."""
    actions = [attributes(action) for parser in parsers for action in attributes(parser).get("_actions", ())]
    options = {action.get("dest"): action for action in actions if action.get("option_strings")}
    for namespace in namespaces:
        for key, value in list(attributes(namespace).items()):
            action = options.get(key, {})
            guesses = [option for option in (f"--{key}", f"--{key}".replace("_", "-")) if option in strings]
            spellings = action.get("option_strings", guesses)
            if spellings and is_plain(value):
                label = next((option for option in spellings if option.startswith("--")), spellings[0])
                is_switch = action.get("nargs") == 0
                yield Input("flag", key, value, label, spellings=list(spellings), is_switch=is_switch)


def words() -> Iterator[Input]:
    """What was typed for a parser that is not argparse: `--name 8`, `--name=8`, or Hydra's `data.name=8`."""
    for word, following in zip(sys.argv[1:], [*sys.argv[2:], ""], strict=False):
        name, equals, text = word.partition("=")
        if equals or (word.startswith("--") and not following.startswith("--")):
            key = name.lstrip("-+").rpartition(".")[2].replace("-", "_")
            yield Input("word", key, parse_value(text if equals else following), name, section=name)


def entries(path: str) -> Iterator[Input]:
    try:
        if not os.path.isfile(path) or os.path.getsize(path) > LARGEST_CONFIG:
            return
        with open(path, encoding="utf-8", newline="") as file:
            text = file.read()
    except (OSError, ValueError):
        return
    sections: list[tuple[int, str]] = []
    for found in re.finditer(ENTRY, text):
        column = found.start(1) - text.rfind("\n", 0, found.start(1))
        if not path.endswith(".json") and re.match(COMMENT, text[found.start(1) - column + 1 : found.start(1)]):
            continue
        while sections and sections[-1][0] >= column:
            sections.pop()
        if not found[2]:
            sections.append((0 if found[0].endswith("]") else column, found[1]))
            continue
        label, section = f"{found[1]} in {os.path.basename(path)}", ".".join(name for _, name in sections)
        yield Input("config", found[1], parse_value(found[2]), label, file=path, span=found.span(2), section=section)


def record_classes() -> list[type]:
    """The script's own classes of settings, such as a dataclass `Config`."""
    found = []
    for name, kind in list(attributes(sys.modules.get("__main__")).items()):
        if issubclass(type(kind), type) and re.search(RECORD, name):
            file = attributes(sys.modules.get(kind.__module__)).get("__file__")
            found += [kind] * (type(file) is str and sys.modules["caulk._capture"].is_user_file(file))
    return found


def fields(objects: Iterable[Any]) -> Iterator[Input]:
    """A class's own values count only if it has no instance, which may have others."""
    tables = [
        attributes(value)
        for name, value in list(attributes(sys.modules.get("__main__")).items())
        if re.search(RECORD, name) and type(value) in (dict, SimpleNamespace)
    ]
    for kind in record_classes():
        instances = [thing for thing in objects if type(thing) is kind]
        tables += [dict(vars(kind)) | attributes(thing) for thing in instances[:1] or [None]]
    for table in tables:
        found = (Input("constant", key, value, key) for key, value in list(table.items()) if type(key) is str)
        yield from (given for given in found if type(given.value) in (bool, int))


def find(
    parsers: Iterable[Any], namespaces: Iterable[Any], objects: list[Any], opened: Iterable[str] = ()
) -> list[Input]:
    """In the order in which they override one another. `objects` has the instances of `record_classes`."""
    strings = strings_of_script()
    found = [*flags(parsers, namespaces, strings), *words()]
    names = [*opened, *sys.argv[1:], *(given.value for given in found), *strings]
    paths = (os.path.abspath(name) for name in names if isinstance(name, str) and name.endswith(CONFIG_SUFFIXES))
    for path in list(dict.fromkeys(filter(os.path.isfile, paths)))[:MOST_CONFIGS]:
        found += entries(path)
    constants = list(attributes(sys.modules.get("__main__")).items())
    found += [Input("constant", key, value, key) for key, value in constants if type(value) in (bool, int)]
    return [*found, *fields(objects)]
