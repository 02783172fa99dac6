"""Runs small random jobs, each at the tightest limits on memory that it is accepted with.

    TILEGRAD=build/tools/tilegrad-emulated TILEGRAD_EMULATED_GPUS=2 sweep.py FIRST_SEED COUNT

A job trains with validations and saves through the end of an epoch, and is resumed under the same
limits, to the bytes of an unbroken run. Its model is then evaluated, exported or made to generate, at that command's own tightest
limits. The library fails an allocation past a GPU's limit, so there it is enough that the job ends.
The host's peak in training is read from a trace. A seed gives the same job anywhere.
"""

import json
import os
import random
import re
import shutil
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

from support import TILEGRAD

KIB = 1024
FLAGS = {"a GPU": "--gpu-memory", "the host": "--memory"}


class JobError(Exception):
    pass


def write_npy(path, descr, shape, data):
    header = f"{{'descr': '{descr}', 'fortran_order': False, 'shape': {shape}, }}".ljust(117) + "\n"
    path.write_bytes(b"\x93NUMPY\x01\x00" + struct.pack("<H", len(header)) + header.encode() + data)


def words(limits):
    return " ".join(f"{flag} {size / KIB}K" for flag, size in limits.items())


class Job:
    def __init__(self, seed, folder, gpus_on_offer):
        self.random = random.Random(seed)
        self.folder = folder
        self.commands = []
        pick = self.random.choice
        self.gpus = min(pick([0, 0, 1, 1, 2]), gpus_on_offer)
        self.hardware = f"--gpus {self.gpus} --cpus {pick([0, 1, 2] if self.gpus else [1, 2, 4])}"
        self.policy = pick(["tilegrad"] * 4 + ["pinned", "dmdar", "lws"])
        self.batch = pick([2, 3, 5, 8, 16])
        self.samples = self.batch * pick([1, 2]) + self.random.randrange(self.batch)
        self.held_out = self.random.randrange(1, 3 * self.batch)
        self.family = pick(["gpt2", "gpt2", "llama", "llama", "mlp", "cnn"])
        self.is_language = self.family in ("gpt2", "llama")
        self.shape = f"--batch {self.batch} --dtype {pick(['f32', 'f32', 'bf16'])}"
        config = self.make_language() if self.is_language else self.make_classifier()
        (folder / "config.json").write_text(json.dumps({"model_type": self.family, **config}))

    def make_language(self):
        pick = self.random.choice
        layers, width, seq = pick([1, 2, 3]), pick([32, 64]), pick([8, 16, 32])
        vocabulary = pick([256, 500, 1000])
        self.shape += f" --seq {seq}"
        for name, count in (("data", self.samples), ("val", self.held_out)):
            ids = [self.random.randrange(vocabulary) for _ in range(count * seq + 1)]
            (self.folder / name).mkdir()
            data = struct.pack(f"<{len(ids)}H", *ids)
            write_npy(self.folder / name / "tokens.npy", "<u2", (len(ids),), data)
        common = {"vocab_size": vocabulary, "bos_token_id": None, "eos_token_id": None}
        if self.family == "gpt2":
            dropout = dict.fromkeys(("embd_pdrop", "attn_pdrop", "resid_pdrop"), pick([0, 0.1]))
            sizes = {"n_layer": layers, "n_embd": width, "n_head": 2, "n_positions": 32}
            return common | dropout | sizes
        return common | {
            "num_hidden_layers": layers,
            "hidden_size": width,
            "intermediate_size": pick([2, 3]) * width,
            "num_attention_heads": 2,
            "num_key_value_heads": pick([1, 2]),
            "max_position_embeddings": 32,
            "tie_word_embeddings": pick([True, False]),
        }

    def make_classifier(self):
        side = self.random.choice([8, 12, 16])
        for name, count in (("data", self.samples), ("val", self.held_out)):
            folder = self.folder / name
            folder.mkdir()
            pixels = self.random.randbytes(count * side * side)
            write_npy(folder / "x.npy", "|u1", (count, side, side), pixels)
            write_npy(folder / "y.npy", "|u1", (count,), bytes(i % 10 for i in range(count)))
        sizes = {"input_shape": [1, side, side], "num_classes": 10}
        if self.family == "cnn":
            return sizes
        return sizes | {"hidden_sizes": self.random.choice([[64], [256, 128], [128, 128, 128]])}

    def attempt(self, line):
        """The command's output, and the limits that its refusal names, which are none if it ran."""
        self.commands.append(line)
        try:
            done = subprocess.run(
                [TILEGRAD, *line.split()],
                cwd=self.folder,
                capture_output=True,
                text=True,
                errors="replace",
                check=False,
                timeout=120,
            )
        except subprocess.TimeoutExpired as error:
            raise JobError("it hangs") from error
        if done.returncode == 0:
            return done.stdout, {}
        # Every command that runs a model says which, once it has accepted the job.
        if "not enough memory: the smallest plan" not in done.stderr or "model: " in done.stderr:
            raise JobError(f"status {done.returncode}: {done.stderr[-600:]}")
        named = re.findall(r"([\d.]+) MiB on (a GPU|the host)", done.stderr)
        return done.stdout, {FLAGS[place]: int(float(size) * KIB * KIB) for size, place in named}

    def run(self, line):
        output, named = self.attempt(line)
        if named:
            raise JobError(f"it is refused, and asks for {words(named)}")
        return output

    def tighten(self, line, flags, halvings):
        """Bisects each limit in turn, down from the size that a refusal names, which must work."""
        limits = {}
        for flag in flags:
            shutil.rmtree(self.folder / "exported", ignore_errors=True)
            named = self.attempt(f"{line} {words(limits | {flag: KIB})}")[1]
            if flag not in named:
                raise JobError(f"{flag} 1K is not refused")
            limits |= named
            self.run(f"{line} {words(limits)}")
            refused = limits[flag] // 2
            for _ in range(halvings):
                shutil.rmtree(self.folder / "exported", ignore_errors=True)
                middle = (refused + limits[flag]) // 2 // 256 * 256
                if self.attempt(f"{line} {words(limits | {flag: middle})}")[1]:
                    refused = middle
                else:
                    limits[flag] = middle
        return limits

    def check_trace(self, limit):
        events = json.loads((self.folder / "trace.json").read_text())["traceEvents"]
        counts = [e for e in events if e.get("cat") == "memory" and e["name"] == "host"]
        peak = max(event["args"]["bytes"] for event in counts)
        if peak > limit:
            raise JobError(f"the host held {peak / KIB}K")

    def train(self, halvings):
        pick = self.random.choice
        model = "config.json"
        if pick([False, False, True]):
            self.run(
                f"train --model {model} --data data --gpus 0 {self.shape} --steps 1 --out base"
            )
            model = pick(["base/model", "base/checkpoints/step-00000001"])
        optimizer = pick(["adamw", "adamw", "sgd", "sgd --momentum 0.9"])
        steps = -(-self.samples // self.batch) + 1
        line = (
            f"--model {model} --data data --val val {self.hardware} --sched {self.policy} "
            f"{self.shape} --optimizer {optimizer} --eval-every {pick([1, 2])} "
            f"--checkpoint-every {pick([0, 1, 2])}"
        )
        plan = f"plan {line} --steps {2 * steps}"
        limits = self.tighten(plan, list(FLAGS.values())[self.gpus == 0 :], halvings)
        peak = json.loads(self.run(f"{plan} {words(limits)} --json"))["host_peak_bytes"]
        if not self.attempt(f"{plan} {words(limits | {'--memory': peak})}")[1]:
            limits["--memory"] = peak

        resumed = pick([line, f"{self.hardware} --sched {self.policy}"])
        for flags, last in ((line, steps), (resumed, 2 * steps)):
            self.run(f"train {flags} --out run --steps {last} {words(limits)} --trace trace.json")
            self.check_trace(limits["--memory"])
        self.run(f"train {line} --out unbroken --steps {2 * steps} {words(limits)}")
        weights = [self.folder / run / "model/model.safetensors" for run in ("run", "unbroken")]
        if weights[0].read_bytes() != weights[1].read_bytes():
            raise JobError("the resumed run has other weights")

    def use_model(self, halvings):
        pick = self.random.choice
        uses = [
            f"eval --data val {self.shape}",
            f"export --out exported --dtype {pick(['f32', 'bf16', 'f16'])}",
        ]
        if self.is_language:
            uses.append(f"generate --tokenizer bytes --prompt {'a' * pick([1, 20])} --tokens 4")
        use = pick(uses)
        has_gpu_limit = self.gpus > 0 and not use.startswith("export")
        self.tighten(
            f"{use} --model {pick(['run', 'run/model'])} {self.hardware}",
            list(FLAGS.values())[not has_gpu_limit :],
            halvings,
        )


def run_job(seed, halvings):
    """None if all went well, and otherwise what did not, with the folder in which to repeat it."""
    folder = Path(tempfile.mkdtemp(prefix=f"tilegrad-sweep-{seed}-"))
    job = Job(seed, folder, int(os.environ.get("TILEGRAD_EMULATED_GPUS", "0")))
    try:
        job.train(halvings)
        job.use_model(halvings // 2)
    except JobError as error:
        return f"{error}\n    in {folder}: tilegrad {job.commands[-1]}"
    shutil.rmtree(folder)
    return None


def main(first, count, halvings=3):
    failures = 0
    for seed in range(first, first + count):
        failure = run_job(seed, halvings)
        failures += failure is not None
        print(f"seed {seed}: {failure or 'ran to the end'}", flush=True)
    print(f"{count - failures} of {count} jobs ran to the end")
    return failures > 0


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
