"""Every row of each framework's table is found in the real package, and every advice is a value that it takes."""

import importlib.metadata
import json

import pytest

PROGRAM = """\
    import argparse, importlib.util, inspect, json, os, sys

    import torch
    import torch.distributed as dist

    parser = argparse.ArgumentParser()
    parser.add_argument("--bs", type=int, default=4)
    parser.add_argument("--password", default="hunter2")
    parser.add_argument("--db-password", type=int, default=4711)
    args = parser.parse_args()
    model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.Linear(4, 4))
    optimizer = torch.optim.AdamW(model.parameters())
    loader = torch.utils.data.DataLoader(range(8), args.bs, num_workers=1)
    known, reader = sys.modules["caulk_frameworks"], sys.modules["caulk_settings"]
    woken = []
    lazy = type("Lazy", (type(sys),), {"__dict__": property(lambda _: woken.append(1) or {})})
    sys.modules["lazy"] = lazy("lazy")
    list(reader.packages())
    del sys.modules["lazy"]
    assert not woken

    def check(table, owner, remake=None, holder=None):
        rows = list(reader.table_readings(table, holder or owner))
        assert len(rows) == len(table.settings), (table.kind, [row.name for row in rows])
        assert isinstance(owner, table.classes())
        for row in rows:
            if remake and row.edit["better"] is not None:
                again = reader.table_readings(table, remake(**{row.edit["keywords"][0]: row.edit["better"]}))
                changed = next(new for new in again if (new.name, new.knob) == (row.name, row.knob))
                assert (changed.value, changed.advice) == (row.edit["better"], ""), vars(changed)

    check(known.OPTIMIZER, optimizer, lambda **new: torch.optim.AdamW(model.parameters(), **new))
    check(known.LOADER, loader, lambda **new: torch.utils.data.DataLoader(range(8), num_workers=1, **new))
"""

FRAMEWORKS = """\
    import accelerate, lightning, transformers
    from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard
    from torch.distributed.device_mesh import init_device_mesh
    from torch.nn.parallel import DistributedDataParallel

    def accelerator(**new):
        accelerate.state.AcceleratorState._reset_state(True)
        return accelerate.Accelerator(cpu=True, **new)

    def arguments(**new):
        accelerate.state.AcceleratorState._reset_state(True)
        return transformers.TrainingArguments("out", use_cpu=True, **{"optim": "adamw_torch", **new})

    check(known.ACCELERATE, accelerator(), accelerator)
    trainer = transformers.Trainer(model, arguments())
    check(known.TRAINER, trainer, arguments, trainer.args)
    lit = lambda **new: lightning.Trainer(logger=False, accelerator="cpu", **new)
    check(known.LIGHTNING, lit(), lit)
    if importlib.util.find_spec("trl"):
        import trl

        fields = {name for kind in (trl.SFTConfig, trl.DPOConfig, trl.GRPOConfig) for name in kind.__dataclass_fields__}
        assert {setting.name for setting in known.TRL.settings} <= fields

    dist.init_process_group("gloo", rank=0, world_size=1, store=dist.HashStore())
    check(known.DDP, DistributedDataParallel(model), lambda **new: DistributedDataParallel(model, **new))
    check(known.FSDP, FullyShardedDataParallel(torch.nn.Linear(4, 4), device_id=torch.device("cpu")))
    sharded = fully_shard(torch.nn.Linear(4, 4), mesh=init_device_mesh("cpu", (1,)))
    check(known.FSDP2, reader.Program().owner_for(known.FSDP2))
    assert hasattr(transformers.PreTrainedModel, "gradient_checkpointing_enable")
"""

STEPS = """\
    for step in range(2):
        model(torch.ones(args.bs, 4)).sum().backward()
        optimizer.step()
    inputs = sys.modules["caulk_inputs"].find([parser], [args], [])
    print(json.dumps([vars(row) for row in reader.read(reader.Program(), inputs)]))
"""


def test_settings_reach_the_report_and_the_diff(workspace):
    workspace.write("train.py", PROGRAM + STEPS)
    run = workspace.watch("-o", "traces", "train.py", "--bs", "2")
    assert run.status == 0
    batch = next(row for row in json.loads(run.stdout) if row["knob"] == "batch")
    assert (batch["name"], batch["value"], batch["source"]) == ("DataLoader.batch_size", 2, "--bs")
    settings, packages = run.report["settings"], run.report["packages"]
    assert (settings["DataLoader.batch_size"], settings["--bs"], settings["model.dtype"]) == ("2", "2", "float32")
    assert "hunter2" not in json.dumps(settings) and "--db-password" not in settings
    assert packages["torch"].startswith(importlib.metadata.version("torch").partition("+")[0])

    earlier = run.report | {"settings": settings | {"--bs": "8"}, "packages": packages | {"torch": "2.4.0"}}
    workspace.write("earlier.json", json.dumps(earlier))
    diff = workspace.caulk("diff", "--json", "diff.json", "earlier.json", "traces")
    assert "--bs: 8 → 2" in diff.stdout and "torch: 2.4.0 → " in diff.stdout
    changes = json.loads((workspace.folder / "diff.json").read_text())
    assert (changes["settings"], list(changes["packages"])) == ({"--bs": {"before": "8", "after": "2"}}, ["torch"])


@pytest.mark.thorough
def test_each_table_holds_for_its_package(workspace):
    assert workspace.diagnose(PROGRAM + FRAMEWORKS).status == 0
