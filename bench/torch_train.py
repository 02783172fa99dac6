"""Trains in PyTorch as `tilegrad train --data synthetic` does, and writes the same metrics."""

import argparse
import json
import time
from collections.abc import Callable
from pathlib import Path

import torch
from torch.nn import functional
from torch_gpt import Trainer, add_adapters, make_transformer
from torch_models import MODELS, decay_groups, scale_pixels

IMAGE = (1, 28, 28)
CLASSES = 10
SAMPLES = 4096
BATCHES = 256
FLUSH_SECONDS = 0.2

Step = Callable[[int], float]


def classifier_steps(name: str, batch: int, compiled: bool) -> Step:
    model = MODELS[name](IMAGE, CLASSES)
    model.to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(decay_groups(model, 0.01), lr=1e-3, fused=True)

    # The batches are ready as floats in the best layout, so a step pays nothing for its data.
    batches = []
    for _ in range(max(1, SAMPLES // batch)):
        x = scale_pixels(torch.randint(256, (batch, *IMAGE), dtype=torch.uint8))
        y = torch.randint(CLASSES, (batch,))
        batches.append((x.to(memory_format=torch.channels_last), y))

    def loss_of(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        return functional.cross_entropy(model(x), y)

    forward = torch.compile(loss_of) if compiled else loss_of

    def step(number: int) -> float:
        x, y = batches[number % len(batches)]
        optimizer.zero_grad()
        loss = forward(x, y)
        torch.autograd.backward(loss)
        optimizer.step()
        return float(loss.item())

    return step


def transformer_steps(args: argparse.Namespace) -> Step:
    model, vocabulary = make_transformer(args.model)
    if args.lora:
        add_adapters(model, args.lora)
    device = "cuda" if args.gpus else "cpu"
    trainer = Trainer(model.to(device), args.dtype, compiled=args.compile)
    batches = torch.randint(vocabulary, (BATCHES, args.batch, args.seq + 1), device=device)
    return lambda number: trainer.step(batches[number % BATCHES])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--model", required=True, help="a preset, a config.json or a Llama's folder"
    )
    parser.add_argument("--batch", type=int, required=True)
    parser.add_argument("--seq", type=int, default=256, help="for a transformer")
    parser.add_argument("--dtype", choices=["f32", "bf16"], default="f32", help="the same")
    parser.add_argument("--gpus", type=int, choices=[0, 1], default=0, help="the same")
    parser.add_argument("--lora", type=int, metavar="RANK", help="for a Llama")
    parser.add_argument("--compile", action="store_true")
    parser.add_argument("--flush-subnormals", action="store_true")
    parser.add_argument("--steps", type=int, required=True)
    parser.add_argument("--cpus", type=int)
    parser.add_argument("--out", type=Path, required=True)
    args = parser.parse_args()
    if args.model in MODELS and args.gpus:
        parser.error("--gpus 1 is for a transformer")

    # This comes before any thread is started, since threads inherit the setting.
    torch.set_flush_denormal(args.flush_subnormals)
    if args.cpus:
        torch.set_num_threads(args.cpus)
    torch.manual_seed(0)
    if args.model in MODELS:
        step = classifier_steps(args.model, args.batch, args.compile)
    else:
        step = transformer_steps(args)

    args.out.mkdir(exist_ok=True)
    with (args.out / "metrics.jsonl").open("w") as metrics:
        before = flushed = time.perf_counter()
        for number in range(args.steps):
            loss = step(number)
            now = time.perf_counter()
            line = {"step": number + 1, "loss": loss, "step_ms": 1e3 * (now - before)}
            print(json.dumps(line), file=metrics)
            before = now
            if now - flushed > FLUSH_SECONDS:
                metrics.flush()
                flushed = now


if __name__ == "__main__":
    main()
