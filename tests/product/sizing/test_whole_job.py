"""A limit that is accepted holds to the end of the job, and any other is refused before it loads."""

import filecmp
import json
import os
import random
import re
import struct
import subprocess
import unittest

import sweep
from support import FAILED, TILEGRAD, Gpt2, SizingCase

MODEL = Gpt2(layers=2, width=64, vocabulary=500, context=16)
DROPOUTS = ("embd_pdrop", "attn_pdrop", "resid_pdrop")


class JobCase(SizingCase):
    def setUp(self):
        super().setUp()
        self.write("config.json", MODEL.config | dict.fromkeys(DROPOUTS, 0))

    def write_tokens(self, name, ids):
        sweep.write_npy(self.folder / name, "<u2", (len(ids),), struct.pack(f"<{len(ids)}H", *ids))

    def write_random_tokens(self, name, count):
        self.write_tokens(name, random.Random(name).choices(range(500), k=count))

    def named_limits(self, line):
        """The flags that the command's refusal asks for. It must come before anything is begun."""
        (message,) = self.command(line, FAILED).stderr.splitlines()
        named = re.findall(r"([\d.]+) MiB on (a GPU|the host)", message)
        self.assertTrue(named, message)
        return " ".join(f"{sweep.FLAGS[place]} {size}M" for size, place in named)

    def resident_bytes(self, line, status=0):
        """Linux counts this process's own peak too, so the tests must not read large files."""
        with subprocess.Popen(
            [TILEGRAD, *line.split()],
            cwd=self.folder,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        ) as process:
            log = process.stderr.read()
            _, ending, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(ending)
        self.assertEqual(process.returncode, status, log)
        return usage.ru_maxrss * 1024

    def check_sweep(self, seeds):
        for seed in seeds:
            with self.subTest(seed=seed):
                self.assertIsNone(sweep.run_job(seed, halvings=2))


class OnCores(JobCase):
    def test_an_epochs_short_last_batch_needs_no_more(self):
        self.write_random_tokens("data.npy", 12 * 8 + 1)
        flags = "--model config.json --data data.npy --batch 5 --seq 8 --cpus 4 --gpus 0 --epochs 2"
        roomy = self.named_limits(f"plan {flags} --memory 1M")
        peak = self.result(f"plan {flags} {roomy}")["host_peak_bytes"]
        self.assertIn("step 6/6", self.command(f"train {flags} --memory {peak / 1024}K").stderr)

    def test_padding_changes_neither_the_loss_nor_the_gradient(self):
        """At a rate of 0, the second step of 3 + 2 samples is the only one of those 2."""
        ids = random.Random(0).choices(range(500), k=5 * 8 + 1)
        self.write_tokens("five.npy", ids)
        self.write_tokens("two.npy", ids[3 * 8 :])
        flags = "--model config.json --seq 8 --gpus 0 --lr 0 --no-shuffle"
        lines = []
        for data, more in (("five", "--batch 3 --micro-batch 1"), ("two", "--batch 2")):
            self.command(f"train {flags} --data {data}.npy {more} --out {data}")
            text = (self.folder / data / "metrics.jsonl").read_text()
            lines.append(json.loads(text.splitlines()[-1]))
        self.assertEqual([line["step"] for line in lines], [2, 1])
        for key in ("loss", "grad_norm"):
            self.assert_near(lines[0][key], lines[1][key], 1e-5)

    def test_slices_and_padding_do_not_change_an_evaluation(self):
        self.write_random_tokens("held.npy", 11 * 8 + 1)
        flags = "--data synthetic --val held.npy --seq 8 --batch 8 --micro-batch 3 --gpus 0"
        self.command(f"train --model config.json {flags} --steps 1 --out run")
        last = json.loads((self.folder / "run/metrics.jsonl").read_text().splitlines()[-1])
        for batch in (1, 4, 11):
            found = self.result(f"eval --model run --gpus 0 --batch {batch}")
            self.assert_near(found["loss"], last["val_loss"], 1e-6)

    def test_synthetic_data_is_no_part_of_the_refusal(self):
        for model in ("config.json", "mlp"):
            line = f"train --model {model} --data synthetic --batch 4 --steps 2 --gpus 0"
            self.command(f"{line} {self.named_limits(f'{line} --memory 1K')}")

    def test_a_checkpoint_of_other_tiles_is_part_of_the_check(self):
        flags = "--model config.json --data synthetic --batch 4 --gpus 0 --out run"
        self.command(f"train {flags} --cpus 3 --split 3 --steps 2")
        line = f"train {flags} --cpus 2 --steps 4"
        limits = self.named_limits(f"{line} --memory 1M")
        self.assertEqual(self.named_limits(f"plan {flags} --cpus 2 --steps 4 --memory 1M"), limits)
        self.assertIn("resuming", self.command(f"{line} {limits}").stderr)


class LargeModel(JobCase):
    """Its weights take 100 MiB, and none of them over 4."""

    def test_it_is_refused_unread_and_exported_in_little_memory(self):
        large = Gpt2(layers=8, width=512, vocabulary=256, context=16)
        self.write("large.json", large.config)
        flags = "--data synthetic --batch 1 --gpus 0 --cpus 1"
        self.command(f"train --model large.json {flags} --optimizer sgd --steps 1 --out run")
        most = self.resident_bytes("info --gpus 0") + 4 * large.parameters // 2
        for number, model in enumerate(("run/model", "run/checkpoints/step-00000001")):
            for use in (f"eval {flags}", "generate --gpus 0 --tokens 2", f"train {flags}"):
                line = f"{use} --model {model} --memory 20M"
                self.assertLess(self.resident_bytes(line, FAILED), most, line)
            line = f"export --model {model} --gpus 0 --out exported{number} --memory 16M"
            self.assertLess(self.resident_bytes(line), most, line)
            files = [
                self.folder / f"{name}/model.safetensors"
                for name in (f"exported{number}", "run/model")
            ]
            self.assertTrue(filecmp.cmp(*files, shallow=False))
        line = "generate --model run --gpus 0 --tokens 2"
        self.command(f"{line} {self.named_limits(f'{line} --memory 20M')}")


class OnGpus(JobCase):
    def test_the_sizes_that_a_refusal_names_hold_through_validations_and_saves(self):
        self.write_random_tokens("data.npy", 12 * 8 + 1)
        self.write_random_tokens("held.npy", 7 * 8 + 1)
        job = "--model config.json --data data.npy --val held.npy --batch 5 --seq 8 --steps 4"
        for number, hardware in enumerate(
            ("--gpus 1 --cpus 0", "--gpus 1 --cpus 0 --gpu-memory 1K", "--gpus 2 --gpu-memory 1K")
        ):
            line = f"train {job} {hardware} --eval-every 2 --checkpoint-every 1 --out run{number}"
            limits = self.named_limits(f"{line} --memory 1K")
            self.command(f"{line} {limits}")
            self.assertIn("resuming", self.command(f"{line} {limits} --steps 5").stderr)


class Sweep(JobCase):
    def test_on_cores(self):
        self.check_sweep((1, 4))

    def test_on_gpus(self):
        self.check_sweep((24, 50))


if __name__ == "__main__":
    unittest.main(verbosity=2)
