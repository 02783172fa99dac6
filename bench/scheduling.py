"""Holds the planner and the policy to their targets, and prints the table of docs/simulation.md.

All rows but `at-hand` and `planning` are simulated, so they repeat exactly on any machine.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from compare import WORKLOADS, Contender, measure, positive

RIVALS = ["dmdas", "dmdar", "lws", "eager"]
GPU_COUNTS = {"8xh100": 8, "4xa100-pcie": 4, "mixed": 4}
SEQUENCES_PER_GPU = 32
SEQUENCES_PER_CORE = 4
# A weight, its gradient and Adam's two moments, all in f32.
STATE_BYTES_PER_PARAMETER = 16


@dataclass
class Line:
    case: str
    target: str
    measured: str
    is_met: bool


class Tilegrad:
    """Runs the command, and remembers each simulation so that none is repeated."""

    def __init__(self, command: Path, folder: Path, rounds: int, keeps_traces: bool) -> None:
        self.command = str(command.resolve())
        self.folder = folder
        self.rounds = rounds
        self.keeps_traces = keeps_traces
        self.results: dict[tuple[str, ...], Any] = {}

    def run(self, *words: str) -> str:
        done = subprocess.run([self.command, *words], capture_output=True, text=True, check=False)
        if done.returncode != 0:
            sys.exit(f"tilegrad {' '.join(words)} failed:\n{done.stderr}")
        return done.stdout

    def simulate(self, *flags: str) -> Any:
        if flags not in self.results:
            name = "_".join(Path(flag).stem.lstrip("-") for flag in flags[1:])
            trace = ["--trace", str(self.folder / f"{name}.json")] if self.keeps_traces else []
            started = time.monotonic()
            found = self.results[flags] = json.loads(self.run("simulate", *flags, *trace, "--json"))
            print(
                f"{' '.join(flags)}: {found['step_ms']:.1f} ms, bound {found['lower_bound_ms']:.1f},"
                f" predicted {found['predicted_ms']:.1f} ({time.monotonic() - started:.1f} s)",
                file=sys.stderr,
            )
        return self.results[flags]

    def step_ms(self, *flags: str) -> float:
        return float(self.simulate(*flags)["step_ms"])


def on_gpus(machine: str, gpus: int, model: str = "gpt2") -> list[str]:
    shape = ["--batch", str(SEQUENCES_PER_GPU * gpus), "--seq", "1024"]
    return ["--machine", machine, "--model", model, "--dtype", "bf16", *shape]


def on_cores(cores: int) -> list[str]:
    """Two steps are enough, since the noise evens out over so many tasks."""
    shape = ["--batch", str(SEQUENCES_PER_CORE * cores), "--cpus", str(cores)]
    return ["--machine", "64-cores", "--model", "gpt-mini", *shape, "--measure", "2"]


def gpu_scaling(tilegrad: Tilegrad) -> Iterator[Line]:
    runs = {
        gpus: tilegrad.simulate(*on_gpus("8xh100", gpus), *(["--gpus", str(gpus)] * (gpus < 8)))
        for gpus in (1, 2, 4, 8)
    }
    scaling = [runs[1]["step_ms"] / runs[gpus]["step_ms"] for gpus in (2, 4, 8)]
    yield Line(
        "`gpt2` from 1 to 2, 4 and 8 H100, simulated",
        "90% weak scaling",
        ", ".join(f"{share:.1%}" for share in scaling) + f" of {runs[1]['step_ms']:.1f} ms",
        min(scaling) >= 0.9,
    )
    over_bound = [run["step_ms"] / run["lower_bound_ms"] for run in runs.values()]
    yield Line(
        "The same on 1, 2, 4 and 8, over the lower bound",
        "at most 1.15",
        ", ".join(f"{ratio:.3f}" for ratio in over_bound),
        max(over_bound) <= 1.15,
    )


def core_scaling(tilegrad: Tilegrad) -> Iterator[Line]:
    one, every = (tilegrad.step_ms(*on_cores(cores)) for cores in (1, 64))
    yield Line(
        "`gpt-mini` on `64-cores`, simulated",
        "85% of linear",
        f"{one / every:.1%}: {every:.1f} ms, and {one:.1f} on one",
        one / every >= 0.85,
    )


def policies(machine: str, is_short: bool, tilegrad: Tilegrad) -> Iterator[Line]:
    flags = on_gpus(machine, GPU_COUNTS[machine]) if machine in GPU_COUNTS else on_cores(64)
    if is_short:
        peak = max(device["planned_bytes"] for device in tilegrad.simulate(*flags)["devices"])
        flags += ["--gpu-memory" if machine in GPU_COUNTS else "--memory", f"{peak >> 21}M"]
    ours = tilegrad.step_ms(*flags)
    theirs, rival = min((tilegrad.step_ms(*flags, "--sched", name), name) for name in RIVALS)
    lead = theirs / ours - 1
    yield Line(
        f"`{machine}`{', short of memory' * is_short}, against the best other policy, simulated",
        "15% ahead" if is_short else "at most 2% behind",
        f"{lead:+.1%}: {ours:.1f} ms, and {theirs:.1f} under `{rival}`",
        lead >= (0.15 if is_short else -0.02),
    )


def unequal_devices(tilegrad: Tilegrad) -> Iterator[Line]:
    flags = on_gpus("mixed", GPU_COUNTS["mixed"])
    subsets = {
        "its A100s": ["--gpu-ids", "0,1"],
        "its A6000s": ["--gpu-ids", "2,3"],
        "its cores": ["--gpus", "0"],
    }
    whole = tilegrad.step_ms(*flags)
    part, name = min((tilegrad.step_ms(*flags, *only), name) for name, only in subsets.items())
    yield Line(
        "`mixed`, against its best homogeneous subset, simulated",
        "faster",
        f"{part / whole:.2f} x: {whole:.1f} ms, and {part:.1f} on {name}",
        whole < part,
    )


def wide_model(folder: Path, state_bytes: float) -> str:
    """GPT-2 at the width of GPT-3, with as many layers as it takes to have that much state."""
    width = 12288
    layers = -int(-state_bytes // (12 * width**2 * STATE_BYTES_PER_PARAMETER))
    config = {"model_type": "gpt2", "n_embd": width, "n_head": 96, "n_layer": layers}
    path = folder / f"{layers}-layers.json"
    path.write_text(json.dumps(config | {"attn_pdrop": 0, "embd_pdrop": 0, "resid_pdrop": 0}))
    return str(path)


def offloading(tilegrad: Tilegrad) -> Iterator[Line]:
    memory = 8 * 79.2 * 2**30
    small, large = (
        tilegrad.simulate(
            *on_gpus("8xh100", 8, wide_model(tilegrad.folder, share * memory)), "--measure", "1"
        )["gflops"]
        for share in (0.1, 2)
    )
    yield Line(
        "State twice the memory of `8xh100`, simulated",
        "65% of the FLOP rate of a model that fits",
        f"{large / small:.1%}: {large / 1e3:.0f} and {small / 1e3:.0f} TFLOP/s",
        large / small >= 0.65,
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
        yield Line(
            f"Simulating the machine at hand, against its real `{name}` step",
            "within 15%",
            f"{guess / truth - 1:+.1%}: {guess:.1f} ms, and {truth:.1f} on {cpus} real cores",
            abs(guess / truth - 1) <= 0.15,
        )


def planning(tilegrad: Tilegrad) -> Iterator[Line]:
    times = []
    for _ in range(tilegrad.rounds):
        started = time.monotonic()
        tilegrad.run("plan", *on_gpus("8xh100", 8, "gpt2-xl"))
        times.append(time.monotonic() - started)
    seconds = statistics.median(times)
    yield Line(
        "Planning `gpt2-xl` for `8xh100`, real", "under 5 s", f"{seconds:.2f} s", seconds < 5
    )


ROWS: dict[str, Callable[[Tilegrad], Iterator[Line]]] = {
    "gpu-scaling": gpu_scaling,
    "core-scaling": core_scaling,
    **{
        f"{kind}-{machine}": partial(policies, machine, kind == "short")
        for kind in ("policies", "short")
        for machine in (*GPU_COUNTS, "64-cores")
    },
    "unequal": unequal_devices,
    "offload": offloading,
    "at-hand": at_hand,
    "planning": planning,
}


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
        print("| Case | Target | Measured | Met |\n|---|---|---|---|", flush=True)
        for row in args.rows:
            for line in ROWS[row](tilegrad):
                cells = [line.case, line.target, line.measured, "yes" if line.is_met else "no"]
                print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
