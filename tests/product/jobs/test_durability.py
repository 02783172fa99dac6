"""Kills, a full disk, and the order of the calls that a power cut could come between.

LONG=1 gives 200 kills, and each fault at every sync. SEED gives another sequence of moments.
"""

import os
import random
import re
import shutil
import signal
import sys
import time
import unittest

import support
from conversations import MIXED_RUN, write_mixed_inputs
from support import STOPPED, JobCase

IS_LONG = os.environ.get("LONG") == "1"
STEPS_PER_EPOCH = 6


class Kills(JobCase):
    hardware = "--gpus 0"
    base = support.RUN
    kills = 200 if IS_LONG else 12

    def partial_saves(self):
        return {name for name in self.checkpoints("run") if name.endswith(".part")}

    def wait_for_a_moment(self, job, dice):
        """During start-up, during a save, or at any time in the steps after one."""
        saved_before = self.saved_steps("run")[-1:]
        moment = dice.choice(["start", "save", "save", "steps", "steps"])
        if moment == "start":
            time.sleep(dice.uniform(0.03, 0.15))
            return
        job.wait_until(lambda: "  loss " in job.log)
        if moment == "save":
            job.wait_until(self.partial_saves)
        else:
            job.wait_until(lambda: self.saved_steps("run")[-1:] != saved_before)
        time.sleep(dice.uniform(0, 0.004 if moment == "save" else 0.05))

    def test_a_run_killed_again_and_again_ends_as_an_unbroken_one(self):
        dice = random.Random(os.environ.get("SEED", "0"))
        flags = f"--steps {8 * self.kills} --schedule cosine --warmup 5 --split 2 --eval-every 7"
        flags += f" {self.hardware}"
        self.train(f"{flags} --out whole", run=self.base)
        kills = in_saves = runs = 0
        epochs = set()
        while kills < self.kills:
            left_before = self.partial_saves()
            saves = f"--checkpoint-every {dice.randint(1, 3)} --keep {dice.randint(1, 2)}"
            job = self.start(f"{flags} {saves} --out run", run=self.base)
            self.wait_for_a_moment(job, dice)
            job.process.send_signal(signal.SIGKILL if dice.random() < 0.9 else signal.SIGTERM)
            status = job.process.wait(support.PATIENCE)
            self.assertIn(status, (0, STOPPED, -signal.SIGKILL, -signal.SIGTERM), job.log)
            self.assertNotIn("damaged", job.log)
            self.assertNotIn("within rounding", job.log)
            if status == -signal.SIGKILL:
                kills += 1
                in_saves += bool(self.partial_saves() - left_before)
                epochs |= {(runs, step // STEPS_PER_EPOCH) for step in self.saved_steps("run")[-1:]}
            if status == 0:
                self.assert_same_run("run", "whole")
                shutil.rmtree(self.folder / "run")
                runs += 1
        self.train(f"{flags} --out run", run=self.base)
        self.assert_same_run("run", "whole")
        print(f"{kills} kills in {len(epochs)} epochs; {in_saves} during a save", file=sys.stderr)
        self.assertGreater(len(epochs), self.kills // 20)


class KillsOnRecords(Kills):
    """Packed, mixed and shuffled data, of which one source is large enough to have its tokens kept."""

    base = MIXED_RUN

    def setUp(self):
        super().setUp()
        write_mixed_inputs(self.folder)
        with (self.folder / "chats.jsonl").open("a") as file:
            file.write((" " * 1000 + "\n") * 300)


@unittest.skipUnless(IS_LONG, "only with LONG=1")
class KillsOnGpus(Kills):
    hardware = "--gpus 2 --cpus 0"
    kills = 20


class Faults(JobCase):
    """strace injects a fault at the nth fsync, and so at each stage of writing a run."""

    flags = "--steps 2 --checkpoint-every 1 --keep 1 --gpus 0"

    def start_traced(self, out, *options):
        launcher = ["strace", "-yo", "calls", "-e", "trace=fsync", *options]
        return self.start(f"{self.flags} --out {out}", launcher, ASAN_OPTIONS="detect_leaks=0")

    def setUp(self):
        super().setUp()
        self.require(["strace", "true"], "strace is missing, or may not trace")
        self.start_traced("whole").expect(0)
        self.syncs = re.findall(r"fsync\(\d+<(.*)>", (self.folder / "calls").read_text())

    def moments(self):
        """Which syncs get a fault. Without LONG: one late in a save, and one after a removal."""
        last = {os.path.basename(path): nth for nth, path in enumerate(self.syncs, 1)}
        usual = (last["manifest.json"], last["checkpoints"])
        return range(1, len(self.syncs) + 1) if IS_LONG else usual

    def jobs_with(self, fault):
        """Whatever happens to each, the same command must then finish its run."""
        for nth in self.moments():
            job = self.start_traced("run", "-e", f"inject=fsync:{fault}:when={nth}")
            job.process.wait(support.PATIENCE)
            yield job
            self.assertNotIn("damaged", self.train(f"{self.flags} --out run"))
            self.assert_same_run("run", "whole")
            shutil.rmtree(self.folder / "run")

    def test_a_kill(self):
        for job in self.jobs_with("signal=KILL"):
            job.expect(-signal.SIGKILL)

    def test_a_failing_disk_is_an_error(self):
        for job in self.jobs_with("error=EIO"):
            self.assertIn("Input/output error", job.expect(1))

    def test_a_signal_loses_no_step(self):
        for job in self.jobs_with("signal=TERM"):
            job.expect(0 if "saved model" in job.log else STOPPED)
            if "  loss " in job.log:
                self.assertEqual(self.saved_steps("run"), [len(self.losses("run"))])


class Disk(JobCase):
    def test_a_full_disk_is_an_error_that_loses_nothing(self):
        self.require(["unshare", "-rm", "mount", "-t", "tmpfs", "none", "/mnt"], "cannot mount")
        flags = "--steps 12 --checkpoint-every 3 --keep 0"
        self.train(f"{flags} --out whole")
        size = sum(map(len, support.read_files(self.folder / "whole/checkpoints").values())) // 4
        script = f"""mkdir disk && mount -t tmpfs -o size={size * 5 // 2} none disk || exit
            "$@"; status=$?; cp -r disk/run run; exit $status"""
        launcher = ["unshare", "-rm", "sh", "-c", script, "sh"]
        log = self.train(f"{flags} --out disk/run", 1, launcher=launcher)
        self.assertRegex(log, "saving the checkpoint of step 9: .*No space left on device")
        self.assertEqual(self.checkpoints("run"), ["step-00000003", "step-00000006"])
        self.train(f"{flags} --out run")
        self.assert_same_run("run", "whole")

    def test_a_failed_save_on_a_signal_is_not_status_75(self):
        self.train("--steps 2 --keep 1 --out run")
        job = self.start("--steps 100000 --keep 1 --out run", ["prlimit", "--fsize=200000"])
        job.wait_for("  loss ")
        job.process.terminate()
        self.assertIn("File too large", job.expect(1))
        self.assertEqual(self.checkpoints("run"), ["step-00000002"])

    def traced_calls(self):
        """Such as "fsync checkpoints/step-00000002.part", with paths from the run's folder."""
        for line in (self.folder / "calls").read_text().splitlines():
            line = re.sub(r"\.[0-9a-f]{16}\.part", ".part", line)
            call = re.match(r"\d+ +(fsync|rename|unlink)", line)
            paths = re.findall(r'[/"]run/([^">]*)', line)
            if call and paths:
                yield " ".join([call[1], *paths])

    def test_all_is_on_the_disk_before_the_rename_and_that_before_a_removal(self):
        self.require(["strace", "true"], "strace is missing, or may not trace")
        strace = ["strace", "-fy", "-o", "calls", "-e", "trace=/^(fsync|rename.*|unlink.*)$"]
        flags = "--steps 2 --checkpoint-every 1 --keep 1 --out run"
        self.train(flags, launcher=strace, ASAN_OPTIONS="detect_leaks=0")
        calls = list(self.traced_calls())
        old, new = "checkpoints/step-00000001", "checkpoints/step-00000002"
        first = calls.index(f"fsync {new}.part/part-00000.safetensors")
        self.assertEqual(calls[:first].count("fsync metrics.jsonl"), 2)
        expected = [
            f"fsync {new}.part/part-00000.safetensors",
            f"fsync {new}.part/state.json",
            f"fsync {new}.part/manifest.json",
            f"fsync {new}.part",
            f"rename {new}.part {new}",
            "fsync checkpoints",
            f"rename {old} {old}.part",
            "fsync checkpoints",
        ]
        self.assertEqual(calls[first : first + len(expected)], expected)
        self.assertTrue(calls[first + len(expected)].startswith(f"unlink {old}.part/"))


if __name__ == "__main__":
    support.main()
