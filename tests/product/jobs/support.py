"""Starting the command as a cluster's jobs would, and reading what it leaves.

The suites take the command from TILEGRAD. They read its files without any of its code.
"""

import json
import os
import random
import shlex
import struct
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

TILEGRAD = os.environ["TILEGRAD"]
STOPPED = 75
PATIENCE = 120

CONFIG = {
    "model_type": "gpt2",
    "n_layer": 2,
    "n_head": 2,
    "n_embd": 32,
    "n_positions": 16,
    "vocab_size": 256,
}
# 43 samples: an epoch is five full batches and one of three. The config's dropout is 0.1.
RUN = "--model config.json --data text.txt --val held.txt --batch 8 --lr 0.01 --cpus 2"


def write_inputs(folder):
    dice = random.Random(1)
    (folder / "config.json").write_text(json.dumps(CONFIG))
    for name, size in (("text.txt", 700), ("held.txt", 200)):
        (folder / name).write_text("".join(dice.choices("tile grad\n", k=size)))


def with_flags(run, flags):
    """Joins two strings of flags. A --data or --val among `flags` replaces that of the run."""
    words, added = shlex.split(run), shlex.split(flags)
    for flag in {"--data", "--val"} & {*words} & {*added}:
        del words[words.index(flag) : words.index(flag) + 2]
    return words + added


def read_safetensors(path):
    """Each tensor's description, with its bytes as "data"."""
    content = path.read_bytes()
    (length,) = struct.unpack_from("<Q", content)
    header = json.loads(content[8 : 8 + length])
    header.pop("__metadata__", None)
    for entry in header.values():
        first, past = entry["data_offsets"]
        entry["data"] = content[8 + length + first : 8 + length + past]
    return header


def read_files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


class Job:
    """The command in the background. Its output goes to a file, as a batch job's does."""

    def __init__(self, words, folder, environment):
        self.output = tempfile.TemporaryFile()  # noqa: SIM115 (close does it)
        self.process = subprocess.Popen(
            words,
            cwd=folder,
            env={**os.environ, **environment},
            stdin=subprocess.DEVNULL,
            stdout=self.output,
            stderr=subprocess.STDOUT,
        )

    @property
    def log(self):
        return os.pread(self.output.fileno(), 1 << 24, 0).decode()

    def wait_until(self, condition):
        """Waits for the condition, and returns False if the job ends first."""
        deadline = time.monotonic() + PATIENCE
        while not condition():
            if self.process.poll() is not None:
                return condition()
            assert time.monotonic() < deadline, self.log
            time.sleep(0.001)
        return True

    def wait_for(self, text):
        assert self.wait_until(lambda: text in self.log), self.log

    def expect(self, status):
        found = self.process.wait(PATIENCE)
        assert found == status, f"{shlex.join(self.process.args)} gave {found}:\n{self.log}"
        return self.log

    def close(self):
        self.process.terminate()
        try:
            self.process.wait(10)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
        self.output.close()


class JobCase(unittest.TestCase):
    maxDiff = None

    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name).resolve()
        write_inputs(self.folder)

    def launch(self, words, **environment):
        job = Job(words, self.folder, environment)
        self.addCleanup(job.close)
        return job

    def start(self, flags, launcher=(), run=RUN, **environment):
        words = [*launcher, TILEGRAD, "train", *with_flags(run, flags)]
        return self.launch(words, **environment)

    def train(self, flags, status=0, **options):
        return self.start(flags, **options).expect(status)

    def checkpoints(self, run):
        folder = self.folder / run / "checkpoints"
        return sorted(os.listdir(folder)) if folder.exists() else []

    def saved_steps(self, run):
        return [int(name[5:]) for name in self.checkpoints(run) if "." not in name]

    def run_json(self, run):
        return json.loads((self.folder / run / "run.json").read_text())

    def timed_metrics(self, run):
        lines = (self.folder / run / "metrics.jsonl").read_text().splitlines()
        return [json.loads(line) for line in lines]

    def metrics(self, run):
        """The run's metrics, without the figures that depend on timing."""
        timed = {"step_ms", "tokens_per_s", "mfu", "time"}
        lines = self.timed_metrics(run)
        return [{k: v for k, v in line.items() if k not in timed} for line in lines]

    def losses(self, run):
        return [line["loss"] for line in self.metrics(run) if "loss" in line]

    def assert_same_model(self, run, unbroken):
        first, second = (self.folder / name / "model/model.safetensors" for name in (run, unbroken))
        self.assertTrue(first.read_bytes() == second.read_bytes(), f"{run} is not {unbroken}")
        self.assertEqual(self.losses(run), self.losses(unbroken))

    def assert_same_run(self, run, unbroken):
        self.assertEqual(self.metrics(run), self.metrics(unbroken))
        self.assert_same_model(run, unbroken)
        self.assertEqual(list((self.folder / run).rglob("*.part")), [])

    def assert_close_losses(self, run, unbroken, delta=1e-4):
        for own, other in zip(self.losses(run), self.losses(unbroken), strict=True):
            self.assertAlmostEqual(own, other, delta=delta)

    def require(self, words, reason):
        try:
            subprocess.run(words, check=True, capture_output=True)
        except (OSError, subprocess.CalledProcessError):
            self.skipTest(reason)


def main():
    """Exit status 77 tells CTest that nothing could run."""
    result = unittest.main(exit=False, verbosity=2).result
    if not result.wasSuccessful():
        sys.exit(1)
    sys.exit(77 if len(result.skipped) >= result.testsRun else 0)
