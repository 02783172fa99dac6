"""Times whole training steps of tilegrad and of PyTorch, in turns, on the same cores or GPU.

Each contender is a process of its own, and has one turn in each round. A turn's figure is its mean
step: tilegrad overlaps steps, so a single step's time says little.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field, replace
from importlib import metadata
from pathlib import Path
from typing import TypeVar

from turns import EndedError, Runner


@dataclass(frozen=True)
class Workload:
    name: str
    flags: list[str]
    warmup_steps: int
    timed_steps: int  # in each turn
    tokens: int = 0  # in a step; 0 leaves their rate out of the table
    flops: float = 0  # of a step's products; 0 leaves the share of the peak out of the table


@dataclass(frozen=True)
class Contender:
    """A command that takes a workload's flags, --steps, --cpus and --out, and writes metrics."""

    name: str
    command: list[str]
    environment: dict[str, str] = field(default_factory=dict)
    may_fail: bool = False  # if it fails, the other contenders still go on
    cpus: int | None = None  # overrides the count of cores that the others get


@dataclass
class Result:
    workload: str
    contender: str
    step_ms: list[float] = field(default_factory=list)
    peak_mib: float = 0.0
    failed: bool = False


Named = TypeVar("Named", Workload, Contender)

MODELS = Path(__file__).with_name("models")


def gpt_flops(layers: int, width: int, vocabulary: int, batch: int, seq: int) -> float:
    """A step takes six operations for each weight and token, and the half of attention's that the
    causal mask leaves.
    """
    return 6.0 * batch * seq * width * (layers * (12 * width + seq) + vocabulary)


def transformer(name: str, model: str | Path, batch: int, seq: int, flops: float = 0) -> Workload:
    flags = ["--model", str(model), "--batch", str(batch), "--seq", str(seq)]
    return Workload(name, flags, warmup_steps=2, timed_steps=2, flops=flops)


# A first layer has no gradient for its input.
MLP_FLOPS = 128 * (4 * 784 * 128 + 6 * 128 * 10)
CNN_FLOPS = 128 * (4 * 784 * 9 * 32 + 6 * (196 * 9 * 32 * 64 + 3136 * 128 + 128 * 10))
TRANSFORMERS = [
    transformer("gpt-mini", "gpt-mini", 8, 256, gpt_flops(6, 384, 256, 8, 256)),
    transformer("gpt2", "gpt2", 4, 64, gpt_flops(12, 768, 50257, 4, 64)),
]
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M"
LORA = transformer("lora", SMOLLM2, 4, 128)
# A frozen weight has no gradient, so it takes four operations for each token.
LORA_FLOPS = 4 * 128 * (4 * 134_479_872 + 6 * 4_884_480 + 6 * 30 * 576 * 128)
HEADLINE = [
    Workload("mlp", ["--model", "mlp", "--batch", "128"], 1000, 500, flops=MLP_FLOPS),
    Workload("cnn", ["--model", "cnn", "--batch", "128"], 10, 15, flops=CNN_FLOPS),
    *TRANSFORMERS,
    replace(LORA, flags=[*LORA.flags, "--lora", "16"], flops=LORA_FLOPS),
]
IN_BF16 = [
    replace(row, name=f"{row.name}-bf16", flags=[*row.flags, "--dtype", "bf16"], flops=0)
    for row in TRANSFORMERS
]
UNTUNED = [
    transformer("llama", MODELS / "llama.json", 4, 128),
    transformer("odd-widths", MODELS / "odd.json", 7, 101),
    transformer("batch-1", "gpt-mini", 1, 256),
    transformer("long", MODELS / "odd.json", 1, 2048),
]
WORKLOADS = HEADLINE + IN_BF16 + UNTUNED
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
TUNED_TRAIN = [*TORCH_TRAIN, "--flush-subnormals"]
KEEP_FREED_MEMORY = {"MALLOC_TRIM_THRESHOLD_": "8000000000", "MALLOC_MMAP_MAX_": "0"}
PEERS = [
    Contender("pytorch", TORCH_TRAIN),
    Contender("pytorch-malloc", TUNED_TRAIN, KEEP_FREED_MEMORY),
    Contender("pytorch-compiled", [*TUNED_TRAIN, "--compile"], KEEP_FREED_MEMORY),
]
ONLY_AVX2 = {
    "TILEGRAD_ISA": "avx2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
}
GPU_PEERS = [
    Contender("pytorch-compiled", [*TORCH_TRAIN, "--gpus", "1", "--compile"], may_fail=True)
]


def with_local_model(workload: Workload) -> Workload:
    """Names the published model by its folder, to which it is downloaded the first time."""
    if SMOLLM2 not in workload.flags:
        return workload
    try:
        from huggingface_hub import snapshot_download

        wanted = ["*.json", "model.safetensors"]
        folder = snapshot_download(SMOLLM2, allow_patterns=wanted, ignore_patterns=["*/*"])
    except (ImportError, OSError) as error:
        sys.exit(f"{workload.name} needs {SMOLLM2}, and --workloads can leave it out: {error}")
    return replace(workload, flags=[folder if flag == SMOLLM2 else flag for flag in workload.flags])


def measure(
    workload: Workload, contenders: list[Contender], cpus: int | None, rounds: int
) -> list[Result]:
    results = [Result(workload.name, contender.name) for contender in contenders]
    runners: list[Runner] = []

    def take_turn(number: int, steps: int) -> list[float]:
        try:
            return runners[number].take_turn(steps)
        except EndedError as output:
            complaint = f"{contenders[number].name} failed on {workload.name}:\n{output}"
            if not contenders[number].may_fail:
                sys.exit(complaint)
            print(complaint, file=sys.stderr)
            results[number].failed = True
            return []

    with ExitStack() as endings:
        for number, contender in enumerate(contenders):
            print(f"{workload.name}: warming up {contender.name}", file=sys.stderr)
            cores = ["--cpus", str(contender.cpus or cpus)] if cpus else []
            command = [*contender.command, *workload.flags, *cores]
            runners.append(Runner(command, contender.environment))
            endings.callback(runners[number].end)
            take_turn(number, workload.warmup_steps)
        for done in range(rounds):
            print(f"{workload.name}: round {done + 1} of {rounds}", file=sys.stderr)
            for number, result in enumerate(results):
                if not result.failed and (times := take_turn(number, workload.timed_steps)):
                    result.step_ms.append(statistics.fmean(times))
    for result, runner in zip(results, runners, strict=True):
        result.peak_mib = runner.peak_mib
    return results


def summary(figures: list[float]) -> str:
    middle = statistics.median(figures)
    digits = 2 if middle < 100 else 0
    return f"{middle:.{digits}f} ({min(figures):.{digits}f} to {max(figures):.{digits}f})"


def print_table(workloads: list[Workload], groups: list[list[Result]]) -> None:
    row = "{:<15}{:<18}{:>26}{:>24}{:>10}"
    last = "tokens/s" if workloads[0].tokens else "peak MiB"
    print(row.format("workload", "contender", "median ms (range)", "over ours, by round", last))
    for workload, results in zip(workloads, groups, strict=True):
        ours = results[0]
        for result in results:
            cells = ["failed", "", ""]
            if not result.failed:
                ratios = [a / b for a, b in zip(result.step_ms, ours.step_ms, strict=False)]
                median = statistics.median(result.step_ms)
                figure = 1e3 * workload.tokens / median if workload.tokens else result.peak_mib
                has_ratio = result is not ours and not ours.failed
                ratio = summary(ratios) if has_ratio else ""
                cells = [summary(result.step_ms), ratio, f"{figure:.0f}"]
            print(row.format(result.workload, result.contender, *cells))


def print_shares(workloads: list[Workload], groups: list[list[Result]], gflops: float) -> None:
    shares = [
        f"{row.name} {row.flops / statistics.median(results[0].step_ms) / gflops / 1e6:.0%}"
        for row, results in zip(workloads, groups, strict=True)
        if row.flops
    ]
    print(f"The cores' f32 peak is {gflops:.0f} GFLOP/s. Our share: {', '.join(shares) or 'n/a'}")


def default_workloads() -> list[str]:
    has_bf16 = "bf16" in Path("/proc/cpuinfo").read_text()
    return [row.name for row in HEADLINE + IN_BF16 * has_bf16]


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tilegrad", type=Path, required=True, help="the command to time")
    parser.add_argument("--workloads", nargs="+", choices=[w.name for w in WORKLOADS])
    parser.add_argument("--gpu", action="store_true", help="time the rows for one GPU instead")
    peers = [peer.name for peer in PEERS]
    parser.add_argument("--peers", nargs="*", choices=peers, help="with no name: tilegrad alone")
    parser.add_argument("--python", type=Path, help="one with another PyTorch, to add as a peer")
    parser.add_argument("--avx2", action="store_true", help="hold everyone to AVX2")
    parser.add_argument("--one-core", action="store_true", help="add tilegrad on one core")
    parser.add_argument("--rounds", type=positive, default=9)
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
    if args.gpu:
        workloads = choose(GPU_WORKLOADS, args.workloads)
    else:
        workloads = choose(WORKLOADS, args.workloads or default_workloads())
    workloads = [with_local_model(workload) for workload in workloads]
    peers = choose(GPU_PEERS if args.gpu else PEERS, args.peers)
    if args.python:
        other = [str(args.python), *TUNED_TRAIN[1:]]
        peers += [Contender("other-malloc", other, KEEP_FREED_MEMORY)]
        if any(peer.name == "pytorch-compiled" for peer in peers):
            peers += [Contender("other-compiled", [*other, "--compile"], KEEP_FREED_MEMORY)]
    if args.avx2:
        os.environ.update(ONLY_AVX2)
    tilegrad = str(args.tilegrad.resolve())
    gpus = ["--gpus", "1" if args.gpu else "0"]
    info = describe(tilegrad, gpus)

    train = [tilegrad, "train", "--data", "synthetic", "--checkpoint-every", "0", *gpus]
    if args.gpu:
        ours = [Contender("tilegrad", train, may_fail=True)]
        cpus = args.cpus
        hardware = info["GPUs"]
    else:
        ours = [Contender("tilegrad", train)]
        ours += [Contender("tilegrad-one-core", train, cpus=1)] * args.one_core
        cpus = args.cpus or int(info["cores in use"])
        hardware = f"{cpus} cores of {info['CPU']} ({info['instruction set']})"
    beside = f" and PyTorch {torch_version()}" if peers else ""
    setting = f"tilegrad {info['version']}{beside}, on {hardware}"

    # A GPU may lack the memory for all the contenders at once, so there each is timed alone.
    heats = [[contender] for contender in ours + peers] if args.gpu else [ours + peers]
    groups = [
        [result for heat in heats for result in measure(workload, heat, cpus, args.rounds)]
        for workload in workloads
    ]
    print(setting)
    print_table(workloads, groups)
    # A bundle lacks the program that measures the CPU's peak, and then prints no shares of it.
    peak = Path(tilegrad).parent / "bench" / "peak"
    if not args.gpu and peak.is_file():
        print_shares(workloads, groups, float(subprocess.check_output([str(peak), str(cpus)])))
    results = [result for group in groups for result in group]
    if args.json:
        report = {"setting": setting, "results": [asdict(result) for result in results]}
        args.json.write_text(json.dumps(report, indent=2) + "\n")
    if any(result.failed for result in results):
        sys.exit(1)


if __name__ == "__main__":
    main()
