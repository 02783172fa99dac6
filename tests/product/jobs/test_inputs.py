"""Inputs are never written, and never change unnoticed."""

import json
import os
import random
import shlex
import shutil
import struct

import support
from support import TILEGRAD, JobCase

RUN = "--model config.json --batch 2 --lr 0.01 --cpus 1 --gpus 0"
ENDLESS = "--steps 100000000 --checkpoint-every 0"


def tokens(count, seed):
    data = bytearray(2 * count)
    data[::2] = random.Random(seed).randbytes(count)
    return bytes(data)


def npy(descr, shape, data):
    header = repr({"descr": descr, "fortran_order": False, "shape": shape}).ljust(117) + "\n"
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header.encode() + data


def overwrite(path, offset, data):
    """Changes the file in place, and puts its time back, as rsync --inplace does."""
    before = path.stat()
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(data)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


class InputCase(JobCase):
    def command(self, words, status=0):
        return self.launch([TILEGRAD, *shlex.split(words)]).expect(status)

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def write_images(self, folder, seed, count=12):
        self.write(f"{folder}/y.npy", npy("|u1", (count,), bytes(i % 2 for i in range(count))))
        pixels = random.Random(seed).randbytes(count * 1024)
        return self.write(f"{folder}/x.npy", npy("|u1", (count, 1024), pixels))


class Outputs(InputCase):
    def test_an_output_replaces_no_other_kind_of_file(self):
        train = f"train {RUN} --data text.txt --steps 2"
        self.command(f"{train} --out traced --trace trace.json")
        (self.folder / "soft").symlink_to("text.txt")
        (self.folder / "hard").hardlink_to(self.folder / "held.txt")
        before = support.read_files(self.folder)
        for words in (
            f"{train} --out run --trace",
            "report trace.json --html",
            f"plan {RUN} --dot",
            "info --write-machine",
        ):
            for name in ("text.txt", "soft", "hard", "config.json"):
                # An output that the command itself names as an input is a mistake of usage.
                is_input = ("text.txt" if name == "soft" else name) in words.split()
                self.assertIn(name, self.command(f"{words} {name}", 2 if is_input else 1))
        self.assertIn("the input", self.command("report trace.json --html ./trace.json", 2))
        for name in ("metrics.jsonl", "run.json", "checkpoints/x"):
            self.assertIn("run's own", self.command(f"{train} --out run --trace ./run/{name}", 1))
        self.assertEqual(support.read_files(self.folder), before)

    def test_an_output_replaces_its_own_kind(self):
        for run in ("first", "second"):
            self.command(f"train {RUN} --data text.txt --steps 2 --out {run} --trace trace.json")
            self.command("report trace.json --html page.html")
            self.command(f"plan {RUN} --dot plan.dot")
            trace = json.loads((self.folder / "trace.json").read_text())
            self.write("trace.json", json.dumps(trace, indent=2))
        self.command("report trace.json --html /dev/null")


class Changes(InputCase):
    def check_change(self, path, run, change, message):
        original = path.read_bytes()
        job = self.start(f"{ENDLESS} --out {change.__name__}", run=run)
        job.wait_for("step 1/")
        change(path)
        self.assertIn(f"{path.relative_to(self.folder)} {message}", job.expect(1))

        # What it saved is what a run on the true data gives.
        path.write_bytes(original)
        step = self.saved_steps(change.__name__)[-1]
        for out in (change.__name__, f"{change.__name__}-whole"):
            self.train(f"--steps {step + 1} --out {out}", run=run)
        self.assert_same_model(change.__name__, f"{change.__name__}-whole")

    def check_changes(self, path, run):
        def truncated(path):
            os.truncate(path, 200)

        def overwritten(path):
            overwrite(path, 200, tokens(4000, 2))

        def replaced(path):
            self.write("new", path.read_bytes()[:-2] + b"\1\0").rename(path)

        self.check_change(path, run, truncated, "was cut short")
        self.check_change(path, run, overwritten, "was changed")
        self.check_change(path, run, replaced, "was replaced")

    def test_a_token_file_that_changes_ends_the_run(self):
        self.check_changes(self.write("t.bin", tokens(6000, 1)), f"{RUN} --data t.bin")

    def test_an_array_that_changes_ends_the_run(self):
        run = "--data images --batch 4 --cpus 1 --gpus 0"
        self.check_changes(self.write_images("images", 1), run)

    def test_a_resume_notices_any_changed_token(self):
        # The larger file is summed in the background.
        for count in (20_000_000, 70_000_000):
            path = self.write(f"{count}.bin", tokens(2000, 1))
            os.truncate(path, 2 * count)
            flags = f"--data {path.name} --out run{count}"
            self.train(f"{flags} --steps 2", run=RUN)
            before = support.read_files(self.folder / f"run{count}")

            # This lies between two of the stretches that the quick checksum samples.
            place = 2 * (count // 512 * 500 + 5000)
            overwrite(path, place, b"\1\0")
            self.assertIn(path.name, self.train(f"{flags} --steps 4", 2, run=RUN))
            self.assertEqual(support.read_files(self.folder / f"run{count}"), before)
            overwrite(path, place, b"\0\0")
            self.assertIn("of step 2", self.train(f"{flags} --steps 4", run=RUN))

    def test_a_resume_notices_any_changed_pixel(self):
        path = self.write_images("images", 1, 8192)
        run = "--data images --batch 4 --cpus 1 --gpus 0 --out run"
        self.train("--steps 2", run=run)
        overwrite(path, 128 + 8192, b"other")
        self.assertIn("x.npy", self.train("--steps 4", 2, run=run))

    def test_times_vouch_for_what_was_not_yet_summed(self):
        path = self.write("vast.bin", tokens(2000, 1))
        os.truncate(path, 200 << 30)
        for steps in (1, 2):
            self.train(f"--data vast.bin --steps {steps} --out run", run=RUN)
        os.utime(path, (1, 1))
        self.assertIn("vast.bin", self.train("--data vast.bin --steps 3 --out run", 2, run=RUN))
        self.assertEqual(self.saved_steps("run")[-1], 2)

    def test_a_copy_of_large_data_resumes(self):
        path = self.write("large.bin", tokens(2000, 1))
        os.truncate(path, 140_000_000)
        self.train("--data large.bin --steps 1 --out run", run=RUN)
        shutil.copyfile(path, self.folder / "staged.bin")
        self.assertIn("of step 1", self.train("--data staged.bin --steps 2 --out run", run=RUN))


if __name__ == "__main__":
    support.main()
