"""Keeps Weights & Biases disabled in an isolated program, whatever mode the program's code asks for.

In any other mode it starts a helper that is written in Go, whose first write would stop the trial.
"""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def disable(wandb: Any) -> None:
    init = getattr(wandb, "init", None)
    if not init:
        return

    def init_disabled(*arguments: Any, **keywords: Any) -> Any:
        os.environ["WANDB_MODE"] = "disabled"
        return init(*arguments, **keywords | {"mode": "disabled"})

    wandb.init = init_disabled
    wandb.login = lambda *arguments, **keywords: True


class WandbFinder:
    @staticmethod
    def find_spec(name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name) if name == "wandb" else None
        loader: Any = spec and spec.loader
        if not loader:
            return None
        load = loader.exec_module

        def load_disabled(module: Any) -> None:
            load(module)
            disable(module)

        loader.exec_module = load_disabled
        return spec


sys.meta_path.insert(0, WandbFinder)
