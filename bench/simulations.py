"""What the rows of scheduling.py share: running the command, and the workloads."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

SEQUENCES_PER_GPU = 32
# With 32 layers, this is Llama-8B.
LLAMA = {
    "model_type": "llama",
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "vocab_size": 128256,
    "max_position_embeddings": 8192,
}

# The noise evens out over so many tasks that two steps are enough.
TWO_STEPS = ["--measure", "2"]
OTHERS = ("Case", "Measured")


@dataclass
class Line:
    table: tuple[str, ...]  # its headings
    cells: list[str]


def other(case: str, measured: str) -> Line:
    return Line(OTHERS, [case, measured])


class FailedRunError(Exception):
    pass


class Tilegrad:
    """Runs the command, and remembers each simulation so that none is repeated."""

    def __init__(self, command: Path, folder: Path, rounds: int, keeps_traces: bool) -> None:
        self.command = str(command.resolve())
        self.folder = folder
        self.rounds = rounds
        self.keeps_traces = keeps_traces
        self.results: dict[tuple[str, ...], Any] = {}

    def run(self, *words: str) -> str:
        """Words such as STARPU_SCHED_BETA=2 go into the environment, which has no other such."""
        settings = dict(word.split("=") for word in words if word.startswith("STARPU_"))
        inherited = {name: text for name, text in os.environ.items() if "STARPU_" not in name}
        done = subprocess.run(
            [self.command, *(word for word in words if not word.startswith("STARPU_"))],
            env=inherited | settings,
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode != 0:
            raise FailedRunError(f"tilegrad {' '.join(words)} failed:\n{done.stderr}")
        return done.stdout

    def trace_of(self, *flags: str) -> Path:
        name = "_".join(Path(flag).name.removesuffix(".json").lstrip("-") for flag in flags[1:])
        return self.folder / f"{name}.json"

    def simulate(self, *flags: str, is_traced: bool = False) -> Any:
        if flags not in self.results:
            trace = ["--trace", str(self.trace_of(*flags))] * (is_traced or self.keeps_traces)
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


def llama(folder: Path, layers: int) -> str:
    path = folder / f"llama-{layers}.json"
    path.write_text(json.dumps(LLAMA | {"num_hidden_layers": layers}))
    return str(path)
