"""The same command goes on with a run, and any other is refused."""

import fcntl
import itertools
import json
import os
import shutil
import struct
import zlib

import support
from support import JobCase, read_files, read_safetensors


class SameBits(JobCase):
    def check(self, flags, **options):
        self.train(f"{flags} --steps 8 --out whole", **options)
        self.train(f"{flags} --steps 3 --out parts", **options)
        log = self.train(f"{flags} --steps 8 --out parts", **options)
        self.assertIn("resuming from the checkpoint of step 3\n", log)
        self.assertIn("extending the run from 3 to 8 steps", log)
        self.assert_same_model("parts", "whole")

    def check_in_tight_memory(self, flags, flag):
        """Trains under the smallest limit on memory that the planner offers to meet."""
        # Synthetic tokens are made before the step is planned, and must fit on the host.
        too_little = "0.5M" if flag == "--memory" else "0.001M"
        log = self.train(f"{flags} {flag} {too_little} --steps 2 --out tried", 1)
        mib = log.split("plan found needs ")[1].split()[0]
        self.check(f"{flags} {flag} {mib}M")
        self.train(f"{flags} --steps 8 --out roomy")
        self.assertNotEqual(self.metrics("roomy"), self.metrics("whole"))


class OnCores(SameBits):
    def test_in_parts_in_bf16(self):
        self.check("--gpus 0 --split 3 --dtype bf16")

    def test_with_momentum_from_saved_weights(self):
        self.train("--steps 1 --out base")
        self.check("--model base --optimizer sgd --momentum 0.9 --micro-batch 3 --sched eager")
        self.train("--steps 2 --out base")
        log = self.train("--model base --steps 8 --out parts", 2)
        self.assertIn("--model was saved weights", log)

    def test_in_tight_memory(self):
        self.check_in_tight_memory("--gpus 0 --data synthetic --batch 64 --split 2", "--memory")

    def test_a_classifier_on_other_cores_agrees_within_rounding(self):
        run = "--model cnn --data synthetic --batch 6 --lr 1e-4 --gpus 0"
        self.train("--cpus 2 --steps 6 --out whole", run=run)
        self.train("--cpus 2 --steps 3 --out parts", run=run)
        log = self.train("--cpus 1 --steps 6 --out parts", run=run)
        self.assertIn("within rounding", log)
        self.assert_close_losses("parts", "whole")


class OnGpus(SameBits):
    def test_in_parts(self):
        self.check("--gpus 2 --cpus 1 --split 3")
        self.train("--gpus 2 --cpus 1 --split 3 --steps 3 --out moved")
        self.assertIn("within rounding", self.train("--gpus 1 --steps 8 --out moved"))
        self.assert_close_losses("moved", "whole")

    def test_in_bf16_through_the_fast_paths(self):
        """Its heads suit fused attention, and its MLP is large enough for compiled chains."""
        sizes = {"n_layer": 1, "n_embd": 64, "n_inner": 256, "n_positions": 72}
        (self.folder / "config.json").write_text(json.dumps(support.CONFIG | sizes))
        self.check("--gpus 2 --cpus 0 --split 2 --dtype bf16 --lr 0.001")
        self.train("--gpus 0 --dtype bf16 --lr 0.001 --steps 8 --out cores")
        self.assert_close_losses("cores", "whole", 2e-3)

    def test_the_hosts_memory_counts_even_without_a_worker_there(self):
        flags = "--gpus 1 --cpus 0 --out run"
        self.train(f"{flags} --memory 100M --steps 1")
        self.assertNotIn("within rounding", self.train(f"{flags} --memory 101M --steps 2"))
        self.assertIn("within rounding", self.train(f"{flags} --memory 50M --steps 3"))
        log = self.train(f"{flags} --memory 0.3M --steps 4", 1)
        self.assertIn("on the host, where the limit is 0.3 MiB; that includes saving", log)
        self.assertEqual(len(self.losses("run")), 3)

    def test_in_tight_memory(self):
        flags = "--gpus 2 --cpus 0 --data synthetic --batch 16 --split 2"
        self.check_in_tight_memory(flags, "--gpu-memory")


class Folder(JobCase):
    def test_a_finished_run_says_so_and_stays_as_it_is(self):
        self.train("--steps 4 --out run")
        shutil.copytree(self.folder / "run", self.folder / "whole")
        (self.folder / "run/model/model.safetensors").unlink()
        self.train("--steps 4 --out run")
        self.assert_same_run("run", "whole")

        shutil.rmtree(self.folder / "run/checkpoints")
        before = read_files(self.folder / "run")
        self.assertIn("finished already", self.train("--steps 4 --out run"))
        self.assertIn("--steps asks for only 3", self.train("--steps 3 --out run", 2))
        self.assertIn("no checkpoint to go on from", self.train("--steps 5 --out run", 1))
        self.assertEqual(read_files(self.folder / "run"), before)

    def test_a_longer_run_follows_the_longer_schedule(self):
        self.train("--schedule linear --steps 2 --out run")
        self.train("--schedule linear --steps 4 --out run")
        rates = [line["lr"] for line in self.metrics("run") if "lr" in line]
        self.assertEqual(rates, [0.01, 0.005, 0.005, 0.0025])

    def test_the_flags_of_another_run_are_refused_by_name(self):
        self.train("--steps 2 --out run")
        before = read_files(self.folder / "run")
        (self.folder / "wide.json").write_text(json.dumps({**support.CONFIG, "n_embd": 64}))
        text = (self.folder / "text.txt").read_text()
        (self.folder / "edited.txt").write_text(text[:350] + "#" + text[351:])
        for flags in (
            "--batch 4 --seq 8 --seed 1 --no-shuffle --lr 0.02 --beta1 0.5 --beta2 0.5 --clip 2",
            "--optimizer sgd --momentum 0.9 --nesterov --weight-decay 0.5 --dtype bf16",
            "--schedule cosine --warmup 1 --min-lr 0.001 --dropout 0.2",
            "--model wide.json",
            "--data edited.txt",
        ):
            log = self.train(f"{flags} --steps 4 --out run", 2)
            named = {word.strip("()") for word in log.split() if "--" in word} - {"--out"}
            self.assertEqual(named, {word for word in flags.split() if "--" in word})
        self.assertEqual(read_files(self.folder / "run"), before)

        shutil.copy(self.folder / "text.txt", self.folder / "staged.txt")
        self.train("--data staged.txt --dropout 0.1 --eval-every 1 --keep 1 --steps 4 --out run")
        self.assertEqual(self.saved_steps("run"), [4])

        self.train("--seed 1 --steps 5 --out other")
        shutil.move(
            self.folder / "other/checkpoints/step-00000005", self.folder / "run/checkpoints"
        )
        self.assertIn("--seed was 1, not 0", self.train("--steps 6 --out run", 2))

    def test_a_second_job_is_refused_and_a_dead_one_holds_nothing(self):
        first = self.start("--steps 1000000 --checkpoint-every 2 --out run")
        self.assertTrue(first.wait_until(lambda: self.saved_steps("run")))
        self.assertIn("run is in use by another job", self.train("--steps 1000000 --out run", 1))
        with open(self.folder / "run/.lock", "w") as lock, self.assertRaises(OSError):
            fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        first.process.kill()
        first.expect(-9)
        self.train(f"--steps {self.saved_steps('run')[-1] + 1} --out run")

    def test_damage_is_reported_and_the_one_before_is_used(self):
        flags = "--checkpoint-every 1 --eval-every 2 --keep 0 --out"
        self.train(f"--steps 9 {flags} whole")
        self.train(f"--steps 8 {flags} run")

        def damage(step, name, change):
            path = self.folder / f"run/checkpoints/step-{step:08}" / name
            path.write_bytes(change(path.read_bytes()))

        part = "part-00000.safetensors"
        damage(8, part, lambda data: data[:-1] + bytes([data[-1] ^ 1]))
        damage(7, part, lambda data: data[:-1])
        damage(6, "state.json", lambda data: data.replace(b'"seed": "0"', b'"seed": "1"'))
        damage(5, "manifest.json", lambda data: bytes(len(data)))
        (self.folder / "run/checkpoints/step-00000004" / part).unlink()
        (self.folder / "run/checkpoints/step-00000003" / part).unlink()
        os.mkfifo(self.folder / "run/checkpoints/step-00000003" / part)
        # As an editor on another system would save it.
        metrics = self.folder / "run/metrics.jsonl"
        metrics.write_bytes(metrics.read_bytes().replace(b"\n", b"\r\n"))
        log = self.train(f"--steps 9 {flags} run --keep 1")
        for step in range(3, 9):
            self.assertIn(f"the checkpoint of step {step} is damaged", log)
        self.assertIn("resuming from the checkpoint of step 2\n", log)
        self.assert_same_run("run", "whole")
        kept = [f"step-{step:08}.damaged" for step in range(3, 9)] + ["step-00000009"]
        self.assertEqual(self.checkpoints("run"), kept)

        damage(9, "manifest.json", lambda data: data.replace(b'version": 1', b'version": 2'))
        self.assertIn("format_version 2", self.train(f"--steps 10 {flags} run", 1))
        damage(9, "manifest.json", lambda data: b"{}")
        before = read_files(self.folder / "run")
        self.assertIn("every checkpoint", self.train(f"--steps 10 {flags} run", 1))
        self.assertEqual(read_files(self.folder / "run"), before)

    def test_the_format_is_as_documented(self):
        self.train("--data synthetic --split 3 --steps 2 --out run", run="--gpus 0")
        checkpoint = self.folder / "run/checkpoints/step-00000002"
        manifest = json.loads((checkpoint / "manifest.json").read_text())
        self.assertEqual(manifest["format_version"], 1)
        for file in manifest["files"]:
            content = (checkpoint / file["name"]).read_bytes()
            self.assertEqual((file["bytes"], file["crc32"]), (len(content), zlib.crc32(content)))

        pieces = read_safetensors(checkpoint / "part-00000.safetensors")
        self.assertEqual(pieces["optimizer.fc1.weight.step[]"]["data"], struct.pack("<q", 2))
        elements = {}
        own = [name for name in pieces if name.startswith("model.fc1.weight[")]
        for name in own:
            ranges = [range(*map(int, axis.split(":"))) for axis in name[17:-1].split(",")]
            values = struct.iter_unpack("4s", pieces[name]["data"])
            elements.update(zip(itertools.product(*ranges), values, strict=True))
        model = read_safetensors(self.folder / "run/model/model.safetensors")
        self.assertEqual(len(own), 3)
        whole = b"".join(elements[index][0] for index in sorted(elements))
        self.assertTrue(whole == model["fc1.weight"]["data"])


if __name__ == "__main__":
    support.main()
