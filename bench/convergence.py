"""Trains gpt-mini on Debian's fortunes in f32, in bf16 and in PyTorch, and compares what they learn.

All three start from the same weights and take the same batches. It fails if f32's validation loss
is more than 3% from PyTorch's, or bf16's more than 2% from f32's.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from compare import positive
from safetensors.torch import load_file
from torch import Tensor
from torch_gpt import PRESETS, Gpt, Trainer

FORTUNES = Path("/usr/share/games/fortunes")


def write_corpus(folder: Path, validation_bytes: int) -> None:
    """Each file has one subject, so the fortunes are shuffled before some are held out."""
    files = sorted(FORTUNES.glob("*.u8"))
    if not files:
        sys.exit(f"{FORTUNES} has no fortunes: install the package fortunes")
    fortunes = [text for file in files for text in file.read_bytes().split(b"\n%\n")]
    random.Random(0).shuffle(fortunes)
    text = b"\n%\n".join(fortunes)
    border = text.index(b"\n%\n", validation_bytes)
    (folder / "val.txt").write_bytes(text[:border])
    (folder / "train.txt").write_bytes(text[border:])


def read_batches(path: Path, batch: int, seq: int) -> tuple[Tensor, ...]:
    tokens = torch.tensor(list(path.read_text(encoding="utf-8").encode()))
    batches: tuple[Tensor, ...] = tokens.unfold(0, seq + 1, seq).split(batch)
    return batches


def train_in_torch(folder: Path, args: argparse.Namespace) -> float:
    model = Gpt(PRESETS["gpt-mini"])
    model.load_saved(load_file(folder / "start/model/model.safetensors"))
    trainer = Trainer(model, "f32", args.lr)
    batches = read_batches(folder / "train.txt", args.batch, args.seq)
    for step in range(args.steps):
        loss = trainer.step(batches[step % len(batches)])
        if step % 10 == 0:
            print(f"pytorch: step {step + 1}/{args.steps}  loss {loss:.4f}", file=sys.stderr)
    batches = read_batches(folder / "val.txt", args.batch, args.seq)
    with torch.no_grad():
        total = sum(float(model(samples)) * len(samples) for samples in batches)
    return total / sum(map(len, batches))


def run_tilegrad(folder: Path, args: argparse.Namespace, flags: str) -> None:
    shared = f"train --data train.txt --no-shuffle --batch {args.batch} --seq {args.seq}"
    command = [args.tilegrad.resolve(), *shared.split(), *flags.split()]
    subprocess.run(command, cwd=folder, stdout=sys.stderr, check=True)


def train_in_tilegrad(folder: Path, args: argparse.Namespace, dtype: str) -> float:
    flags = f"--model start --val val.txt --steps {args.steps} --lr {args.lr}"
    run_tilegrad(folder, args, f"{flags} --dtype {dtype} --out {dtype}")
    last = (folder / dtype / "metrics.jsonl").read_text().splitlines()[-1]
    return float(json.loads(last)["val_loss"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tilegrad", type=Path, required=True, help="the command to test")
    parser.add_argument("--batch", type=positive, default=8)
    parser.add_argument("--seq", type=positive, default=256)
    parser.add_argument("--steps", type=positive, default=300)
    parser.add_argument("--lr", type=float, default=3e-4)
    parser.add_argument("--validation-bytes", type=positive, default=65536)
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_corpus(folder, args.validation_bytes)
        run_tilegrad(folder, args, "--model gpt-mini --steps 1 --lr 0 --out start")
        f32 = train_in_tilegrad(folder, args, "f32")
        bf16 = train_in_tilegrad(folder, args, "bf16")
        pytorch = train_in_torch(folder, args)

    print(f"gpt-mini's validation loss after {args.steps} steps of {args.batch} x {args.seq}")
    print(f"pytorch f32    {pytorch:.4f}")
    print(f"tilegrad f32   {f32:.4f}  {f32 / pytorch - 1:+.2%} from PyTorch")
    print(f"tilegrad bf16  {bf16:.4f}  {bf16 / f32 - 1:+.2%} from f32")
    if not (abs(f32 / pytorch - 1) <= 0.03 and abs(bf16 / f32 - 1) <= 0.02):
        sys.exit("the losses are too far apart")


if __name__ == "__main__":
    main()
