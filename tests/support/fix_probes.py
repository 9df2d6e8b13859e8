"""The probes of `caulk fix`, in the test's own process."""

import builtins
import importlib
import sys
from pathlib import Path

import caulk


def install_probes(folder, monkeypatch):
    """They write under `folder`, and take only its files for the user's."""
    (folder / "trial").mkdir()
    monkeypatch.setenv("CAULK_TRIAL", str(folder / "trial"))
    monkeypatch.syspath_prepend(Path(caulk.__file__).with_name("_boot"))
    names = ("caulk_probe", "caulk_holders", "caulk_items")
    for name in names:
        monkeypatch.delitem(sys.modules, name, raising=False)
    probe, holders, items = map(importlib.import_module, names)
    monkeypatch.setattr(probe, "is_users", lambda path: path.startswith(str(folder)) and "site-packages" not in path)
    for name, value in {"see": probe.see, "holders": holders, "items": items}.items():
        monkeypatch.setattr(builtins, f"__caulk_{name}__", value, raising=False)
