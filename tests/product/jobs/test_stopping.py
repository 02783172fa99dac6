"""Signals, time limits, and what a job takes of its machine."""

import os
import signal
import time
from pathlib import Path

import support
from support import STOPPED, JobCase

ENDLESS = "--steps 100000000 --out run"


class Signals(JobCase):
    def test_each_signal_saves_the_step_that_was_reached(self):
        for name in ("SIGTERM", "SIGUSR1", "SIGINT"):
            job = self.start(ENDLESS)
            job.wait_for("  loss ")
            job.process.send_signal(getattr(signal, name))
            job.process.send_signal(getattr(signal, name))
            log = job.expect(STOPPED)
            step = len(self.losses("run"))
            self.assertIn(f"{name}: stopping at step {step}\n", log)
            self.assertEqual(self.saved_steps("run")[-1], step)
        self.train(f"--steps {step + 2} --out run")
        self.train(f"--steps {step + 2} --out whole")
        self.assert_same_run("run", "whole")

    def test_a_signal_as_soon_as_the_program_can_take_one(self):
        job = self.start(ENDLESS)
        status = Path(f"/proc/{job.process.pid}/status")

        def is_held_or_caught():
            masks = dict(line.split(":\t", 1) for line in status.read_text().splitlines())
            return (int(masks["SigBlk"], 16) | int(masks["SigCgt"], 16)) >> signal.SIGUSR1 - 1 & 1

        job.wait_until(is_held_or_caught)
        job.process.send_signal(signal.SIGUSR1)
        job.expect(STOPPED)

    def test_a_signal_does_not_wait_for_an_evaluation(self):
        with open(self.folder / "vast.bin", "wb") as tokens:
            tokens.truncate(1 << 36)
        job = self.start("--val vast.bin --eval-every 2 --steps 3 --out run")
        job.wait_for("step 1/3")
        time.sleep(0.2)
        job.process.terminate()
        self.assertIn("stopping at step 2", job.expect(STOPPED))
        self.train("--eval-every 2 --steps 3 --out run")
        self.train("--eval-every 2 --steps 3 --out whole")
        self.assert_same_run("run", "whole")

    def test_a_signal_that_also_ends_the_reader_of_the_log(self):
        script = 'exec "$@" > >(sed -u "/  loss /q" >log; touch gone) 2>&1'
        job = self.start(ENDLESS, launcher=["bash", "-c", script, "bash"])
        job.wait_until((self.folder / "gone").exists)
        job.process.terminate()
        job.expect(STOPPED)
        self.assertEqual(self.saved_steps("run"), [len(self.losses("run"))])


class Time(JobCase):
    def test_a_job_stops_for_its_limit_or_for_slurms(self):
        self.assertIn("time limit is near", self.train(f"{ENDLESS} --time-limit 0:02", STOPPED))
        reached = len(self.losses("run"))
        self.assertEqual(self.saved_steps("run")[-1], reached)

        # Even a job that is late already gets somewhere.
        self.train(ENDLESS, STOPPED, SLURM_JOB_END_TIME=str(int(time.time())))
        self.assertEqual(self.saved_steps("run")[-1], reached + 1)

    def test_times_are_read_as_slurm_writes_them(self):
        forms = {"90": "1:29", "5:30": "0:05", "2:03:30": "2:03", "1-2": "25:59"}
        forms |= {"1-2:3": "26:02", "1-2:3:40": "26:03"}
        for number, (text, left) in enumerate(forms.items()):
            log = self.train(f"--steps 1 --time-limit {text} --out {number}")
            self.assertIn(f", for {left}:", log)
        self.assertNotIn(", for ", self.train("--steps 1 --time-limit UNLIMITED --out free"))
        for text in ("1h", "1:", "-5", "1:2:3:4", "1:2-3", "1.5", "99999999999999999999"):
            self.assertIn("--time-limit takes", self.train(f"--time-limit={text}", 2))


class Allocation(JobCase):
    def test_a_job_takes_the_cores_of_its_mask(self):
        core = max(os.sched_getaffinity(0))
        launcher = ["taskset", "-c", str(core)]
        job = self.start(f"{ENDLESS} --gpus 0 --memory 2G", launcher, run="--data synthetic")
        job.wait_for("  loss ")
        self.assertRegex(job.log, f"workers: 1 CPU .* took cores {core} and 2 GiB of ")
        for thread in os.listdir(f"/proc/{job.process.pid}/task"):
            self.assertEqual(os.sched_getaffinity(int(thread)), {core})

    def test_a_job_stays_within_its_address_space(self):
        launcher = ["prlimit", f"--as={1 << 30}"]
        self.require([*launcher, support.TILEGRAD, "--version"], "a sanitizer maps far more")
        run = "--model gpt2 --data synthetic --batch 1 --seq 8"
        log = self.train("--steps 1 --gpus 0 --cpus 1", 1, launcher=launcher, run=run)
        # Nine tenths of what the program's own code and threads leave of it.
        self.assertRegex(log, r"needs .* MiB on the host, where the limit is [678]\d\d\.\d MiB")

    def test_a_job_takes_what_its_control_group_allows(self):
        """The groups are files of a private mount, in the forms of both versions."""
        self.require(["unshare", "-rm", "mount", "-t", "tmpfs", "none", "/mnt"], "cannot mount")
        script = """mount -t tmpfs none /sys/fs/cgroup && cd /sys/fs/cgroup && mkdir cpu memory
            if grep -q :memory: /proc/self/cgroup; then
                echo 1073741824 >memory/memory.limit_in_bytes
                echo 150000 >cpu/cpu.cfs_quota_us; echo 100000 >cpu/cpu.cfs_period_us
            else
                echo 1073741824 >memory.max; echo 150000 100000 >cpu.max
            fi
            cd "$OLDPWD" && exec "$@" """
        launcher = ["unshare", "-rm", "sh", "-c", script, "sh"]
        log = self.train("--steps 1 --gpus 0", launcher=launcher, run="--data synthetic")
        self.assertRegex(log, r"workers: 1 CPU .* and 0\.9 GiB of ")


if __name__ == "__main__":
    support.main()
