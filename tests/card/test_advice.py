"""A job that does not fit is advised in its own settings, and fails the gate."""

import pytest

from simulated import needs_cuda_build, simulate

pytestmark = needs_cuda_build

CARD = "cc=8.6,mib=8192,sms=82"

LOOP = """\
    import argparse

    import torch
    from torch import nn

    parser = argparse.ArgumentParser()
    parser.add_argument("--batch-size", type=int, default=64)
    args = parser.parse_args()
    with torch.device("cuda"):
        blocks = [nn.Sequential(nn.Linear(2048, 4096), nn.GELU(), nn.Linear(4096, 2048)) for _ in range(6)]
    model = nn.Sequential(*blocks).eval()
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    loader = torch.utils.data.DataLoader(range(3 * 64), args.batch_size)
    for positions in loader:
        model(torch.randn(len(positions), 1024, 2048, device="cuda")).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
"""

TRAINER = """\
    import torch
    from transformers import AutoModelForCausalLM, LlamaConfig, Trainer, TrainingArguments

    config = LlamaConfig(hidden_size=2048, intermediate_size=8192, num_hidden_layers=8, use_cache=False)
    with torch.device("cuda"):
        model = AutoModelForCausalLM.from_config(config)
    texts = [{"input_ids": row, "labels": row} for row in torch.randint(1000, (3, 64))]
    settings = TrainingArguments("out", per_device_train_batch_size=1, gradient_checkpointing=True, num_train_epochs=1,
                                 save_strategy="no")
    Trainer(model, settings, train_dataset=texts).train()
"""


def remedies(run):
    return {remedy["what"]: remedy["outcome"] for remedy in run.report["peak"]["remedies"]}


def test_a_full_card_gets_a_batch_that_is_enough_and_fails_the_gate(workspace):
    workspace.write("train.py", LOOP)
    run = simulate(workspace, CARD, "--must-fit", "train.py")
    assert run.status == 3 and "gate failed: it does not fit" in run.prose
    [batch] = [what for what in remedies(run) if what.startswith("batch_size=")]
    assert batch.startswith("batch_size=16 (now 64, from --batch-size), with the gradients of 4 batches")
    assert remedies(run)[batch] == "enough"
    for needless in "no_grad", "fused", "expandable_segments", "fragmented":
        assert needless not in run.stderr.rpartition("caulk: out of memory")[2]


FOLDS = """\
    import torch
    from torch import nn

    finished = []
    try:
        for fold in range(12):
            with torch.device("cuda"):
                model = nn.Sequential(*(nn.Linear(4096, 4096) for _ in range(4)))
            optimizer = torch.optim.AdamW(model.parameters(), fused=True)
            for step in range(4):
                model(torch.randn(8, 4096, device="cuda")).sum().backward()
                optimizer.step()
                optimizer.zero_grad()
            finished.append((model, optimizer))
    finally:
        del model, optimizer, finished
        torch.cuda.empty_cache()
"""


def test_kept_models_are_the_first_thing_to_cure_and_the_card_is_as_it_was_at_the_failure(workspace):
    workspace.write("train.py", FOLDS)
    peak = simulate(workspace, CARD, "--to-end", "train.py").report["peak"]
    cure = peak["remedies"][0]
    assert cure["what"].startswith("train.py:14: drop each from `finished`")
    assert cure["outcome"] == "enough"
    assert cure["bytes"] > 0.8 * peak["bytes"]
    assert peak["room"]["limit"] < peak["room"]["total"]
    assert peak["room"]["missing"] > 0


def test_blocks_far_down_in_wrappers_are_worth_checkpointing(workspace):
    wrappers = "nn.Sequential(*blocks)\n    for _ in range(8):\n        model = Wrapper(model)"
    wrapper = """class Wrapper(nn.Module):
        def __init__(self, inner):
            super().__init__()
            self.inner = inner
        def forward(self, x):
            return self.inner(x)
    parser = """
    workspace.write("train.py", LOOP.replace("nn.Sequential(*blocks).eval()", wrappers).replace("parser = ", wrapper))
    advised = remedies(simulate(workspace, CARD, "train.py"))
    assert any(what.startswith("checkpoint the blocks of `model.inner") for what in advised)


JUDGE = """\
    import torch
    from transformers import AutoModelForCausalLM, LlamaConfig

    config = LlamaConfig(vocab_size=150000, hidden_size=256, intermediate_size=512, num_hidden_layers=2)
    with torch.device("cuda"), torch.no_grad():
        AutoModelForCausalLM.from_config(config).eval()(torch.randint(1000, (16, 1024))).logits[:, -1]
"""

DECODER = """\
    import torch
    from torch import nn

    class AutoencoderKL(nn.Sequential):
        pass

    with torch.device("cuda"), torch.no_grad():
        vae = AutoencoderKL(nn.Conv2d(4, 256, 1), nn.Upsample(scale_factor=8), nn.Conv2d(256, 3, 1)).eval()
        vae(torch.randn({}))
"""

THROUGH_DECODER = """\
    import torch
    from torch import nn

    class AutoencoderKL(nn.Sequential):
        pass

    with torch.device("cuda"):
        vae = AutoencoderKL(nn.Conv2d(4, 64, 1), *(nn.GELU() for _ in range(16))).requires_grad_(False)
        latents = torch.randn(16, 4, 512, 512, requires_grad=True)
    optimizer = torch.optim.SGD([latents])
    vae(latents).sum().backward()
    optimizer.step()
"""

OWN_ATTENTION = """\
    import torch
    from torch import nn

    class Scores(nn.Linear):
        def forward(self, x):
            return (super().forward(x) @ x.mT).softmax(-1) @ x

    with torch.device("cuda"):
        model = nn.Sequential(torch.nn.modules.container.OrderedDict(attn=Scores(64, 64)))
        optimizer = torch.optim.SGD(model.parameters())
        model(torch.randn(1, 8, 16384, 64)).sum().backward()
"""

SAVED_TABLES = """\
    import torch
    from peft import LoraConfig, get_peft_model
    from transformers import AutoModelForCausalLM, LlamaConfig

    config = LlamaConfig(vocab_size=200_000, hidden_size=1024, intermediate_size=1024, num_hidden_layers=2)
    with torch.device("cuda"):
        lora = LoraConfig(target_modules=["q_proj"], modules_to_save=["embed_tokens", "lm_head"])
        model = get_peft_model(AutoModelForCausalLM.from_config(config), lora)
        optimizer = torch.optim.AdamW(model.parameters(), fused=True)
        for step in range(3):
            model(torch.ones(1, 8, dtype=int)).logits.sum().backward()
            optimizer.step()
"""

CAST_UP = """\
    import torch
    from peft import prepare_model_for_kbit_training
    from transformers import AutoModelForCausalLM, LlamaConfig

    with torch.device("cuda"):
        model = AutoModelForCausalLM.from_config(LlamaConfig(num_hidden_layers=12), dtype=torch.bfloat16)
    prepare_model_for_kbit_training(model)
"""

LEFT_IN_EVAL_MODE = """\
    import torch
    from transformers import AutoModelForCausalLM, LlamaConfig

    config = LlamaConfig(vocab_size=1000, hidden_size=1024, intermediate_size=4096, num_hidden_layers=12)
    with torch.device("cuda"):
        model = AutoModelForCausalLM.from_config(config)
        tokens = torch.randint(1000, (8, 1024))
    model.gradient_checkpointing_enable()
    optimizer = torch.optim.SGD(model.parameters())
    for step in range(4):
        model.train(step < {})
        model(tokens, labels=tokens, use_cache=False).loss.backward()
        optimizer.step()
"""


PLAIN = """\
    import dataclasses, torch
    from torch import nn

    @dataclasses.dataclass
    class Config:
        {}: int = 8

    def main(rows):
        with torch.device("cuda"):
            model = {}
        optimizer = torch.optim.SGD(model.parameters())
        model({}).sum().backward()
        optimizer.step()

    config = Config(4096)
    main(*vars(config).values())
"""
WIDE = "nn.Sequential(nn.Linear(8, 4096), nn.GELU(), nn.GELU())", "torch.ones(rows, 96, 8, device='cuda')"
TABLE = "nn.Embedding(5_000_000, 256)", "torch.zeros(8, dtype=int, device='cuda')"
PICTURE = "nn.Sequential(nn.Conv2d(1, 64, 1), nn.GELU())", "torch.ones(1, 1, 4096, 4096, device='cuda')"
DATA = "import torch\nmodel = torch.nn.Linear(8, 8).cuda()\ndata = torch.empty(10_000_000, 256).to('cuda')\n"


@pytest.mark.parametrize(
    ("source", "first"),
    [
        pytest.param(PLAIN.format("batch_size", *WIDE), "batch_size=1024 (now 4,096)", id="a dataclass's field"),
        pytest.param(PLAIN.format("n", *WIDE), "divide the batch size by 4", id="unnamed", marks=pytest.mark.thorough),
        pytest.param(PLAIN.format("n", *TABLE), "give the embedding", id="tables", marks=pytest.mark.thorough),
        pytest.param(PLAIN.format("n", *PICTURE), "the batch is a single", id="picture", marks=pytest.mark.thorough),
        pytest.param(DATA, "train.py:3: if this is the whole data set", id="data", marks=pytest.mark.thorough),
        pytest.param(DECODER.format("16, 4, 128, 128"), "vae.enable_slicing()", id="many pictures"),
        pytest.param(DECODER.format("1, 4, 512, 512"), "vae.enable_tiling()", id="one", marks=pytest.mark.thorough),
        pytest.param(THROUGH_DECODER, "vae.enable_gradient_checkpointing()", id="recorded"),
        pytest.param(CAST_UP, "weights in torch.bfloat16, without prepare", id="cast up", marks=pytest.mark.thorough),
        pytest.param(OWN_ATTENTION, "train.py:6: compute the attention with", id="attention"),
        pytest.param(SAVED_TABLES, "if only new tokens", id="saved tables", marks=pytest.mark.thorough),
        pytest.param(JUDGE, "pass logits_to_keep=1", id="logits", marks=pytest.mark.thorough),
        pytest.param(LEFT_IN_EVAL_MODE.format(0), "model.train() before", id="eval mode", marks=pytest.mark.thorough),
        pytest.param(LEFT_IN_EVAL_MODE.format(2), "if this pass trains", id="later", marks=pytest.mark.thorough),
    ],
)
def test_a_models_own_option_is_among_the_first(workspace, source, first):
    workspace.write("train.py", source)
    assert any(what.startswith(first) for what in list(remedies(simulate(workspace, CARD, "train.py")))[:2])


@pytest.mark.thorough
def test_what_is_on_already_or_cannot_help_is_not_advised(workspace):
    workspace.write("train.py", TRAINER)
    found = remedies(simulate(workspace, CARD, "train.py"))
    assert found['optim="adafactor" (now adamw_torch_fused), which changes the results'] == "enough"
    assert not any("checkpoint" in what or "batch" in what for what in found)


LEAKING = LOOP.replace("range(3 * 64), args.batch_size", "range(10**6), 8").replace(
    "        optimizer.step()\n",
    '        optimizer.step()\n        globals().setdefault("kept", []).append(torch.ones(10**7, device="cuda"))\n',
)


def test_beside_a_leak_only_its_cure_is_enough_and_the_need_is_open(workspace):
    workspace.write("train.py", LEAKING)
    run = simulate(workspace, CARD, "--steps", "400", "train.py")
    cure, *others = remedies(run).items()
    assert cure[0].startswith("train.py:17") and cure[1] == "enough"
    assert others and all(outcome != "enough" for _, outcome in others)
    assert "does not fit: it needs at least" in run.prose


def test_half_weights_do_not_halve_what_autocast_has_halved(workspace):
    workspace.write(
        "train.py", LOOP.replace("    for positions", '    torch.autocast("cuda").__enter__()\n    for positions')
    )
    advised = remedies(simulate(workspace, CARD, "train.py", "--batch-size", "96"))
    assert {outcome for what, outcome in advised.items() if what.startswith("weights in")} == {"not enough"}


ADDED_UP = """\
    import torch
    from torch import nn
    from torch.distributed.fsdp import fully_shard

    torch.distributed.init_process_group("nccl")
    with torch.device("cuda"):
        model = nn.Sequential(*(fully_shard(nn.Linear(8192, 8192)) for _ in range(32)))
    optimizer = torch.optim.AdamW(fully_shard(model).parameters())
    model.set_requires_gradient_sync(False)
    model(torch.ones(8, 8192, device="cuda")).sum().backward()
"""


@pytest.mark.thorough
def test_gradients_that_fsdp_keeps_whole_are_named_and_no_optimizer_that_cannot_be_sharded(workspace):
    workspace.write("train.py", ADDED_UP)
    first, *others = remedies(simulate(workspace, CARD, "--ranks", "8", "train.py"))
    assert first.startswith("reduce the gradients in each pass")
    assert not any("Adafactor" in what for what in others)


@pytest.mark.thorough
def test_a_model_that_is_sharded_as_one_unit(workspace):
    source = ADDED_UP.replace("fully_shard(nn.Linear(8192, 8192))", "nn.Sequential(nn.Linear(8192, 8192), nn.GELU())")
    workspace.write("train.py", source.replace("sync(False)", "sync(True)").replace("range(32)", "range(16)"))
    assert next(iter(remedies(simulate(workspace, CARD, "--ranks", "8", "train.py")))).startswith("shard each block")


@pytest.mark.thorough
def test_a_smoothed_loss_is_no_gathering_and_step_one_has_no_step_before(workspace):
    source = TRAINER.replace("(3, 64)", "(3, 32000)").replace("num_train", "label_smoothing_factor=0.1, num_train")
    workspace.write("train.py", source.replace("num_hidden_layers=8", "num_hidden_layers=1"))
    run = simulate(workspace, CARD, "train.py")
    assert "trainer_pt_utils.py" in run.prose and "did not have at this point" not in run.prose
    assert not any("preprocess_logits" in what for what in remedies(run))
