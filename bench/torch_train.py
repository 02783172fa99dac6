"""Trains in PyTorch as `tilegrad train --data synthetic` does, and writes the same metrics."""

import argparse
import json
import time
from pathlib import Path

import torch
from torch.nn import functional
from torch_models import MODELS, decay_groups, scale_pixels

IMAGE = (1, 28, 28)
CLASSES = 10
SAMPLES = 4096


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", choices=MODELS, required=True)
    parser.add_argument("--batch", type=int, required=True)
    parser.add_argument("--steps", type=int, required=True)
    parser.add_argument("--cpus", type=int, required=True)
    parser.add_argument("--out", type=Path, required=True)
    args = parser.parse_args()

    torch.set_num_threads(args.cpus)
    torch.manual_seed(0)
    model = MODELS[args.model](IMAGE, CLASSES)
    model.to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(decay_groups(model, 0.01), lr=1e-3, fused=True)

    # The batches are ready as floats in the best layout, so a step pays nothing for its data.
    batches = []
    for _ in range(max(1, SAMPLES // args.batch)):
        x = scale_pixels(torch.randint(256, (args.batch, *IMAGE), dtype=torch.uint8))
        y = torch.randint(CLASSES, (args.batch,))
        batches.append((x.to(memory_format=torch.channels_last), y))

    metrics = []
    before = time.perf_counter()
    for step in range(args.steps):
        x, y = batches[step % len(batches)]
        optimizer.zero_grad()
        loss = functional.cross_entropy(model(x), y)
        torch.autograd.backward(loss)
        optimizer.step()
        now = time.perf_counter()
        metrics.append({"step": step + 1, "loss": loss.item(), "step_ms": 1e3 * (now - before)})
        before = now

    args.out.mkdir(exist_ok=True)
    (args.out / "metrics.jsonl").write_text("".join(json.dumps(line) + "\n" for line in metrics))


if __name__ == "__main__":
    main()
