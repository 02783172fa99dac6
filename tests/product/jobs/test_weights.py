"""Any whole checkpoint is a model, and no good weights are lost."""

import json
import math
import os
import shlex
import shutil
import struct

import support
from support import STOPPED, TILEGRAD, JobCase, read_files, read_safetensors

# Each step multiplies the matrices by -9, which overflows after some twenty steps.
EXPLOSIVE = "--optimizer sgd --weight-decay 1 --lr 10"
# Root may read any file, unless it gives that up.
UNPRIVILEGED = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"]


class WeightsCase(JobCase):
    def command(self, line, status=0, launcher=()):
        return self.launch([*launcher, TILEGRAD, *shlex.split(line), "--gpus", "0"]).expect(status)

    def loss_of(self, model, step=None):
        log = self.command(f"eval --json --model {model}")
        if step:
            self.assertIn(f"weights of step {step}\n", log)
        return json.loads(log.splitlines()[-1])["loss"]

    def validation(self, run):
        return {line["step"]: line["val_loss"] for line in self.metrics(run) if "val_loss" in line}

    def record(self, run):
        return json.loads((self.folder / run / "run.json").read_text())

    def weights(self, model):
        return (self.folder / model / "model.safetensors").read_bytes()

    def stop_after_a_step(self, flags, **options):
        return self.train(f"{flags} --time-limit 0:01", STOPPED, **options)


class Models(WeightsCase):
    def test_a_run_means_its_newest_whole_weights(self):
        self.train("--steps 3 --eval-every 1 --out whole")
        expected = self.validation("whole")
        self.train("--steps 2 --out run")
        self.stop_after_a_step("--steps 100 --out run")
        self.assertAlmostEqual(self.loss_of("run", 3), expected[3], delta=1e-5)
        self.assertAlmostEqual(self.loss_of("run --step 2", 2), expected[2], delta=1e-5)
        self.assertIn("name one of them", self.command("eval --model run/checkpoints", 2))
        self.assertIn("it has 3, 2", self.command("eval --model run --step 1", 2))
        self.assertIn(
            "is no run", self.command("eval --model run/model --step 2 --data held.txt", 2)
        )

        part = self.folder / "run/checkpoints/step-00000003/part-00000.safetensors"
        part.write_bytes(part.read_bytes()[:-1] + b"?")
        self.assertIn("step 3 is damaged", self.command("eval --model run"))
        self.assertAlmostEqual(self.loss_of("run", 2), expected[2], delta=1e-5)
        self.assertIn("checksum", self.command("eval --model run --step 3", 1))

    def test_every_command_takes_a_stopped_run_and_a_lone_checkpoint(self):
        shutil.copytree(os.path.dirname(__file__) + "/stored/tokenizer", self.folder / "source")
        flags = "--model source/config.json --split 2"
        self.train(f"{flags} --steps 1 --out whole")
        self.stop_after_a_step(f"{flags} --steps 100 --out run")
        shutil.copytree(self.folder / "run/checkpoints/step-00000001", self.folder / "copy")
        shutil.rmtree(self.folder / "source")
        text = self.command("generate --model whole --prompt tile --tokens 8")
        self.train("--model whole --steps 2 --out from-whole")
        for model in ("run", "copy"):
            self.assertAlmostEqual(self.loss_of(model, 1), self.validation("whole")[1], delta=1e-5)
            own = self.command(f"generate --model {model} --prompt tile --tokens 8")
            self.assertEqual(own, text.replace("whole", model))
            self.train(f"--model {model} --steps 2 --out from-{model}")
            self.assert_close_losses(f"from-{model}", "from-whole", 1e-5)
            self.command(f"export --model {model} --out {model}-exported")
            exported, saved = self.folder / f"{model}-exported", self.folder / "whole/model"
            self.assertEqual(sorted(os.listdir(exported)), sorted(os.listdir(saved)))
            for name in os.listdir(saved):
                self.assertTrue((exported / name).read_bytes() == (saved / name).read_bytes(), name)

    def test_a_run_resumes_after_the_run_that_it_started_from_has_moved_on(self):
        self.stop_after_a_step("--steps 9 --keep 1 --out source")
        self.train("--model source --steps 3 --out whole")
        self.train("--model source --steps 1 --out run")
        self.train("--steps 9 --out source")
        for steps in (2, 3):
            self.train(f"--model source --steps {steps} --out run")
        self.assert_same_model("run", "whole")

    def test_eval_repeats_the_runs_last_figure_from_any_folder(self):
        self.train("--seq 8 --dtype bf16 --steps 2 --out run")
        expected = self.validation("run")[2]
        self.assertAlmostEqual(self.loss_of("run"), expected, delta=1e-6)
        self.assertNotAlmostEqual(self.loss_of("run --seq 16"), expected, delta=1e-4)
        log = self.command("eval --json --model .", launcher=["env", "-C", "run"])
        self.assertAlmostEqual(json.loads(log.splitlines()[-1])["loss"], expected, delta=1e-6)

    def test_a_run_can_be_read_while_it_trains(self):
        job = self.start("--steps 1000000 --checkpoint-every 20 --keep 1 --cpus 1 --out run")
        self.assertTrue(job.wait_until(lambda: self.saved_steps("run")))
        for _ in range(5):
            self.assertNotIn("damaged", self.command("eval --model run --cpus 1"))
        job.process.terminate()
        job.expect(STOPPED)

    def test_export_rounds_and_replaces_nothing(self):
        self.train("--steps 1 --out run")
        exact = read_safetensors(self.folder / "run/model/model.safetensors")
        self.command("export --model run --dtype f16 --out half")
        for name, entry in read_safetensors(self.folder / "half/model.safetensors").items():
            values = [value for (value,) in struct.iter_unpack("<f", exact[name]["data"])]
            self.assertEqual((entry["dtype"], entry["shape"]), ("F16", exact[name]["shape"]))
            self.assertTrue(entry["data"] == struct.pack(f"<{len(values)}e", *values), name)
        self.command("export --model run --dtype bf16 --out brain")
        config = json.loads((self.folder / "brain/config.json").read_text())
        self.assertEqual(config["dtype"], "bfloat16")
        self.assertAlmostEqual(
            self.loss_of("brain --data held.txt"), self.loss_of("run"), delta=0.01
        )

        before = read_files(self.folder)
        for out in ("half", "run", "run/model", ".", "text.txt"):
            self.command(f"export --model run --out {out}", 1)
        self.command("export --model config.json --out fresh", 2)
        self.assertEqual(read_files(self.folder), before)

    def test_a_classifier_needs_memory_for_little_more_than_its_weights(self):
        """The weights take 4 MiB, and the checkpoint three times that."""
        sizes = {"input_shape": [256], "num_classes": 4, "hidden_sizes": [256] * 16}
        (self.folder / "mlp.json").write_text(json.dumps({"model_type": "mlp", **sizes}))
        self.train("--steps 1 --out run", run="--model mlp.json --data synthetic --batch 8")
        self.command("export --model run/checkpoints/step-00000001 --memory 6M --out exported")
        self.assertTrue(self.weights("exported") == self.weights("run/model"))
        self.command(
            "export --model run/checkpoints/step-00000001 --memory 6M --dtype bf16 --out b"
        )


class Keeping(WeightsCase):
    def test_the_best_is_kept_and_named_across_jobs(self):
        (self.folder / "held.txt").write_text("XYZ" * 30)
        flags = "--eval-every 2 --checkpoint-every 5 --out run"
        self.train(f"{flags} --steps 40")
        log = self.train(f"{flags} --steps 60")
        losses = self.validation("run")
        best = min(losses, key=losses.get)
        self.assertLess(best, 40)
        self.assertEqual(self.saved_steps("run"), [best, 55, 60])
        self.assertIn(f"best checkpoint: step {best},", log)
        self.command("export --model run --step best --out best")
        self.assertAlmostEqual(self.loss_of("best --data held.txt"), losses[best], delta=1e-5)

        # Losses on other data are not compared with the old ones.
        (self.folder / "other.txt").write_text("QRS" * 30)
        log = self.train(f"{flags} --steps 61 --val other.txt")
        self.assertGreater(self.validation("run")[61], losses[best])
        self.assertIn("best checkpoint: step 61,", log)

    def test_a_resume_keeps_the_runs_choices(self):
        flags = "--seq 8 --no-shuffle --optimizer sgd --momentum 0.5 --warmup 3 --dropout 0.2"
        flags += " --checkpoint-every 1 --keep 0 --eval-every 2"
        self.train(f"{flags} --steps 8 --out whole")
        self.train(f"{flags} --steps 6 --out run")
        (self.folder / "config.json").unlink()
        self.train("--steps 8 --out run", run="--cpus 2")
        self.assertEqual(self.saved_steps("run"), list(range(1, 9)))
        self.assert_same_run("run", "whole")
        self.assertIn("finished already", self.train("--out run", run=""))
        self.assertEqual(
            self.record("run")["options"], self.record("whole")["options"] | {"out": "run"}
        )
        self.train("--steps 9 --keep 1 --out run", run="")
        self.assertEqual(self.saved_steps("run"), [9])

    def test_a_diverged_run_takes_the_advice(self):
        flags = f"{EXPLOSIVE} --steps 60 --checkpoint-every 1 --keep 1 --out run"
        self.assertIn("try a lower --lr", self.train(flags, 1))
        last = self.saved_steps("run")[-1]
        self.assertTrue(math.isfinite(self.loss_of("run", last)))
        self.assertLess(self.loss_of(f"run --step {self.saved_steps('run')[0]}"), 100)
        self.assertIn("--batch was 8", self.train(f"{flags} --lr 0.5 --batch 4", 2))

        log = self.train(f"{flags} --lr 0.5")
        self.assertIn(f"resuming from the checkpoint of step {last}\n", log)
        rates = [line["lr"] for line in self.metrics("run") if "lr" in line]
        self.assertEqual(rates, [10] * last + [0.5] * (60 - last))
        (change,) = self.record("run")["changes"]
        self.assertEqual(change["after_step"], last)
        self.assertEqual(change["options"], {"lr": {"from": 10, "to": 0.5}})
        self.assertIn("--resume-from last", self.train(f"{flags} --lr 0.1 --steps 61", 2))

    def test_a_run_that_diverged_before_any_checkpoint_starts_over(self):
        self.train("--optimizer sgd --lr 1e30 --steps 4 --out run", 1)
        self.assertIn("saved no weights", self.command("eval --model run", 1))
        self.train("--optimizer sgd --steps 4 --out run")
        self.train("--optimizer sgd --steps 4 --out whole")
        self.assert_same_run("run", "whole")

    def test_the_advice_works_when_the_loss_was_huge_before_it_was_nan(self):
        """The last finite weights of such a run give NaN at any rate."""
        flags = "--optimizer sgd --clip 0 --checkpoint-every 1 --steps 9 --out run"
        self.assertIn("try a lower --lr", self.train(f"{flags} --lr 1e12", 1))
        self.assertIn("step-00000001.diverged", self.checkpoints("run"))
        self.assertIn("run/checkpoints/step-N.diverged", self.command("eval --model run", 1))
        self.command("export --model run/checkpoints/step-00000001.diverged --out exported")
        self.train(f"{flags} --lr 0.1")
        self.assertEqual(len(self.losses("run")), 9)
        self.assertLess(max(self.losses("run")), 6)

    def test_a_broken_model_replaces_no_good_one(self):
        run = f"--model config.json --data text.txt {EXPLOSIVE} --keep 1 --out run"
        self.train("--steps 2", run=run)
        good = self.weights("run/model")
        for steps in (8, 12, 20, 40):
            self.assertIn("try a lower --lr", self.train(f"--steps {steps}", 1, run=run))
            self.assertTrue(self.weights("run/model") == good)
            self.assertEqual(self.saved_steps("run"), [2])
        self.train("--steps 12 --lr 0.1", run=run)

    def test_removing_the_newer_checkpoints_goes_back(self):
        self.train("--steps 6 --checkpoint-every 2 --keep 0 --out run")
        for step in (4, 6):
            shutil.rmtree(self.folder / f"run/checkpoints/step-{step:08}")
        self.assertIn("from the checkpoint of step 2\n", self.train("--steps 3 --out run"))
        self.train("--steps 3 --out whole")
        self.assert_same_run("run", "whole")

    def test_a_flag_goes_back_once_however_often_the_job_is_requeued(self):
        self.train("--steps 6 --checkpoint-every 2 --keep 0 --out run")
        self.assertIn("it has 6, 4, 2", self.train("--steps 6 --resume-from 3 --out run", 2))
        flags = "--steps 6 --resume-from 2 --lr 0.002 --out run"
        self.stop_after_a_step(flags)
        self.loss_of("run", 3)
        self.assertIn("from the checkpoint of step 3\n", self.train(flags))
        self.assertIn("finished already", self.train(flags))
        self.loss_of("run/checkpoints/step-00000006.abandoned", 6)

        self.train("--steps 2 --out other")
        self.train("--steps 6 --resume-from last --lr 0.002 --out other")
        self.assert_same_model("run", "other")
        self.assertEqual(len(self.record("run")["changes"]), 1)


class Folder(WeightsCase):
    def test_an_error_of_the_system_is_not_damage(self):
        launcher = UNPRIVILEGED if os.getuid() == 0 else []
        self.require([*launcher, "true"], "cannot give up root's rights")
        self.train("--steps 2 --checkpoint-every 1 --out run")
        self.stop_after_a_step("--steps 9 --out run")
        newest = self.folder / "run/checkpoints/step-00000003"
        before = read_files(self.folder / "run")
        for path in (newest / "part-00000.safetensors", newest / "manifest.json", newest):
            path.chmod(0)
            for log in (
                self.train("--steps 9 --out run", 1, launcher=launcher),
                self.command("eval --model run", 1, launcher),
            ):
                self.assertIn("Permission denied", log)
                self.assertNotIn("damaged", log)
            path.chmod(0o700)
        self.assertEqual(read_files(self.folder / "run"), before)

    def test_a_folder_that_is_taken_away_is_an_error_at_the_next_save(self):
        job = self.start("--steps 1000000 --cpus 1 --out run")
        job.wait_for("  loss ")
        shutil.rmtree(self.folder / "run")
        job.process.terminate()
        self.assertIn("was removed or moved", job.expect(1))
        self.assertFalse((self.folder / "run").exists())

    def test_logs_and_a_file_managers_litter_leave_a_folder_empty(self):
        (self.folder / "run").mkdir()
        for name in ("slurm-1.out", ".DS_Store", "job.o123"):
            (self.folder / "run" / name).write_text("mine")
        self.train("--steps 1 --out run", launcher=["sh", "-c", '"$@" >run/log.txt', "sh"])
        self.assertEqual((self.folder / "run/slurm-1.out").read_text(), "mine")

    def test_the_log_names_the_flags_that_do_nothing(self):
        def idle(flags, out):
            lines = self.train(f"{flags} --gpus 0 --steps 2 --out {out}").splitlines()
            return {line.split()[1] for line in lines if "has no effect" in line}

        flags = (
            "--min-lr 0.001 --warmup 5 --eval-every 3 --checkpoint-every 3 --micro-batch 9 --tf32"
        )
        self.assertEqual(idle(flags, "idle"), {word for word in flags.split() if "--" in word})
        self.assertEqual(idle("--schedule cosine --min-lr 0.001 --warmup 1", "busy"), set())


if __name__ == "__main__":
    support.main()
