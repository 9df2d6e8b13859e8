"""Trains a tiny language model with the transformers Trainer and logs what it predicts."""

import tempfile

import torch
from transformers import GPT2Config, GPT2LMHeadModel, PrinterCallback, Trainer, TrainingArguments, set_seed

VOCABULARY, LENGTH = 256, 24


class InspectingTrainer(Trainer):
    def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
        outputs = model(**inputs)
        beliefs = outputs.logits.detach().softmax(-1)
        self.log({"confidence": beliefs.amax(-1).mean().item()})
        return (outputs.loss, outputs) if return_outputs else outputs.loss


def counting_rows(count):
    starts, strides = torch.randint(VOCABULARY, (count, 1)), torch.randint(1, 3, (count, 1))
    return [{"input_ids": row, "labels": row} for row in (starts + strides * torch.arange(LENGTH)) % VOCABULARY]


def main():
    set_seed(121)
    config = GPT2Config(
        vocab_size=VOCABULARY, n_positions=LENGTH, n_embd=32, n_layer=1, n_head=2, bos_token_id=0, eos_token_id=0
    )
    with tempfile.TemporaryDirectory() as folder:
        arguments = TrainingArguments(
            folder,
            max_steps=250,
            per_device_train_batch_size=4,
            learning_rate=5e-3,
            save_strategy="no",
            report_to="none",
            disable_tqdm=True,
            use_cpu=True,
        )
        trainer = InspectingTrainer(GPT2LMHeadModel(config), arguments, train_dataset=counting_rows(200))
        trainer.remove_callback(PrinterCallback)
        result = trainer.train()
    print(f"training loss {result.training_loss:.4f}")


if __name__ == "__main__":
    main()
