"""Short jobs under the real frameworks: `frameworks.py NAME...`. Each prints its name and a result, as JSON.

The models are too large to be computed, and small enough to be simulated quickly.
"""

import json
import sys

import torch

VOCABULARY = 32000
QUIET = {"report_to": "none", "save_strategy": "no", "disable_tqdm": True, "output_dir": "out", "max_steps": 3}


def llama_config(**changes):
    from transformers import LlamaConfig

    shape = {"hidden_size": 4096, "intermediate_size": 11008, "num_hidden_layers": 2, "num_attention_heads": 32}
    return LlamaConfig(vocab_size=VOCABULARY, dtype="bfloat16", **shape | changes)


def saved_llama(name="llama", **changes):
    """A folder with a configuration, and no weights."""
    llama_config(**changes).save_pretrained(name)
    return name


def load(**options):
    from transformers import AutoModelForCausalLM

    return AutoModelForCausalLM.from_pretrained(saved_llama(), **{"device_map": "cuda"} | options)


def tokenizer():
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import PreTrainedTokenizerFast

    words = Tokenizer(models.WordLevel({f"w{n}.": n for n in range(VOCABULARY)}, unk_token="w0."))
    words.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    return PreTrainedTokenizerFast(tokenizer_object=words, pad_token="w0.", bos_token="w1.", eos_token="w2.")


def text(length):
    return " ".join(f"w{n}." for n in range(10, 10 + length))


def lora():
    from peft import LoraConfig

    return LoraConfig(r=8, task_type="CAUSAL_LM")


def parameter_bytes(model):
    return sum(parameter.nbytes for parameter in model.parameters())


def generate():
    model, prompts = load(), tokenizer()([text(5), text(9)], padding=True, padding_side="left", return_tensors="pt")
    ways = ({"do_sample": False}, {"do_sample": True, "top_p": 0.9}, {"do_sample": False, "num_beams": 2})
    return [model.generate(**prompts.to("cuda"), max_new_tokens=6, **way).shape[1] for way in ways]


def experts():
    from transformers import AutoModelForCausalLM, MixtralConfig

    config = MixtralConfig(num_hidden_layers=1, num_local_experts=8, num_experts_per_tok=2)
    with torch.device("cuda"):
        model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    chosen = []
    model.model.layers[0].mlp.experts.register_forward_pre_hook(lambda _, inputs: chosen.append(inputs[1]))
    tokens = torch.randint(VOCABULARY, (2, 64), device="cuda")
    model(input_ids=tokens, labels=tokens).loss.backward()
    return chosen[0].flatten().bincount().tolist()


def trainer():
    from peft import get_peft_model
    from transformers import Trainer, TrainingArguments

    rows = [{"input_ids": row, "labels": row} for row in torch.randint(VOCABULARY, (16, 64))]
    settings = TrainingArguments(fp16=True, gradient_checkpointing=True, eval_strategy="steps", eval_steps=2, **QUIET)
    model = get_peft_model(load(dtype=torch.float16), lora())
    job = Trainer(model=model, args=settings, train_dataset=rows, eval_dataset=rows)
    job.train()
    return [job.state.global_step, job.accelerator.scaler.get_scale(), job.lr_scheduler.last_epoch]


def sft():
    from datasets import Dataset
    from trl import SFTConfig, SFTTrainer

    rows = Dataset.from_list([{"text": text(20 + n)} for n in range(32)])
    job = SFTTrainer(load(), SFTConfig(**QUIET), train_dataset=rows, processing_class=tokenizer(), peft_config=lora())
    return job.train().global_step


def dpo():
    from datasets import Dataset
    from trl import DPOConfig, DPOTrainer

    rows = Dataset.from_list([{"prompt": text(8), "chosen": " " + text(9), "rejected": " " + text(5)}] * 32)
    job = DPOTrainer(
        load(), args=DPOConfig(**QUIET), train_dataset=rows, processing_class=tokenizer(), peft_config=lora()
    )
    return job.train().global_step


def quantized(**settings):
    from bitsandbytes.optim import PagedAdamW8bit
    from peft import get_peft_model, prepare_model_for_kbit_training
    from transformers import BitsAndBytesConfig

    model = load(quantization_config=BitsAndBytesConfig(**settings))
    size = parameter_bytes(model.model.layers[0].mlp)
    model = get_peft_model(prepare_model_for_kbit_training(model), lora()).train()
    optimizer = PagedAdamW8bit([parameter for parameter in model.parameters() if parameter.requires_grad])
    tokens = torch.randint(VOCABULARY, (2, 64), device="cuda")
    for _ in range(2):
        model(input_ids=tokens, labels=tokens).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    return size


def four_bits():
    return quantized(load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_use_double_quant=True)


def eight_bits():
    return quantized(load_in_8bit=True)


def device_map():
    model = load(device_map="auto", num_hidden_layers=8)
    model.generate(torch.randint(VOCABULARY, (1, 8), device="cuda"), max_new_tokens=2)
    return sorted({str(parameter.device) for parameter in model.parameters()})


def lightning():
    import lightning
    import timm

    class Classifier(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.net = timm.create_model("resnet18")

        def training_step(self, batch):
            loss = torch.nn.functional.cross_entropy(self.net(batch[0]), batch[1])
            self.log("loss", loss, prog_bar=True)
            return loss

        def configure_optimizers(self):
            return torch.optim.AdamW(self.parameters())

    data = torch.utils.data.TensorDataset(torch.randn(96, 3, 224, 224), torch.randint(1000, (96,)))
    job = lightning.Trainer(
        accelerator="gpu", precision="16-mixed", max_steps=3, logger=False, enable_progress_bar=False
    )
    job.fit(Classifier(), torch.utils.data.DataLoader(data, batch_size=32, pin_memory=True))
    return [job.global_step, job.world_size]


def diffusion():
    from accelerate import Accelerator
    from diffusers import DDPMPipeline, DDPMScheduler, UNet2DModel

    accelerator, noise = Accelerator(mixed_precision="bf16"), DDPMScheduler()
    unet = UNet2DModel(sample_size=64)
    unet, optimizer = accelerator.prepare(unet, torch.optim.AdamW(unet.parameters()))
    for _ in range(2):
        images, times = torch.randn(8, 3, 64, 64, device="cuda"), torch.randint(1000, (8,), device="cuda")
        accelerator.backward(unet(noise.add_noise(images, torch.randn_like(images), times), times).sample.mean())
        optimizer.step()
        optimizer.zero_grad()
    return DDPMPipeline(accelerator.unwrap_model(unet), noise)(num_inference_steps=2).images[0].size


def compiled():
    layers = (torch.nn.Linear(64, 64), torch.nn.GELU(), torch.nn.LayerNorm(64), torch.nn.Linear(64, 1))
    model = torch.compile(torch.nn.Sequential(*layers).cuda())
    optimizer = torch.optim.AdamW(model.parameters())
    for _ in range(3):
        loss = model(torch.randn(8, 64, device="cuda")).mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    return [loss.isfinite().item(), torch._dynamo.utils.counters["stats"]["unique_graphs"]]


for job_name in sys.argv[1:]:
    print("result", json.dumps({job_name: globals()[job_name]()}))
