"""Measures the planner and the policy, and prints the tables of docs/simulation.md.

All rows but `at-hand` and `planning` are simulated, so they do not depend on this machine.
"""

import argparse
import json
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import beside_gpus
from compare import WORKLOADS, Contender, measure, positive
from simulations import TWO_STEPS, FailedRunError, Line, Tilegrad, llama, on_gpus, other

RIVALS = ["dmdas", "dmdar", "lws", "eager"]
# The dm* policies weigh a task's end by STARPU_SCHED_ALPHA and its transfers by STARPU_SCHED_BETA.
# Only the ratio of the two matters, so the first stays 1.
BETAS = ["0", "0.1", "1", "10"]
GPU_COUNTS = {"8xh100": 8, "4xa100-pcie": 4, "mixed": 4}
SEQUENCES_PER_CORE = 4
FORECAST_CASES = [
    ("gpt2", "8xh100 --batch 256"),
    ("gpt2", "4xa100-pcie --batch 128"),
    ("gpt2", "8xh100 --gpus 1 --batch 8 --gpu-memory 2G"),
    ("Llama-8B", "8xh100 --batch 8 --seq 4096"),
    ("Llama-8B", "8xh100 --batch 32 --seq 4096"),
    ("Llama-8B", "8xh100 --batch 8 --seq 8192 --gpu-memory 30G"),
    ("Llama-8B", "8xh100 --gpus 1 --batch 4 --seq 4096"),
    ("Llama-8B", "4xa100-pcie --batch 4 --seq 4096"),
    ("Llama-8B", "4xa100-pcie --batch 16 --seq 4096"),
]

POLICIES = (
    "Machine",
    "Memory",
    "Lower bound",
    "Ours",
    "`pinned`",
    "StarPU's best",
    "With the plan's moves",
    "Planner's gain",
    "Policy's gain",
)
FORECASTS = ("Model", "Flags", "Plan", "`plan`", "`simulate`", "Gap")


def on_cores(cores: int) -> list[str]:
    shape = ["--batch", str(SEQUENCES_PER_CORE * cores), "--cpus", str(cores)]
    return ["--machine", "64-cores", "--model", "gpt-mini", *shape, *TWO_STEPS]


def gpu_scaling(tilegrad: Tilegrad) -> Iterator[Line]:
    runs = {
        gpus: tilegrad.simulate(*on_gpus("8xh100", gpus), *(["--gpus", str(gpus)] * (gpus < 8)))
        for gpus in (1, 2, 4, 8)
    }
    scaling = [runs[1]["step_ms"] / runs[gpus]["step_ms"] for gpus in (2, 4, 8)]
    yield other(
        "Weak scaling of `gpt2` from 1 to 2, 4 and 8 H100, simulated",
        ", ".join(f"{share:.1%}" for share in scaling) + f" of {runs[1]['step_ms']:.1f} ms",
    )
    over_bound = [run["step_ms"] / run["lower_bound_ms"] for run in runs.values()]
    yield other(
        "Its step on 1, 2, 4 and 8, over the lower bound",
        ", ".join(f"{ratio:.3f}" for ratio in over_bound),
    )


def core_scaling(tilegrad: Tilegrad) -> Iterator[Line]:
    one, every = (tilegrad.step_ms(*on_cores(cores)) for cores in (1, 64))
    yield other(
        "Weak scaling of `gpt-mini` on `64-cores`, simulated",
        f"{one / every:.1%}: {every:.1f} ms, and {one:.1f} on one",
    )


def best_rival(tilegrad: Tilegrad, flags: list[str], tunes: bool) -> tuple[float, str]:
    """The shortest step of StarPU's policies, and a cell that names it. One that fails is out."""
    found = []
    for name in RIVALS:
        for beta in BETAS if tunes and name.startswith("dm") else [""]:
            setting = [f"STARPU_SCHED_BETA={beta}"] if beta else []
            try:
                step = tilegrad.step_ms(*flags, "--sched", name, *setting)
            except FailedRunError as error:
                print(error, file=sys.stderr)
                continue
            found.append((step, f"{step:.1f}, `{name}`" + (f", β {beta}" if beta else "")))
    if not found:
        raise FailedRunError(f"each of StarPU's policies failed with {' '.join(flags)}")
    return min(found)


def comparison(tilegrad: Tilegrad, flags: list[str], memory: str) -> Line:
    """Beta has no effect where there is one memory, or where the moves fix the devices."""
    machine = flags[1]
    has_gpus = machine in GPU_COUNTS
    ours = tilegrad.simulate(*flags)
    pinned = tilegrad.step_ms(*flags, "--sched", "pinned")
    free, free_cell = best_rival(tilegrad, flags, tunes=has_gpus)
    moved_cell = best_rival(tilegrad, [*flags, "--planned-moves"], False)[1] if has_gpus else ""
    times = [f"{ms:.1f}" for ms in (ours["lower_bound_ms"], ours["step_ms"], pinned)]
    gains = [f"{round(ratio, 3) - 1:+.1%}" for ratio in (free / pinned, pinned / ours["step_ms"])]
    return Line(POLICIES, [f"`{machine}`", memory, *times, free_cell, moved_cell, *gains])


def policies(machine: str, is_short: bool, tilegrad: Tilegrad) -> Iterator[Line]:
    flags = on_gpus(machine, GPU_COUNTS[machine]) if machine in GPU_COUNTS else on_cores(64)
    if is_short:
        peak = max(device["planned_bytes"] for device in tilegrad.simulate(*flags)["devices"])
        flags += ["--gpu-memory", f"{peak >> 21}M"]
    yield comparison(tilegrad, flags, "Short" if is_short else "Ample")


def offloaded_policies(tilegrad: Tilegrad) -> Iterator[Line]:
    """The model's 29 GiB of state and its activations are too much for four cards of 12 GiB."""
    flags = ["--machine", "4xa100-pcie", "--model", llama(tilegrad.folder, 4), "--dtype", "bf16"]
    flags += ["--batch", "4", "--seq", "4096", "--gpu-memory", "12G"]
    tilegrad.simulate(*flags, is_traced=True)
    report = json.loads(tilegrad.run("report", str(tilegrad.trace_of(*flags)), "--json"))
    written = sum(link["bytes"] for link in report["transfers"] if link["to"] == "host") / 2**30
    if written < 1:
        raise FailedRunError(f"only {written:.3f} GiB go to the host with {' '.join(flags)}")
    yield comparison(tilegrad, flags, f"Offloads {written:.1f} GiB a step")


def forecasts(tilegrad: Tilegrad) -> Iterator[Line]:
    for model, words in FORECAST_CASES:
        flags = ["--machine", *words.split(), "--dtype", "bf16", *TWO_STEPS]
        flags += ["--model", llama(tilegrad.folder, 32) if model == "Llama-8B" else model]
        run = tilegrad.simulate(*flags)
        means = [f"{run['micro_batches']} micro-batches"] * (run["micro_batches"] > 1)
        means += ["recomputes"] * (run["recomputed_ops"] > 0)
        strategy = run["strategy"]
        means += [f"ZeRO's stage {strategy['zero_stage']}"] * (strategy["zero_stage"] > 1)
        means += ["the cores update"] * (strategy["updated_on_host"] > 0)
        means += ["offloads"] * bool(strategy["offloaded"])
        times = [f"{run[key]:.1f}" for key in ("predicted_ms", "step_ms")]
        gap = f"{run['step_ms'] / run['predicted_ms'] - 1:+.1%}"
        yield Line(FORECASTS, [model, f"`{words}`", ", ".join(means) or "fits", *times, gap])


def unequal_devices(tilegrad: Tilegrad) -> Iterator[Line]:
    flags = on_gpus("mixed", GPU_COUNTS["mixed"])
    subsets = {
        "its A100s": ["--gpu-ids", "0,1"],
        "its A6000s": ["--gpu-ids", "2,3"],
        "its cores": ["--gpus", "0"],
    }
    whole = tilegrad.step_ms(*flags)
    part, name = min((tilegrad.step_ms(*flags, *only), name) for name, only in subsets.items())
    yield other(
        "`mixed`, against its best homogeneous subset, simulated",
        f"{part / whole:.2f} x: {whole:.1f} ms, and {part:.1f} on {name}",
    )


def at_hand(tilegrad: Tilegrad) -> Iterator[Line]:
    """Each round measures the machine afresh, so that both sides see the same drift."""
    machine = tilegrad.folder / "at-hand.json"
    train = Contender("tilegrad", [tilegrad.command, "train", "--data", "synthetic", "--gpus", "0"])
    workloads = [workload for workload in WORKLOADS if workload.name in ("cnn", "gpt-mini")]
    real: dict[str, list[float]] = {workload.name: [] for workload in workloads}
    simulated: dict[str, list[float]] = {workload.name: [] for workload in workloads}
    for _ in range(tilegrad.rounds):
        tilegrad.run("info", "--gpus", "0", "--write-machine", str(machine))
        tilegrad.results.clear()
        cpus = json.loads(machine.read_text())["cpu"]["cores"]
        for workload in workloads:
            real[workload.name] += measure(workload, [train], cpus, rounds=1)[0].step_ms
            flags = ["--machine", str(machine), *workload.flags]
            simulated[workload.name].append(tilegrad.step_ms(*flags))
    for name, times in real.items():
        guess, truth = statistics.median(simulated[name]), statistics.median(times)
        yield other(
            f"Simulating the machine at hand, against its real `{name}` step",
            f"{guess / truth - 1:+.1%}: {guess:.1f} ms, and {truth:.1f} on {cpus} real cores",
        )


def planning(tilegrad: Tilegrad) -> Iterator[Line]:
    times = []
    for _ in range(tilegrad.rounds):
        started = time.monotonic()
        tilegrad.run("plan", *on_gpus("8xh100", 8, "gpt2-xl"))
        times.append(time.monotonic() - started)
    seconds = statistics.median(times)
    yield other("Planning `gpt2-xl` for `8xh100`, real", f"{seconds:.2f} s")


ROWS: dict[str, Callable[[Tilegrad], Iterator[Line]]] = {
    **{f"policies-{name}": partial(policies, name, False) for name in (*GPU_COUNTS, "64-cores")},
    **{f"short-{name}": partial(policies, name, True) for name in ("8xh100", "4xa100-pcie")},
    "policies-offloaded": offloaded_policies,
    "forecasts": forecasts,
    "beside-gpus": beside_gpus.cases,
    "offload": beside_gpus.offloading,
    "never-slower": beside_gpus.never_slower,
    "gpu-scaling": gpu_scaling,
    "core-scaling": core_scaling,
    "unequal": unequal_devices,
    "at-hand": at_hand,
    "planning": planning,
}


def print_tables(lines: Iterator[Line]) -> None:
    table: tuple[str, ...] = ()
    for line in lines:
        if line.table != table:
            table = line.table
            print(f"\n| {' | '.join(table)} |\n{'|---' * len(table)}|")
        print(f"| {' | '.join(line.cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tilegrad", type=Path, default=Path("build/bin/tilegrad"))
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS, help="default: all")
    parser.add_argument("--rounds", type=positive, default=3, help="of the rows that are timed")
    parser.add_argument("--traces", type=Path, help="keep each simulation's trace in this folder")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = args.traces or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        tilegrad = Tilegrad(args.tilegrad, folder, args.rounds, args.traces is not None)
        try:
            print_tables(line for row in args.rows for line in ROWS[row](tilegrad))
        except FailedRunError as error:
            sys.exit(str(error))


if __name__ == "__main__":
    main()
