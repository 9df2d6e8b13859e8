"""Changes to a model and its optimizer, in the statements that make them."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from caulk.fit.changes import Change, Conflict, Edit, Import, add_keyword, after, before, replace
from caulk.fit.program import Move, Program, Seen, where
from caulk.fit.sources import DEFINITIONS, Source, key_of, names

CHECKPOINTED = "functools.partial(torch.utils.checkpoint.checkpoint{}, use_reentrant=False)"
CHUNKED_LOSS = '''
def loss_in_chunks(logits, labels, num_items_in_batch=None, shift_labels=None, **_):
\t"""The model's own loss, with the logits of only 512 tokens in float32 at a time."""
\tif shift_labels is None:
\t\tshift_labels = torch.nn.functional.pad(labels[..., 1:], (0, 1), value=-100)
\ttargets = shift_labels.flatten().to(logits.device)

\tdef summed(scores, wanted):
\t\treturn torch.nn.functional.cross_entropy(scores.float(), wanted, reduction="sum")

\tchunks = zip(logits.flatten(0, -2).split(512), targets.split(512))
\ttotal = sum(torch.utils.checkpoint.checkpoint(summed, *chunk, use_reentrant=False) for chunk in chunks)
\treturn total / ((targets != -100).sum() if num_items_in_batch is None else num_items_in_batch)

'''
# Those that both Adam and its replacements take.
SHARED_KEYWORDS = {
    "8-bit-state": ("params", "lr", "betas", "eps", "weight_decay"),
    "factored-state": ("params", "lr", "weight_decay"),
}


def once_it_exists(program: Program, place: Seen, label: str, lines: list[str], *modules: str) -> Change:
    """Adds lines after the last statement that binds the model's name, which is run once for each model."""
    source, name = program.source(place["file"]), place["name"]
    path = source.path_in_function(place["line"])
    earlier = [line for block, at in path for line in block[:at] if not isinstance(line, DEFINITIONS)]
    anchor = next((line for line in reversed(earlier) if name in names(ast.Store, line)), None)
    if not anchor and name == "self":
        classes = [block[at] for block, at in source.path_to(place["line"]) if isinstance(block[at], ast.ClassDef)]
        methods = (line for kind in classes[-1:] for line in ast.iter_child_nodes(kind))
        anchor = next((m.body[-1] for m in methods if isinstance(m, ast.FunctionDef) and m.name == "__init__"), None)
    if not anchor and (name == "self" or not path):
        raise Conflict("the model is made where no line can be added")
    added = after(source, anchor, *lines) if anchor else before(source, path[0][0][path[0][1]], *lines)
    edits: list[Edit] = [added, *(Import(source, module, added.first) for module in modules)]
    return Change(f"{label} ({where(source, anchor or path[0][0][path[0][1]])})", edits)


def effect_of_checkpointing(program: Program) -> tuple[str, str]:
    has_statistics = program.backbone["model"]["has_batch_norm"]
    return ("changed", "batch norm's running statistics are updated twice a step") if has_statistics else ("same", "")


def by_own_switch(program: Program) -> Iterator[Move]:
    """transformers and diffusers checkpoint only in training mode."""
    switches = [(place, method) for place, method in program.backbone["model"]["switches"] if place]
    if switches and program.backbone["is_training"]:
        calls = [(place, f"{place['expression']}.{method}()") for place, method in switches]
        change = sum((once_it_exists(program, place, call, [call]) for place, call in calls), Change(""))
        yield Move("checkpointing", change, *effect_of_checkpointing(program), setting="model.checkpointing")


def by_wrapping_blocks(program: Program) -> Iterator[Move]:
    model = program.backbone["model"]
    name = model["place"]["expression"] if model["place"] else ""
    blocks = [("*" if count else "") + name + path for path, count in model["blocks"]]
    if blocks and name and (len(blocks) > 1 or blocks[0][0] == "*"):
        listed = f"({', '.join(blocks)})" if len(blocks) > 1 else blocks[0][1:]
        label = f"checkpoint the blocks of {name if len(blocks) > 1 else listed}"
        taken = {
            node.id for node in ast.walk(program.source(model["place"]["file"]).tree) if isinstance(node, ast.Name)
        }
        each = "each_block" if "block" in taken else "block"
        lines = [f"for {each} in {listed}:", f"\t{each}.forward = " + CHECKPOINTED.format(f", {each}.forward")]
    elif model["layers"] > 3:
        label = f"checkpoint {name} in segments"
        lines = [f"{name}.forward = " + CHECKPOINTED.format(f"_sequential, {name}, {round(model['layers'] ** 0.5)}")]
    else:
        return
    change = once_it_exists(program, model["place"], label, lines, "functools", "torch.utils.checkpoint")
    yield Move("checkpointing", change, *effect_of_checkpointing(program))


def unoptimized_modules(program: Program) -> Iterator[tuple[Seen, str]]:
    """A backbone or a teacher that takes gradients: where the program has a name for it, and its expression."""
    place = program.backbone["model"]["place"]
    for setting in program.settings("freezing") if place else ():
        # A trainer's step may call the backbone by itself.
        yield place, place["expression"].removesuffix(setting["edit"]["path"]) + setting["edit"]["path"]
    kinds = [fact["value"] for fact in program.settings("fact") if fact["name"] == "unoptimized model"]
    used = [call["model"] for call in program.calls if call["is_used"] and call["trains"]]
    teachers = [model for model in used if model["kind"] in kinds and model["place"]]
    if len(teachers) == 1 < len(used):
        yield teachers[0]["place"], teachers[0]["place"]["expression"]


def frozen_modules(program: Program) -> Iterator[Move]:
    """Not where a later stage may hand them to an optimizer."""
    if len(program.survey["optimizers"]) != 1 or program.calls_named("add_param_group"):
        return
    is_clipped = any("clip" in source.text for source in program.scripts)
    effect = ("changed", "its gradients no longer count where they are clipped") if is_clipped else ("same", "")
    for place, expression in unoptimized_modules(program):
        line = f"{expression}.requires_grad_(False)"
        yield Move("freezing", once_it_exists(program, place, line, [line]), *effect)


def chunked_loss(program: Program) -> Iterator[Move]:
    model = program.backbone["model"]
    has_loss = program.trains or any(
        isinstance(node, ast.keyword) and node.arg == "labels" for _, node in program.nodes()
    )
    if has_loss and model["has_causal_loss"] and (place := model["pretrained"]):
        lines = [*CHUNKED_LOSS.splitlines(), f"{place['expression']}.loss_function = loss_in_chunks"]
        yield Move(
            "loss", once_it_exists(program, place, "the loss in chunks", lines, "torch.utils.checkpoint"), "rounding"
        )


def sliced_autoencoder(program: Program) -> Iterator[Move]:
    for call in program.calls:
        if not (place := call["model"]["autoencoder"]):
            continue
        if call["is_recorded"] and program.trains:
            line = f"{place['expression']}.enable_gradient_checkpointing()"
            yield Move("decoder-checkpointing", once_it_exists(program, place, line, [line]), "same")
            continue
        slicing, tiling = (f"{place['expression']}.enable_{way}()" for way in ("slicing", "tiling"))
        share = 1 / max(call["rows"], 1)
        if share < 1:
            yield Move("slicing", once_it_exists(program, place, slicing, [slicing]), "rounding", turn=share)
        lines = [slicing] * (share < 1) + [tiling]
        change = once_it_exists(program, place, ", ".join(lines), lines)
        yield Move("slicing", change, "changed", "the tiles are blended where they overlap", turn=share / 4)


def with_keyword(source: Source, call: ast.Call, keywords: tuple[str, ...], value: str, *modules: str) -> Change:
    given = next((keyword for keyword in call.keywords if keyword.arg in keywords), None)
    text = f"{given.arg if given else keywords[0]}={value}"
    edit = replace(source, given, text) if given else add_keyword(source, call, text)
    return Change(f"{text} ({where(source, call)})", [edit, *(Import(source, name, call.lineno) for name in modules)])


def loading_calls(program: Program, *methods: str) -> list[tuple[Source, ast.Call]]:
    """Those that make a model, and not a tokenizer or a configuration."""
    others = ("Tokenizer", "Config", "Processor", "Extractor", "Scheduler", "PeftModel")
    calls = program.calls_named(*methods)
    return [
        (s, call) for s, call in calls if not any(word in key_of(getattr(call.func, "value", call)) for word in others)
    ]


def at_loading(
    program: Program, methods: tuple[str, ...], keywords: tuple[str, ...], value: str, *modules: str
) -> Change:
    changes = [with_keyword(*site, keywords, value, *modules) for site in loading_calls(program, *methods)]
    return sum(changes, Change(""))


def attention(program: Program) -> Iterator[Move]:
    for setting in (setting for setting in program.settings("attention") if setting["advice"]):
        eager = [
            (source, node)
            for source, node in program.nodes()
            if isinstance(node, ast.Constant) and node.value == "eager"
        ]
        for source, node in eager[:1]:
            change = Change(f"{setting['advice']} ({where(source, node)})", [replace(source, node, '"sdpa"')])
            effect = (
                ("unproven", "dropout draws other masks")
                if program.backbone["model"]["has_dropout"]
                else ("rounding", "")
            )
            yield Move("attention", change, *effect, setting=setting["name"])


def lighter_weights(program: Program) -> Iterator[Move]:
    model, has_bfloat16 = program.backbone["model"], program.survey["has_bfloat16"]
    dtype = "torch.bfloat16" if has_bfloat16 else "torch.float16"
    is_wide = any(call["model"]["dtype"] == "float32" for call in program.calls)
    casts = [site for site in program.calls_named("prepare_model_for_kbit_training") if site[1].args]
    if is_wide and casts and not program.calls_named("BitsAndBytesConfig"):
        source, call = casts[0]
        label = f"only freeze the weights, which prepare_model_for_kbit_training casts up ({where(source, call)})"
        frozen = replace(source, call, f"{source.code(call.args[0])}.requires_grad_(False)")
        yield Move("half-weights", Change(label, [frozen]), "changed")
    if is_wide and (has_bfloat16 or not model["trainable"] or not program.trains):
        loaded = at_loading(program, ("from_pretrained", "from_config"), ("dtype", "torch_dtype"), dtype, "torch")
        if model["pretrained"] and loaded.edits:
            yield Move("half-weights", loaded, "changed", setting="model.dtype")
        if place := model["place"]:
            line = f"{place['expression']}.to({dtype})"
            yield Move("half-weights", once_it_exists(program, place, line, [line], "torch"), "changed")
    if program.settings("4-bit-weights") and program.survey["has_bitsandbytes"]:
        config = f"transformers.BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_compute_dtype={dtype})"
        loaded = at_loading(program, ("from_pretrained",), ("quantization_config",), config, "torch", "transformers")
        if loaded.edits:
            yield Move("4-bit-weights", Change("the frozen weights in 4 bits", loaded.edits), "changed")


def other_optimizers(program: Program) -> Iterator[Move]:
    """Also where a trainer has the knob, but is given an optimizer."""
    for setting in (setting for knob in SHARED_KEYWORDS for setting in program.settings(knob)):
        if setting["advice"] and setting["name"] == "optimizer":
            for source, call in program.calls_named(setting["value"])[:1]:
                kept = [word for word in call.keywords if word.arg in (None, *SHARED_KEYWORDS[setting["knob"]])]
                words = [*map(source.code, call.args[:2]), *(source.text[slice(*source.span(word))] for word in kept)]
                edits: list[Edit] = [replace(source, call, f"{setting['advice']}({', '.join(words)})")]
                edits.append(Import(source, setting["advice"].partition(".")[0], call.lineno))
                yield Move(setting["knob"], Change(f"{setting['advice']} ({where(source, call)})", edits), "changed")
