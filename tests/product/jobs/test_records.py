"""Training on records: packing, masks, long examples, mixing, holding out, preview and chat."""

import json
import os
import pty
import re
import shlex
import signal
import subprocess
from pathlib import Path

import support
from conversations import (
    MIXED_RUN,
    TEMPLATE,
    conversation,
    random_conversations,
    rendered,
    write_mixed_inputs,
    write_model,
    write_records,
)
from support import STOPPED, JobCase, read_files

MODEL = "--model chat/config.json"
LAUNCH = str(Path(__file__).parents[2] / "support/mpi/launch.sh")


class RecordCase(JobCase):
    def setUp(self):
        super().setUp()
        write_mixed_inputs(self.folder)
        self.chats = random_conversations(20)

    def command(self, words, status=0, stdin=""):
        done = subprocess.run(
            [support.TILEGRAD, *shlex.split(words)],
            cwd=self.folder,
            input=stdin,
            capture_output=True,
            text=True,
            timeout=support.PATIENCE,
            check=False,
        )
        self.assertEqual(done.returncode, status, done.stderr)
        self.log = done.stderr
        return done.stdout

    def evaluate(self, flags):
        return json.loads(self.command(f"eval {flags} --json"))

    def write_slow_inputs(self):
        """Returns the flags of a run whose tokenizing would take a core about a minute."""
        write_model(self.folder / "slow", "{% for i in range(3000) %}{% endfor %}" + TEMPLATE)
        write_records(self.folder / "slow.jsonl", random_conversations(2000) * 40)
        return "--model slow/config.json --data slow.jsonl --cpus 1 --gpus 0"

    def tokens_seen(self, run):
        return [line["tokens_seen"] for line in self.metrics(run) if "loss" in line]


class Losses(RecordCase):
    def test_a_packed_loss_is_the_mean_over_the_trained_tokens_of_each_example_alone(self):
        total = count = 0
        for record in self.chats[:6]:
            write_records(self.folder / "one.jsonl", [record])
            length = len(rendered(record)["ids"]) - 1
            alone = self.evaluate(f"{MODEL} --data one.jsonl --seq {length} --batch 1")
            self.assertEqual(alone["tokens"], sum(rendered(record)["trained"]))
            total += alone["loss"] * alone["tokens"]
            count += alone["tokens"]
        write_records(self.folder / "six.jsonl", self.chats[:6])
        packed = self.evaluate(f"{MODEL} --data six.jsonl --seq 60 --batch 2")
        self.assertEqual(packed["tokens"], count)
        self.assertLess(packed["samples"], 6)
        self.assertAlmostEqual(packed["loss"], total / count, delta=1e-5)

        flags = f"{MODEL} --data six.jsonl --seq 60 --batch 6 --dropout 0 --steps 3"
        self.command(f"train {flags} --out whole")
        self.command(f"train {flags} --micro-batch 1 --out parts")
        self.assertAlmostEqual(self.losses("whole")[0], total / count, delta=1e-5)
        self.assert_close_losses("parts", "whole", 1e-5)


class Records(RecordCase):
    def test_preview_shows_the_trained_tokens(self):
        shown = json.loads(self.command(f"preview {MODEL} --data chats.jsonl --samples 5 --json"))
        self.assertEqual(shown, [rendered(record) for record in self.chats[:5]])
        flags = f"{MODEL} --data chats.jsonl --train-on all"
        (whole,) = json.loads(self.command(f"preview {flags} --samples 1 --json"))
        self.assertEqual(whole["trained"], [False] + [True] * (len(whole["ids"]) - 1))
        trained = sum(len(rendered(record)["ids"]) - 1 for record in self.chats)
        self.assertEqual(self.evaluate(f"{flags} --seq 64")["tokens"], trained)

        write_records(self.folder / "odd.jsonl", [conversation("Hi \x1b[2J", "Hello")])
        self.command(f"tokenize {MODEL} --data text.txt --out text.npy")
        text = self.command(f"preview {MODEL} --data odd.jsonl --data text.npy --seq 32")
        self.assertIn("odd.jsonl: line 1", text)
        self.assertIn("u:Hi \\x1b[2J<|end|>\na:⟦Hello<|end|>⟧\n", text)
        self.assertIn("text.npy: sample 2", text)

    def test_a_long_example_is_never_cut_silently(self):
        long = conversation("why?", "so " * 400)
        write_records(
            self.folder / "long.jsonl", [*self.chats[:2], long, conversation("x" * 70, "y")]
        )
        flags = f"{MODEL} --data long.jsonl"
        self.command(f"train {flags} --seq 64 --out run", 1)
        self.assertRegex(self.log, r"long.jsonl: line 3: .* 1212 tokens.* 2 of 4.* --seq 1211\b")
        self.assertFalse((self.folder / "run").exists())

        short = sum(sum(rendered(record)["trained"]) for record in self.chats[:2])
        self.assertEqual(self.evaluate(f"{flags} --seq 64 --too-long skip")["tokens"], short)
        self.assertIn(
            "2 examples left out as too long for --seq; the first is long.jsonl", self.log
        )
        kept = sum(rendered(long)["trained"][:65])
        self.assertEqual(self.evaluate(f"{flags} --seq 64 --too-long cut")["tokens"], short + kept)
        self.assertIn("2 examples cut off at --seq", self.log)
        self.assertIn("1 example left out for having no trained token", self.log)
        self.assertEqual(self.evaluate(f"{flags} --batch 1")["tokens"], short + 1201 + 2)
        self.assertIn("samples of 1280", self.log)

    def test_mistakes_in_the_data_are_named_before_a_folder_is_made(self):
        good = json.dumps(self.chats[0]) + "\n"
        write_model(self.folder / "bare", template=None)
        for text, flags, cause in [
            (good * 2 + '{"messages": [}\n', "", r"bad.jsonl: line 3"),
            (good + good.replace("user", "robot"), "", r"bad.jsonl: line 2.*robot"),
            (good + '{"text": "plain"}\n', "", r"bad.jsonl: line 2.*text"),
            (json.dumps(conversation("anyone?")), "", r"no trained token"),
            (good, "--model bare/config.json", r"needs a chat template"),
            (good * 9000 + "{", "", r"bad.jsonl: line 9001"),
        ]:
            (self.folder / "bad.jsonl").write_text(text)
            self.command(f"train {MODEL} {flags} --data bad.jsonl --out new/run", 1)
            self.assertRegex(self.log, cause)
            self.assertFalse((self.folder / "new").exists())
        for flags, cause in [
            ("--mix 1,2", "--mix has 2 weights, but there are 1"),
            ("--data text.txt --mix 1,0", "a weight above 0"),
            ("--hold-out 5", "such as 0.05 or 5%"),
            ("--hold-out 5% --val text.txt", "not both"),
            ("--data synthetic", "cannot be mixed"),
        ]:
            self.command(f"train {MODEL} --data chats.jsonl {flags}", 2)
            self.assertIn(cause, self.log)
        self.command(f"tokenize {MODEL} --data chats.jsonl --out chats.npy", 1)
        self.assertIn("a token file cannot say", self.log)

    def test_records_of_text_are_documents_like_files(self):
        texts = ["one small step " * 4, "and another\n" * 5]
        (self.folder / "books").mkdir()
        for number, text in enumerate(texts):
            (self.folder / f"books/{number}.txt").write_text(text)
        write_records(self.folder / "books.jsonl", [{"body": text, "id": 1} for text in texts])
        self.assertEqual(
            self.evaluate(f"{MODEL} --data books.jsonl --field body --seq 16"),
            self.evaluate(f"{MODEL} --data books --seq 16"),
        )

    def test_sources_are_mixed_by_weight_or_by_size(self):
        """An example fills a row, so a step's count of tokens tells where its one row is from."""
        write_records(self.folder / "a.jsonl", [conversation(f"{n:03}", "a" * 9) for n in range(4)])
        write_records(
            self.folder / "b.jsonl", [conversation(f"{n:03}", "b" * 5) for n in range(16)]
        )
        flags = f"{MODEL} --data a.jsonl --data b.jsonl --seq 20 --batch 1"
        for name, mix, wanted in [("sized", "", 4), ("weighed", "--mix 0.7,0.3", 14)]:
            self.command(f"train {flags} {mix} --out {name}")
            seen = self.tokens_seen(name)
            self.assertEqual(len(seen), 20)
            self.assertEqual(seen[-1], wanted * 19 + (20 - wanted) * 15)
        self.assertIn("70% of the samples from a.jsonl, which makes 3.5 passes", self.log)
        self.command(f"train {flags} --mix 1,1 --out weighed", 2)
        self.assertIn("--mix was", self.log)

    def test_what_is_held_out_is_not_trained_on(self):
        write_records(self.folder / "twice.jsonl", self.chats * 2)
        self.command(
            f"train {MODEL} --data twice.jsonl --hold-out 25% --seq 64 --steps 1 --out run"
        )
        counts = re.findall(r"(\d+) examples \(.* of which (\d+) are trained", self.log)
        self.assertEqual([int(examples) for examples, _ in counts], [30, 10])
        everything = 2 * sum(sum(rendered(record)["trained"]) for record in self.chats)
        self.assertEqual(sum(int(trained) for _, trained in counts), everything)
        last, again = self.metrics("run")[-1], self.evaluate("--model run")
        self.assertEqual(again["tokens"], last["val_tokens"])
        self.assertAlmostEqual(again["loss"], last["val_loss"], delta=1e-5)

        self.command(f"train {MODEL} --data text.txt --hold-out 0.1 --seq 10 --steps 1 --out text")
        self.assertIn("the first 62 of 69 samples", self.log)
        (self.folder / "end.txt").write_text((self.folder / "text.txt").read_text()[620:])
        end = self.evaluate("--model text --data end.txt")
        self.assertAlmostEqual(end["loss"], self.metrics("text")[-1]["val_loss"], delta=1e-5)

    def test_one_source_cannot_train_on_the_split_of_another(self):
        (self.folder / "set").mkdir()
        write_records(self.folder / "set/train.jsonl", random_conversations(9, seed=1))
        write_records(self.folder / "set/val.jsonl", self.chats)
        for name in ("set/val.jsonl", "chats.jsonl"):
            flags = f"{MODEL} --data set --data {name} --seq 64 --steps 1"
            self.command(f"train {flags}", 2)
            self.assertIn(f"{name} would be trained on", self.log)
        self.command(f"train {flags} --val pairs.jsonl")

    def test_a_resumed_job_tokenizes_nothing_again(self):
        write_records(self.folder / "many.jsonl", random_conversations(4000))
        flags = f"{MODEL} --data many.jsonl --data pairs.jsonl --hold-out 1% --seq 64 --batch 4"
        self.command(f"train {flags} --steps 4 --out whole")
        self.command(f"train {flags} --steps 2")
        (run,) = (self.folder / "runs").iterdir()
        kept = {path: path.stat().st_mtime_ns for path in (run / ".tokens").rglob("*")}
        self.command(f"train --steps 4 --out {run}")
        self.assertRegex(self.log, r"data: .*\n.*\n  the tokens were kept")
        self.assertEqual(kept.keys(), set((run / ".tokens").rglob("*")))
        self.assert_same_model(run, "whole")
        self.assertEqual(self.tokens_seen(run), self.tokens_seen("whole"))

    def test_a_refused_job_leaves_the_tokens_of_a_run_as_they_were(self):
        write_records(self.folder / "many.jsonl", random_conversations(4000))
        write_records(self.folder / "other.jsonl", random_conversations(4000, seed=1))
        self.command(f"train {MODEL} --data many.jsonl --seq 64 --steps 1 --out run")
        before = read_files(self.folder / "run")
        for flags, status, cause in [
            ("--train-on all", 2, "--train-on was"),
            ("--data other.jsonl", 2, "--data was"),
            ("--val other.jsonl --lr 1", 2, "--lr was"),
            ("--data other.jsonl --val missing.jsonl", 1, "missing.jsonl"),
            ("--hold-out 1%", 2, "--hold-out was"),
        ]:
            self.command(f"train --steps 2 --out run {flags}", status)
            self.assertIn(cause, self.log)
            self.assertTrue(read_files(self.folder / "run") == before, flags)

    def test_the_time_limit_stops_the_tokenizing(self):
        log = self.train("--time-limit 0:01 --out run", STOPPED, run=self.write_slow_inputs())
        self.assertIn("the time limit is near: stopping before the first step", log)
        self.assertFalse((self.folder / "run/run.json").exists())

    def test_a_job_that_is_stopped_while_tokenizing_names_its_folder(self):
        job = self.start("", run=self.write_slow_inputs())
        job.wait_for("tokenizing:")
        job.process.terminate()
        (run,) = (self.folder / "runs").iterdir()
        self.assertIn(f"--out runs/{run.name}\n", job.expect(STOPPED))

    def test_inherited_flags_are_named_as_the_runs(self):
        self.command(f"train {MIXED_RUN} --steps 1 --out run")
        self.command("train --out run --val chats.jsonl", 2)
        self.assertIn("the run in run has --hold-out", self.log)
        self.command("train --out run --data chats.jsonl", 2)
        self.assertIn("the run's --mix has 3 weights", self.log)

    def test_preview_refuses_and_leaves_out_what_train_does(self):
        for name, text in [("empty.jsonl", "\n"), ("empty.json", "[]"), ("empty.txt", "")]:
            (self.folder / name).write_text(text)
            for command in ("preview", "train"):
                self.command(f"{command} {MODEL} --data {name}", 1)
                self.assertIn(f"{name} is empty", self.log)
        self.command(f"preview {MODEL} --data chats.jsonl --seq 4096", 2)
        self.assertIn("past the model's context", self.log)
        self.command(f"preview {MODEL} --data chats.jsonl --seq 4 --too-long cut")
        self.assertIn("line 1: the example has no trained token, so it is left out", self.log)

    def test_a_model_learns_to_answer_and_to_stop(self):
        lessons = [conversation("hi", "ho ho"), conversation("bye", "so long", "hi", "again?")]
        write_records(self.folder / "lessons.jsonl", lessons)
        flags = "--data lessons.jsonl --seq 48 --batch 1 --steps 80 --lr 0.01 --dropout 0"
        self.command(f"train {MODEL} {flags} --out run")
        chat = "generate --model run --chat --temperature 0"
        self.assertEqual(self.command(f"{chat} --prompt hi"), "ho ho\n")
        self.assertEqual(self.command(chat, stdin="\ufeffbye\r\n"), "so long\n")
        answer = json.loads(
            self.command("generate --model run --chat --top-p 0.1 --json", stdin="hi")
        )
        self.assertEqual(answer["prompt_tokens"], rendered(lessons[0])["ids"][:8])
        self.assertEqual(answer["text"], "ho ho")
        self.assertEqual(self.command(f"{chat} --prompt hi --tokens 2"), "ho\n")
        self.assertIn("cut off after 2 tokens", self.log)
        self.command(chat, 2)
        self.assertIn("needs a message", self.log)

        keyboard, terminal = pty.openpty()
        os.write(keyboard, b"bye\nhi\n\x04")
        words = [support.TILEGRAD, *chat.split()]
        talk = subprocess.run(
            words,
            cwd=self.folder,
            stdin=terminal,
            capture_output=True,
            check=True,
            timeout=support.PATIENCE,
        )
        os.close(keyboard)
        os.close(terminal)
        self.assertEqual(talk.stdout, b"so long\nagain?\n")


class Ranks(RecordCase):
    def test_a_signal_stops_the_tokenizing(self):
        job = self.start("--out run", launcher=(LAUNCH, "-n", "2"), run=self.write_slow_inputs())
        job.wait_for("tokenizing:")
        job.process.send_signal(signal.SIGUSR1)
        self.assertIn("SIGUSR1: stopping before the first step", job.expect(STOPPED))

    def test_any_count_of_ranks_sees_the_same_batches(self):
        write_records(self.folder / "chats.jsonl", random_conversations(4000))
        run = f"{MIXED_RUN} --dropout 0 --hold-out 0.2% --gpus 0 --cpus 1"
        self.train("--steps 9 --out alone", run=run)
        for ranks, steps in [(3, 3), (1, 5), (2, 9)]:
            launcher = (LAUNCH, "-n", str(ranks))
            log = self.train(f"--steps {steps} --out shared", launcher=launcher, run=run)
            self.assertEqual("the tokens were kept" in log.split("validation:")[0], steps > 3)
        self.assertEqual(self.tokens_seen("shared"), self.tokens_seen("alone"))
        self.assert_close_losses("shared", "alone")

        with (self.folder / "chats.jsonl").open("a") as file:
            file.write("{]\n")
        log = self.train("--out broken", 1, launcher=(LAUNCH, "-n", "2"), run=run)
        self.assertIn("chats.jsonl: line 4001", log)
        self.assertFalse((self.folder / "broken").exists())


if __name__ == "__main__":
    support.main()
