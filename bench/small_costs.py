"""Times costs too small to show in a whole step: a task, the start of a run, and random fills."""

import argparse
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch

ELEMENTS = 1 << 26
ROUNDS = 9


def figures(*command: Path | str) -> list[float]:
    return [float(word) for word in subprocess.check_output(command, text=True).split()]


def median_ms(work: Callable[[], object]) -> float:
    times = []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def take_first_step(tilegrad: Path) -> None:
    """Starts a run on the real, gzipped data, and waits only until it prints its first step."""
    with tempfile.TemporaryDirectory() as folder:
        command: list[Path | str] = [tilegrad, "train", "--gpus", "0", "--out", folder]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            has_stepped = any(line.startswith("step 1/") for line in process.stderr or [])
            process.kill()
    if not has_stepped:
        raise RuntimeError("tilegrad train took no step")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tilegrad", type=Path, required=True, help="the command in a build")
    tilegrad = parser.parse_args().tilegrad.resolve()
    programs = tilegrad.parent / "bench"

    empty, ours = figures(programs / "overhead")
    print(f"an unfused task     {ours:.2f} us, or {ours / empty:.2f} x an empty one of StarPU's")
    print(
        f"mlp's first step    {median_ms(lambda: take_first_step(tilegrad)):.0f} ms after starting"
    )
    tensor = torch.zeros(ELEMENTS)
    theirs = [median_ms(tensor.uniform_), median_ms(tensor.normal_)]
    fills = figures(programs / "fill", str(ELEMENTS))
    for name, own, peer in zip(["uniform", "normal"], fills, theirs, strict=True):
        print(f"{name + ' fill':<20}{own:.1f} ms, or {peer / own:.2f} x as fast as PyTorch's")


if __name__ == "__main__":
    main()
