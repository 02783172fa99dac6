"""Times whole training steps of tilegrad and of PyTorch, in turns, on the same cores or GPU.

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
from typing import TypeVar


@dataclass(frozen=True)
class Workload:
    name: str
    flags: list[str]
    warmup_steps: int
    timed_steps: int
    tokens: int = 0  # in a step, where the table gives their rate


@dataclass(frozen=True)
class Contender:
    """A command that takes a workload's flags, --steps, --cpus and --out, and writes metrics."""

    name: str
    command: list[str]
    environment: dict[str, str] = field(default_factory=dict)
    may_fail: bool = False  # without ending the others' rounds


@dataclass
class Result:
    workload: str
    contender: str
    step_ms: list[float] = field(default_factory=list)
    peak_mib: float = 0.0
    failed: bool = False


Named = TypeVar("Named", Workload, Contender)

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
GPU_WORKLOADS = [
    Workload(
        "gpt2-bf16",
        ["--model", "gpt2", "--batch", "32", "--seq", "1024", "--dtype", "bf16"],
        warmup_steps=10,
        timed_steps=30,
        tokens=32 * 1024,
    )
]

TORCH_TRAIN = [sys.executable, str(Path(__file__).with_name("torch_train.py"))]
KEEP_FREED_MEMORY = {"MALLOC_TRIM_THRESHOLD_": "8000000000", "MALLOC_MMAP_MAX_": "0"}
PEERS = [
    Contender("pytorch", TORCH_TRAIN),
    Contender("pytorch-malloc", TORCH_TRAIN, KEEP_FREED_MEMORY),
]
GPU_PEERS = [
    Contender("pytorch-compiled", [*TORCH_TRAIN, "--gpus", "1", "--compile"], may_fail=True)
]


def run_round(contender: Contender, workload: Workload, cpus: int | None, result: Result) -> None:
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as log:
        steps = workload.warmup_steps + workload.timed_steps
        command = [*contender.command, *workload.flags]
        command += ["--steps", str(steps), "--out", folder]
        command += ["--cpus", str(cpus)] if cpus else []
        environment = os.environ | contender.environment
        with subprocess.Popen(command, stdout=log, stderr=log, env=environment) as process:
            # Only wait4 tells the peak memory of one child.
            _, status, usage = os.wait4(process.pid, 0)
        if status != 0:
            log.seek(0)
            complaint = f"{contender.name} failed on {workload.name}:\n{log.read()}"
            if not contender.may_fail:
                sys.exit(complaint)
            print(complaint, file=sys.stderr)
            result.failed = True
            return
        lines = Path(folder, "metrics.jsonl").read_text().splitlines()
    times = [json.loads(line)["step_ms"] for line in lines]
    result.step_ms.append(statistics.fmean(times[workload.warmup_steps :]))
    result.peak_mib = max(result.peak_mib, usage.ru_maxrss / 1024)


def measure(
    workload: Workload, contenders: list[Contender], cpus: int | None, rounds: int
) -> list[Result]:
    results = [Result(workload.name, contender.name) for contender in contenders]
    turns = list(zip(contenders, results, strict=True))
    for number in range(rounds):
        print(f"{workload.name}: round {number + 1} of {rounds}", file=sys.stderr)
        first = number % len(turns)
        for contender, result in turns[first:] + turns[:first]:
            if not result.failed:
                run_round(contender, workload, cpus, result)
    return results


def print_table(workloads: list[Workload], groups: list[list[Result]]) -> None:
    row = "{:<15}{:<18}{:>10}{:>22}{:>12}{:>10}"
    last = "tokens/s" if workloads[0].tokens else "peak MiB"
    print(row.format("workload", "contender", "median ms", "min to max", "over ours", last))
    for workload, results in zip(workloads, groups, strict=True):
        ours = None if results[0].failed else statistics.median(results[0].step_ms)
        for result in results:
            cells = ["failed", "", "", ""]
            if not result.failed:
                median = statistics.median(result.step_ms)
                spread = f"{min(result.step_ms):.3f} to {max(result.step_ms):.3f}"
                ratio = f"{median / ours:.2f}" if ours else ""
                figure = 1e3 * workload.tokens / median if workload.tokens else result.peak_mib
                cells = [f"{median:.3f}", spread, ratio, f"{figure:.0f}"]
            print(row.format(result.workload, result.contender, *cells))


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tilegrad", type=Path, required=True, help="the command to time")
    parser.add_argument("--workloads", nargs="+", choices=[w.name for w in WORKLOADS])
    parser.add_argument("--gpu", action="store_true", help="time the rows for one GPU instead")
    peers = [peer.name for peer in PEERS + GPU_PEERS]
    parser.add_argument("--peers", nargs="*", choices=peers, help="with no name: tilegrad alone")
    parser.add_argument("--rounds", type=positive, default=5)
    parser.add_argument("--cpus", type=positive, help="default: the cores that tilegrad finds")
    parser.add_argument("--json", type=Path, help="also write every round's figure to this file")
    return parser.parse_args()


def choose(rows: list[Named], names: list[str] | None) -> list[Named]:
    known = [row.name for row in rows]
    for name in names or []:
        if name not in known:
            sys.exit(f"{name} is not for this device, which has {', '.join(known)}")
    return [row for row in rows if names is None or row.name in names]


def describe(tilegrad: str, gpus: list[str]) -> dict[str, str]:
    asked = subprocess.run(
        [tilegrad, "info", *gpus], stdout=subprocess.PIPE, text=True, check=False
    )
    if asked.returncode != 0:
        sys.exit(asked.returncode)
    return {k: v.strip() for k, _, v in (line.partition(":") for line in asked.stdout.splitlines())}


def torch_version() -> str:
    try:
        return metadata.version("torch")
    except metadata.PackageNotFoundError:
        sys.exit(f"{sys.executable} has no PyTorch; --peers with no name times tilegrad alone")


def main() -> None:
    args = parse_arguments()
    workloads = choose(GPU_WORKLOADS if args.gpu else WORKLOADS, args.workloads)
    peers = choose(GPU_PEERS if args.gpu else PEERS, args.peers)
    tilegrad = str(args.tilegrad.resolve())
    gpus = ["--gpus", "1" if args.gpu else "0"]
    info = describe(tilegrad, gpus)

    train = [tilegrad, "train", "--data", "synthetic", *gpus]
    if args.gpu:
        ours = [
            Contender(name, train, {"TILEGRAD_CUDNN_ATTENTION": switch}, may_fail=True)
            for name, switch in [("tilegrad", "0"), ("tilegrad-cudnn", "1")]
        ]
        cpus = args.cpus
        hardware = info["GPUs"]
    else:
        ours = [Contender("tilegrad", train)]
        cpus = args.cpus or int(info["cores in use"])
        hardware = f"{cpus} cores of {info['CPU']} ({info['instruction set']})"
    beside = f" and PyTorch {torch_version()}" if peers else ""
    setting = f"tilegrad {info['version']}{beside}, on {hardware}"

    groups = [measure(workload, ours + peers, cpus, args.rounds) for workload in workloads]
    print(setting)
    print_table(workloads, groups)
    results = [result for group in groups for result in group]
    if args.json:
        report = {"setting": setting, "results": [asdict(result) for result in results]}
        args.json.write_text(json.dumps(report, indent=2) + "\n")
    if any(result.failed for result in results):
        sys.exit(1)


if __name__ == "__main__":
    main()
