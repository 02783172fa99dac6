"""--config, and a warm-up that is given as a share of the run."""

import json

import support
from support import TILEGRAD, JobCase
from test_stored import StoredCase

RECIPE = {
    "model": "config.json",
    "data": "text.txt",
    "val": "held.txt",
    "batch": 8,
    "lr": 0.01,
    "cpus": 2,
    "steps": 3,
}


class ConfigCase(StoredCase):
    def write(self, entries):
        (self.folder / "flags.json").write_text(json.dumps(RECIPE | entries))

    def options(self, entries, flags="", run="run"):
        self.write(entries)
        self.train(f"--config flags.json --out {run} {flags}", run="")
        return self.run_json(run)["options"]

    def assert_has(self, options, **expected):
        self.assertEqual({key: options[key] for key in expected}, expected)


class Written(ConfigCase):
    def test_it_gives_the_run_that_the_flags_give(self):
        entries = {
            "weight-decay": 0.1,
            "eval_every": 2.0,
            "memory": "1G",
            "seq": None,
            "shuffle": False,
            "no_fusion": True,
            "tf32": False,
            "warmup": 0.5,
            "data": ["text.txt", "documents"],
            "mix": [2, 0.5],
            "freeze": ["*.bias", "*wpe*"],
        }
        options = self.options(entries)
        flags = "--weight-decay 0.1 --eval-every 2 --memory 1G --no-shuffle --no-fusion --steps 3"
        lists = "--data text.txt --data documents --mix 2,0.5 --freeze *.bias --freeze *wpe*"
        self.train(f"{flags} {lists} --warmup 50% --out typed")
        self.assertEqual(options | {"out": "typed"}, self.run_json("typed")["options"])
        self.assert_same_run("run", "typed")

    def test_the_command_line_wins_over_values_lists_and_opposites(self):
        entries = {
            "data": ["text.txt", "documents"],
            "mix": [1, 2],
            "freeze": "*wpe*",
            "beta1": 0.8,
        }
        flags = "--lr 0.5 --epochs 1 --data text.txt --freeze *.bias --optimizer sgd --hold-out 20%"
        options = self.options(entries, flags)
        self.assert_has(options, lr=0.5, epochs=1, data="text.txt", mix=None, freeze=["*.bias"])
        self.assert_has(options, optimizer="sgd", val=None, hold_out=0.2, batch=8)
        entries = {
            "steps": None,
            "epochs": 9,
            "optimizer": "sgd",
            "momentum": 0.9,
            "nesterov": True,
        }
        options = self.options(entries, "--steps 2 --optimizer adam", "other")
        self.assert_has(options, steps=2, epochs=None, momentum=0, nesterov=False)

    def test_the_same_command_resumes_and_extends(self):
        self.options({})
        self.options({}, "--steps 5")
        self.options({"steps": 5}, run="whole")
        self.assert_same_model("run", "whole")

    def test_a_file_from_windows_works(self):
        text = json.dumps(RECIPE, indent=2).replace("\n", "\r\n")
        (self.folder / "flags.json").write_text(text, encoding="utf-16")
        self.train("--config flags.json --out run", run="")
        self.assertEqual(len(self.losses("run")), 3)

    def test_plan_and_preview_take_it(self):
        self.write({"gpus": 0})
        for command, sign in (("plan", "step_ms"), ("preview", "ids")):
            words = [TILEGRAD, command, "--config", "flags.json", "--json"]
            self.assertIn(f'"{sign}"', self.launch(words).expect(0))

    def test_mistakes_are_named_with_their_file(self):
        for entries, cause in (
            ({"learning_rate": 1}, 'the key "learning_rate" is no flag'),
            ({"--lr": 1}, "without its leading dashes"),
            ({"machine": "8xh100"}, '"machine" is a flag of another command'),
            ({"model_type": "gpt2"}, "give it as --model"),
            ({"config": "flags.json"}, "cannot name another"),
            ({"min_lr": 0, "min-lr": 0}, "gives --min-lr a second time"),
            ({"lr": [1]}, '"lr" takes a number, not a list'),
            ({"batch": True}, '"batch" takes a number, not true'),
            ({"model": 3}, '"model" takes a string, not a number'),
            ({"tf32": "yes"}, '"tf32" takes true or false, not a string'),
            ({"data": [{}]}, '"data" takes a string or a list of them, not an object'),
            ({"batch": 2.5}, "--batch takes a whole number from 1 up, not '2.5'"),
            ({"memory": 100}, "--memory takes a size with its unit"),
        ):
            self.write(entries)
            log = self.train("--config flags.json --out run", 2, run="")
            self.assertIn("flags.json: ", log)
            self.assertIn(cause, log)
        self.assertIn("twice", self.train("--config flags.json --config flags.json", 2, run=""))
        self.assertIn("text.txt", self.train("--config text.txt", 1, run=""))
        self.assertFalse((self.folder / "run").exists())


class Repeated(ConfigCase):
    def test_a_run_is_repeated_from_another_folder(self):
        for name, flags in (
            ("adam", "--epochs 1 --lora 2 --lora-targets c_attn --warmup 30% --no-shuffle"),
            ("sgd", "--steps 3 --optimizer sgd --momentum 0.9 --nesterov --trace trace2.json"),
        ):
            self.train(f"{flags} --data text.txt --data documents --out {name}")
            self.train(
                f"--config ../{name}/run.json --cpus 2 --out ../{name}-again",
                run="",
                launcher=["env", "-C", "documents"],
            )
            self.assert_same_run(f"{name}-again", name)
        elsewhere = {"run": "", "launcher": ["env", "-C", "documents"]}
        self.train("--steps 4 --out ../sgd --cpus 2", **elsewhere)
        self.train("--config sgd --out extended-again --cpus 2", run="")
        self.assert_same_model("extended-again", "sgd")
        self.assertIsNone(self.run_json("sgd-again")["options"]["trace"])
        self.train("--config adam --lora 4 --steps 10 --out changed", run="")
        self.assert_has(self.run_json("changed")["options"], lora_alpha=4, steps=10, warmup=3)

    def test_a_run_of_the_first_release_is_repeated_in_a_new_folder(self):
        self.train("--config finished/run.json", run="")
        (run,) = (self.folder / "runs").iterdir()
        self.assert_close_losses(run, "finished")

    def test_a_run_that_was_changed_on_the_way_gets_a_warning(self):
        self.train("--steps 2 --out run")
        self.train("--steps 3 --resume-from last --lr 0.5e-2 --out run")
        self.assertIn("these are its last", self.train("--config run --out again", run=""))


class Swept(ConfigCase):
    def test_swept_flags_win(self):
        entries = {"machine": "64-cores", "data": "synthetic", "val": None, "beta1": 0.8}
        self.write(entries | {"steps": None, "epochs": 2, "sweep": ["steps:batch=10:2,10:4"]})
        words = [TILEGRAD, "simulate", "--config", "flags.json", "--optimizer", "sgd", "--json"]
        log = self.launch([*words, "--measure", "1"]).expect(0)
        for batch, point in zip((2, 4), json.loads(log[log.index("{\n") :])["points"], strict=True):
            result = point["result"]
            tokens = result["tokens_per_s"] * result["step_ms"] / 1e3
            self.assertAlmostEqual(tokens, 16 * batch, places=3)


class Warmup(JobCase):
    def rates(self, run):
        return [round(line["lr"] / 0.01, 9) for line in self.metrics(run) if "lr" in line]

    def test_a_share_is_rounded_up_to_steps(self):
        for flags, steps in (
            ("--steps 100 --warmup 0.07", 7),
            ("--epochs 1 --warmup 40%", 3),
            ("--steps 2 --warmup 100%", 2),
            ("--steps 4 --warmup 1", 1),
        ):
            self.train(f"{flags} --out run{steps}")
            self.assertEqual(self.rates(f"run{steps}").index(1) + 1, steps)

    def test_an_extended_run_keeps_its_steps(self):
        self.train("--steps 4 --warmup 50% --out run")
        self.assertIn("stays at the 2 steps", self.train("--steps 12 --warmup 0.5 --out run"))
        self.train("--steps 14 --out run", run="")
        self.train("--steps 16 --warmup 50% --out run")
        self.assertEqual(self.rates("run"), [0.5] + 15 * [1])
        self.train("--config run --out again", run="")
        self.assertEqual(self.rates("again"), self.rates("run"))
        log = self.train("--steps 20 --warmup 25% --out run", 2)
        self.assertIn("--warmup was 2, not 5", log)

    def test_anything_else_is_refused(self):
        for text in ("1.0", "2.5", "101%", "-1", "-0.1", "%", "5%%", "nan"):
            self.assertIn("or a share of the run", self.train(f"--warmup={text}", 2))


if __name__ == "__main__":
    support.main()
