"""Serves search requests with a small cross-encoder and keeps each user's best score per topic."""

import random
from collections import defaultdict

import torch
from transformers import DistilBertConfig, DistilBertForSequenceClassification


class Reranker:
    def __init__(self):
        config = DistilBertConfig(vocab_size=400, dim=32, hidden_dim=64, n_layers=2, n_heads=2, num_labels=1)
        self.model = DistilBertForSequenceClassification(config).eval()
        self.sessions = defaultdict(lambda: defaultdict(list))

    def handle(self, request):
        scores = self.model(input_ids=request["pairs"]).logits.squeeze(1)
        best, position = scores.max(0)
        self.sessions[request["user"]][request["topic"]].append((int(position), best))
        return int(position)


def requests(count):
    for _ in range(count):
        yield {
            "user": f"user-{random.randrange(12)}",
            "topic": random.choice(["news", "travel", "recipes"]),
            "pairs": torch.randint(1, 400, (4, 20)),
        }


def main():
    random.seed(106)
    torch.manual_seed(106)
    service = Reranker()
    first_stays = 0
    for request in requests(600):
        first_stays += service.handle(request) == 0
    print(f"order unchanged for {first_stays} requests of {len(service.sessions)} users")


if __name__ == "__main__":
    main()
