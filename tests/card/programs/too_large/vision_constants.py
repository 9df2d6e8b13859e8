"""A ResNet in a loop of the user's own, with its sizes in constants."""

import torch
import torchvision

BATCH_SIZE, SIDE = 128, 224


def train(model, optimizer):
    for _ in range(4):
        images = torch.empty(BATCH_SIZE, 3, SIDE, SIDE, device="cuda").normal_()
        labels = torch.randint(1000, (BATCH_SIZE,)).cuda()
        loss = torch.nn.functional.cross_entropy(model(images), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()


network = torchvision.models.resnet50().cuda()
train(network, torch.optim.SGD(network.parameters(), lr=0.1, momentum=0.9))
