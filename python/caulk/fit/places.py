"""Changes a setting where the user would: in their own flag, in their config file, and only then in the source.

A value is followed back by its name, and only to a place that has the value which the trial saw.
"""

from __future__ import annotations

import ast
import json
from collections.abc import Iterator

from caulk.fit.changes import Change, Flag, Replacement, add_keyword, replace
from caulk.fit.program import Program, Seen, where
from caulk.fit.sources import Source, key_of, literal

MOST_STEPS_BACK = 5
RECORDS = ("dict", "Namespace", "SimpleNamespace", "Config")

Place = tuple[Source, ast.expr]


def in_python(value: object) -> str:
    return json.dumps(value) if isinstance(value, str) else repr(value)


def is_same(a: object, b: object) -> bool:
    """A framework may keep None as False or "no", and 32 as "32-true"."""
    off = (None, False, "no")
    are_off = any(a is word or a == word == "no" for word in off) and any(
        b is word or b == word == "no" for word in off
    )
    return are_off or (type(a) is type(b) and a == b) or f"{a}-true" == b


def set_input(program: Program, given: Seen, value: object) -> Change | None:
    label, place = given["label"], given["place"]
    if given["kind"] == "config":
        source, (start, end) = program.source(place["file"]), place["span"]
        is_bare = isinstance(value, str) and source.text[start] not in "\"'" and not source.path.endswith(".json")
        text = str(value) if is_bare else json.dumps(value)
        return Change(label.replace(" in ", f": {text} in ", 1), [Replacement(source, start, end, text)])
    if given["kind"] == "constant":
        return next(follow_name(program, given["key"], given["value"], value, 0), None)
    spellings = tuple(place.get("spellings", [label]))
    if place.get("is_switch"):
        return Change(label, [Flag(spellings, (label,), False)]) if value is True else None
    return Change(f"{label}{' ' if label.startswith('-') else '='}{value}", [Flag(spellings, (label, str(value)))])


def arguments_for(program: Program, function: ast.FunctionDef, owner: str, key: str) -> Iterator[Place]:
    """What callers give for a parameter, and then its default."""
    positional = [parameter.arg for parameter in function.args.posonlyargs + function.args.args]
    given = positional[positional[:1] in (["self"], ["cls"]) :]
    for source, call in program.calls_named(owner if function.name == "__init__" else function.name):
        by_name = {keyword.arg: keyword.value for keyword in call.keywords} | dict(zip(given, call.args, strict=False))
        yield from [(source, by_name[key])] if key in by_name else []


def definitions(program: Program, key: str) -> Iterator[Place]:
    """All that gives something of that name a value, with the defaults last."""
    defaults: list[Place] = []
    for source, node in program.nodes():
        if isinstance(node, ast.Assign):
            # In `BATCH = WIDTH = 1024`, the value is another name's too.
            for target in node.targets if len({key_of(name) for name in node.targets}) == 1 else ():
                are_pairs = isinstance(target, ast.Tuple) and isinstance(node.value, ast.Tuple)
                pairs = zip(
                    *(getattr(side, "elts", [side]) if are_pairs else [side] for side in (target, node.value)),
                    strict=False,
                )
                yield from ((source, value) for name, value in pairs if key_of(name) == key)
        elif isinstance(node, ast.AnnAssign) and node.value and key_of(node.target) == key:
            defaults.append((source, node.value))
        elif isinstance(node, ast.Dict):
            pairs = zip(node.keys, node.values, strict=True)
            yield from ((source, value) for name, value in pairs if name and literal(name) == key)
        elif isinstance(node, ast.Call) and key_of(node.func).endswith(RECORDS):
            yield from ((source, keyword.value) for keyword in node.keywords if keyword.arg == key)
        for function in getattr(node, "body", ()) if isinstance(node, (ast.Module, ast.ClassDef)) else ():
            if isinstance(function, ast.FunctionDef):
                signature = function.args
                yield from arguments_for(program, function, getattr(node, "name", ""), key)
                parameters = [*zip(reversed(signature.args), reversed(signature.defaults), strict=False)]
                parameters += [
                    (name, value)
                    for name, value in zip(signature.kwonlyargs, signature.kw_defaults, strict=True)
                    if value
                ]
                defaults += [(source, value) for name, value in parameters if name.arg == key]
    yield from defaults


def follow_name(program: Program, key: str, old: object, new: object, steps: int) -> Iterator[Change]:
    for source, value in definitions(program, key):
        if is_same(literal(value), old):
            label = f"{key} = {in_python(new)} ({where(source, value)})"
            yield Change(label, [replace(source, value, in_python(new))])
        else:
            yield from follow(program, value, old, new, steps + 1)


def follow(program: Program, node: ast.expr, old: object, new: object, steps: int = 0) -> Iterator[Change]:
    if isinstance(node, ast.Call) and key_of(node.func) in ("int", "bool", "str") and node.args:
        node = node.args[0]
    key, code = key_of(node), ast.unparse(node)
    if not key or steps > MOST_STEPS_BACK:
        return
    feeds = [g for g in program.inputs if g["kind"] != "constant" and g["key"] == key and is_same(g["value"], old)]
    # Of several keys of one name, the one whose section the code names.
    feeds.sort(key=lambda g: (g["kind"] == "config", g["place"].get("section", "").rpartition(".")[2] not in code))
    yield from filter(None, (set_input(program, given, new) for given in feeds))
    yield from follow_name(program, key, old, new, steps)


def set_at_call(
    program: Program, site: tuple[Source, ast.Call], keywords: list[str], old: object, new: object, position: int = -1
) -> list[Change]:
    """At most two ways: where the value comes from, and then in the call itself."""
    source, call = site
    given = next((keyword for keyword in call.keywords if keyword.arg in keywords), None)
    name = given.arg if given and given.arg else keywords[0]
    value = given.value if given else call.args[position] if 0 <= position < len(call.args) else None
    label = f"{name}={in_python(new)} ({where(source, call)})"
    if value:
        origin = next(follow(program, value, old, new), None)
        return [*filter(None, [origin]), Change(label, [replace(source, value, in_python(new))])]
    added = Change(label, [add_keyword(source, call, f"{name}={in_python(new)}")])
    if all(keyword.arg for keyword in call.keywords):
        return [added]
    origins = (change for key in keywords for change in follow(program, ast.Name(key), old, new))
    return [next(origins, added)]


def beside_its_kin(program: Program, setting: Seen, new: object) -> Iterator[Change]:
    """A framework that reads a config file itself takes a new key there, beside another of its own."""
    rows = (row["edit"] for row in program.survey["settings"] if row["edit"].get("call") == setting["edit"]["call"])
    kin = {keyword for row in rows for keyword in row["keywords"]}
    for given in program.inputs:
        if given["kind"] == "config" and given["key"] in kin and not given["place"]["file"].endswith(".toml"):
            source, key = program.source(given["place"]["file"]), setting["edit"]["keywords"][0]
            start = source.text.rindex(given["key"], 0, given["place"]["span"][0])
            start -= source.text[start - 1 : start] in ('"', "'")
            indent = source.text[source.text.rfind("\n", 0, start) + 1 : start]
            is_inline = source.path.endswith(".json") or bool(indent.strip())
            entry = f'"{key}": {json.dumps(new)},' if is_inline else f"{key}: {json.dumps(new)}"
            text = entry + (" " if indent.strip() else source.newline + indent)
            label = given["label"].replace(given["key"], f"{key}: {json.dumps(new)}", 1)
            yield Change(label, [Replacement(source, start, start, text)])


def site_of(program: Program, setting: Seen) -> tuple[Source, ast.Call] | None:
    kind = setting["edit"]["call"]
    if kind == "DataLoader":
        stacks = [loader["stack"] for loader in program.survey["loaders"] if loader["is_main"]]
        return program.call_on(stacks[0], "Loader") if stacks else None
    return next(iter(program.calls_named(kind, *["DDP"] * (kind == "DistributedDataParallel"))), None)


def set_setting(program: Program, setting: Seen, new: object) -> list[Change]:
    """The ways to give a framework's setting a value, the best first."""
    old, edit = setting["value"], setting["edit"]
    if "call" not in edit:
        own = (given for given in program.inputs if given["label"] == setting["name"] and is_same(given["value"], old))
        return list(filter(None, (set_input(program, given, new) for given in own)))[:1]
    if site := site_of(program, setting):
        return set_at_call(program, site, edit["keywords"], old, new, 1 if edit["keywords"] == ["batch_size"] else -1)
    named = [g for g in program.inputs if g["key"] in edit["keywords"] or g["label"] == setting["source"]]
    changes = [set_input(program, given, new) for given in named if is_same(given["value"], old)]
    return list(filter(None, changes))[:1] or list(beside_its_kin(program, setting, new))[:1]
