"""tilegrad's models and optimizer settings in PyTorch, with the same parameter names."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional


class Mlp(nn.Module):
    def __init__(self, image: tuple[int, int, int], classes: int) -> None:
        super().__init__()
        channels, height, width = image
        self.fc1 = nn.Linear(channels * height * width, 128)
        self.fc2 = nn.Linear(128, classes)

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self.fc2(self.fc1(x.flatten(1)).relu_())
        return logits


class Cnn(nn.Module):
    def __init__(self, image: tuple[int, int, int], classes: int) -> None:
        super().__init__()
        channels, height, width = image
        self.conv1 = nn.Conv2d(channels, 32, 3, padding=1)
        self.conv2 = nn.Conv2d(32, 64, 3, padding=1)
        self.fc1 = nn.Linear(64 * (height // 4) * (width // 4), 128)
        self.fc2 = nn.Linear(128, classes)

    def forward(self, x: Tensor) -> Tensor:
        x = functional.max_pool2d(self.conv1(x).relu_(), 2)
        x = functional.max_pool2d(self.conv2(x).relu_(), 2)
        logits: Tensor = self.fc2(self.fc1(x.flatten(1)).relu_())
        return logits


MODELS: dict[str, Callable[[tuple[int, int, int], int], nn.Module]] = {"mlp": Mlp, "cnn": Cnn}


def decay_groups(model: nn.Module, weight_decay: float) -> list[dict[str, Any]]:
    """Parameter groups in which tensors of rank under 2 do not decay."""
    return [
        {"params": [p for p in model.parameters() if p.dim() >= 2], "weight_decay": weight_decay},
        {"params": [p for p in model.parameters() if p.dim() < 2], "weight_decay": 0.0},
    ]


def scale_pixels(pixels: Tensor) -> Tensor:
    return pixels.to(torch.float32).div_(255)
