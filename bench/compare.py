"""Times whole training steps of tilegrad and of PyTorch, in turns, on the same cores.

Each round starts each contender as a process of its own. A round's figure is its mean step after
the warm-up: tilegrad overlaps steps, so a single step's time says little.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from dataclasses import asdict, dataclass, field
from importlib import metadata
from pathlib import Path


@dataclass(frozen=True)
class Workload:
    name: str
    flags: list[str]
    warmup_steps: int
    timed_steps: int


@dataclass(frozen=True)
class Contender:
    """A command that takes a workload's flags, --steps, --cpus and --out, and writes metrics."""

    name: str
    command: list[str]
    environment: dict[str, str] = field(default_factory=dict)


@dataclass
class Result:
    workload: str
    contender: str
    step_ms: list[float] = field(default_factory=list)
    peak_mib: float = 0.0


WORKLOADS = [
    Workload("mlp", ["--model", "mlp", "--batch", "128"], warmup_steps=200, timed_steps=2000),
    Workload("cnn", ["--model", "cnn", "--batch", "128"], warmup_steps=10, timed_steps=60),
]
WORKLOADS += [
    Workload(
        model + suffix,
        ["--model", model, "--batch", batch, "--seq", seq, "--dtype", dtype],
        warmup_steps=3,
        timed_steps=8,
    )
    for model, batch, seq in [("gpt-mini", "8", "256"), ("gpt2", "4", "64")]
    for dtype, suffix in [("f32", ""), ("bf16", "-bf16")]
]

TORCH_TRAIN = [sys.executable, str(Path(__file__).with_name("torch_train.py"))]
KEEP_FREED_MEMORY = {"MALLOC_TRIM_THRESHOLD_": "8000000000", "MALLOC_MMAP_MAX_": "0"}
PEERS = [
    Contender("pytorch", TORCH_TRAIN),
    Contender("pytorch-malloc", TORCH_TRAIN, KEEP_FREED_MEMORY),
]


def run_round(contender: Contender, workload: Workload, cpus: int, result: Result) -> None:
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as log:
        steps = workload.warmup_steps + workload.timed_steps
        command = [*contender.command, *workload.flags]
        command += ["--steps", str(steps), "--cpus", str(cpus), "--out", folder]
        environment = os.environ | contender.environment
        with subprocess.Popen(command, stdout=log, stderr=log, env=environment) as process:
            # Only wait4 tells the peak memory of one child.
            _, status, usage = os.wait4(process.pid, 0)
        if status != 0:
            log.seek(0)
            sys.exit(f"{contender.name} failed on {workload.name}:\n{log.read()}")
        lines = Path(folder, "metrics.jsonl").read_text().splitlines()
    times = [json.loads(line)["step_ms"] for line in lines]
    result.step_ms.append(statistics.fmean(times[workload.warmup_steps :]))
    result.peak_mib = max(result.peak_mib, usage.ru_maxrss / 1024)


def measure(
    workload: Workload, contenders: list[Contender], cpus: int, rounds: int
) -> list[Result]:
    results = [Result(workload.name, contender.name) for contender in contenders]
    turns = list(zip(contenders, results, strict=True))
    for number in range(rounds):
        print(f"{workload.name}: round {number + 1} of {rounds}", file=sys.stderr)
        first = number % len(turns)
        for contender, result in turns[first:] + turns[:first]:
            run_round(contender, workload, cpus, result)
    return results


def print_table(groups: list[list[Result]]) -> None:
    row = "{:<15}{:<16}{:>10}{:>22}{:>12}{:>10}"
    print(row.format("workload", "contender", "median ms", "min to max", "over ours", "peak MiB"))
    for results in groups:
        ours = statistics.median(results[0].step_ms)
        for result in results:
            median = statistics.median(result.step_ms)
            spread = f"{min(result.step_ms):.3f} to {max(result.step_ms):.3f}"
            cells = [f"{median:.3f}", spread, f"{median / ours:.2f}", f"{result.peak_mib:.0f}"]
            print(row.format(result.workload, result.contender, *cells))


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tilegrad", type=Path, required=True, help="the command to time")
    parser.add_argument("--workloads", nargs="+", choices=[w.name for w in WORKLOADS])
    parser.add_argument("--peers", nargs="+", choices=[peer.name for peer in PEERS])
    parser.add_argument("--rounds", type=positive, default=5)
    parser.add_argument("--cpus", type=positive, help="default: the cores that tilegrad finds")
    parser.add_argument("--json", type=Path, help="also write every round's figure to this file")
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    tilegrad = str(args.tilegrad.resolve())
    described = subprocess.check_output([tilegrad, "info", "--gpus", "0"], text=True)
    info = {k: v.strip() for k, _, v in (line.partition(":") for line in described.splitlines())}
    cpus = args.cpus or int(info["cores in use"])

    ours = Contender("tilegrad", [tilegrad, "train", "--data", "synthetic", "--gpus", "0"])
    contenders = [ours] + [peer for peer in PEERS if not args.peers or peer.name in args.peers]
    workloads = [w for w in WORKLOADS if not args.workloads or w.name in args.workloads]
    groups = [measure(workload, contenders, cpus, args.rounds) for workload in workloads]

    setting = (
        f"tilegrad {info['version']} and eager PyTorch {metadata.version('torch')}, "
        f"on {cpus} cores of {info['CPU']} ({info['instruction set']})"
    )
    print(setting)
    print_table(groups)
    if args.json:
        results = [asdict(result) for group in groups for result in group]
        args.json.write_text(json.dumps({"setting": setting, "results": results}, indent=2) + "\n")


if __name__ == "__main__":
    main()
