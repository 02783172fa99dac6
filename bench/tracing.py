"""Times what tracing adds to a step of gpt-mini, and a report on a million tasks."""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from compare import Contender, Workload, measure, positive

GPT_MINI = Workload("gpt-mini", ["--model", "gpt-mini"], warmup_steps=2, timed_steps=4)
SMALL_TASKS = ["--model", "mlp", "--batch", "32", "--split", "16", "--no-fusion"]
ON_CPU = ["--data", "synthetic", "--gpus", "0"]


def ask(*command: str | Path) -> Any:
    return json.loads(subprocess.check_output([*command, "--json"]))


def time_tracing(tilegrad: str, folder: Path, cpus: int, rounds: int) -> None:
    trace = folder / "gpt-mini.json"
    train = [tilegrad, "train", *ON_CPU]
    contenders = [Contender("plain", train), Contender("traced", [*train, "--trace", str(trace)])]
    for result in measure(GPT_MINI, contenders, cpus, rounds):
        times = result.step_ms
        print(
            f"{result.contender}: {statistics.median(times):.1f} ms a step, {min(times):.1f} to {max(times):.1f}"
        )
    # The report would count the pauses between turns as part of the steps, so it gets the trace of
    # a run that is never paused.
    unbroken = ["--steps", "10", "--cpus", str(cpus), "--out", str(folder / "unbroken")]
    subprocess.run(
        [*contenders[1].command, *GPT_MINI.flags, *unbroken], check=True, capture_output=True
    )
    report = ask(tilegrad, "report", trace)
    writing = sum(part["ms"] for part in report["program"] if part["name"] == "trace")
    print(f"writing the trace: {writing:.3f} ms a step, {writing / report['step_ms']:.3%}")


def time_report(tilegrad: str, folder: Path, cpus: int) -> None:
    trace = folder / "million.json"
    flags = [*SMALL_TASKS, *ON_CPU, "--cpus", str(cpus)]
    per_step = ask(tilegrad, "plan", *flags)["tasks"]
    steps = math.ceil(1_000_000 / per_step)
    run = ["--steps", str(steps), "--out", str(folder / "run"), "--trace", str(trace)]
    subprocess.run([tilegrad, "train", *flags, *run], check=True, capture_output=True)

    started = time.monotonic()
    command = [tilegrad, "report", str(trace), "--html", str(folder / "million.html")]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit("the report failed")
    print(
        f"report on {steps * per_step} tasks ({trace.stat().st_size / 2**20:.0f} MiB), with its page: "
        f"{time.monotonic() - started:.1f} s, {usage.ru_maxrss / 1024:.0f} MiB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tilegrad", default="build/bin/tilegrad", help="the command to time")
    parser.add_argument("--cpus", type=positive, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=positive, default=3)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        time_tracing(args.tilegrad, Path(folder), args.cpus, args.rounds)
        time_report(args.tilegrad, Path(folder), args.cpus)


if __name__ == "__main__":
    main()
