"""A training process that runs only during its turns, and is stopped in between.

A shared machine's speed changes from one minute to the next. Contenders that take short turns meet
the same conditions, and each pays for starting and compiling only once.
"""

import json
import os
import signal
import subprocess
import tempfile
import time
from pathlib import Path

ENDLESS = 10**9
POLL_SECONDS = 0.05


class EndedError(Exception):
    """The process ended by itself. The message is what it printed."""


class Runner:
    """The command takes --steps and --out, and writes metrics.jsonl as it goes."""

    def __init__(self, command: list[str], environment: dict[str, str]) -> None:
        self.folder = tempfile.TemporaryDirectory()
        self.log = Path(self.folder.name, "log")
        self.metrics = Path(self.folder.name, "run", "metrics.jsonl")
        self.bytes_read = 0
        self.stopped_at: float | None = None
        self.peak_mib = 0.0
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [*command, "--steps", str(ENDLESS), "--out", str(self.metrics.parent)],
                stdout=log,
                stderr=log,
                env=os.environ | environment,
            )

    def new_steps(self) -> list[float]:
        time.sleep(POLL_SECONDS)
        if self.process.poll() is not None:
            raise EndedError(self.log.read_text())
        if not self.metrics.exists():
            return []
        with self.metrics.open("rb") as file:
            file.seek(self.bytes_read)
            whole_lines = b"".join(line for line in file if line.endswith(b"\n"))
        self.bytes_read += len(whole_lines)
        return [json.loads(line)["step_ms"] for line in whole_lines.splitlines()]

    def resume(self, stopped_at: float) -> list[float]:
        """Ends the pause, and waits for the step that it interrupted.

        Returns the times of any later steps.
        """
        pause_ms = 1e3 * (time.monotonic() - stopped_at)
        self.process.send_signal(signal.SIGCONT)
        while True:
            times = self.new_steps()
            for number, step_ms in enumerate(times):
                if step_ms >= pause_ms:
                    return times[number + 1 :]

    def take_turn(self, steps: int) -> list[float]:
        """The milliseconds of at least that many steps in a row."""
        times = self.resume(self.stopped_at) if self.stopped_at else []
        while len(times) < steps:
            times += self.new_steps()
        self.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        self.stopped_at = time.monotonic()
        self.new_steps()
        return times

    def end(self) -> None:
        if self.process.poll() is None:
            self.process.kill()
            # Only wait4 tells the peak memory of one child.
            self.peak_mib = os.wait4(self.process.pid, 0)[2].ru_maxrss / 1024
        self.folder.cleanup()
