"""Every end that a job can catch leaves its last good step saved."""

import fcntl
import json
import os
import pty
import signal
import struct
import subprocess
import time

import support
from support import RUN, STOPPED, TILEGRAD, JobCase

ENDLESS = "--steps 100000000 --out run"


class Ending(JobCase):
    def assert_no_step_is_lost(self):
        step = len(self.losses("run"))
        self.assertEqual(self.saved_steps("run")[-1], step)
        return step

    def write_zeros(self, name, size):
        with open(self.folder / name, "wb") as tokens:
            tokens.truncate(size)


class Signals(Ending):
    def test_those_of_terminals_schedulers_and_limits(self):
        names = ("SIGHUP", "SIGQUIT", "SIGUSR2", "SIGXCPU", "SIGALRM", "SIGPWR", "SIGRTMIN")
        for name in names:
            job = self.start(ENDLESS, ["env", "--default-signal"])
            job.wait_for("  loss ")
            job.process.send_signal(getattr(signal, name))
            log = job.expect(STOPPED)
            told = "a signal" if name == "SIGRTMIN" else name
            self.assertIn(f"{told}: stopping at step {self.assert_no_step_is_lost()}\n", log)

    def test_nohup_keeps_its_meaning(self):
        job = self.start(ENDLESS, ["nohup"])
        job.wait_for("  loss ")
        job.process.send_signal(signal.SIGHUP)
        job.process.terminate()
        self.assertIn("SIGTERM: stopping", job.expect(STOPPED))

    def test_a_limit_on_processor_time_that_gives_no_warning(self):
        self.assertIn("time limit", self.train(ENDLESS, STOPPED, launcher=["prlimit", "--cpu=4"]))
        self.assert_no_step_is_lost()


class Logs(Ending):
    def train_with(self, redirections, flags, status):
        self.train(flags, status, launcher=["bash", "-c", f'exec "$@" {redirections}', "bash"])

    def test_closed_streams_and_a_full_log_change_nothing(self):
        flags = "--steps 4 --checkpoint-every 1 --keep 0 --eval-every 1 --out"
        self.train(f"{flags} whole")
        for run, redirections in (("closed", "<&- >&- 2>&-"), ("full", "2>/dev/full")):
            self.train_with(redirections, f"{flags} {run}", 0)
            self.assert_same_run(run, "whole")
            self.assertEqual((self.folder / run / ".lock").read_bytes(), b"")
            self.assertNotIn("damaged", self.train(f"--steps 5 --out {run}"))

    def test_a_reader_that_leaves(self):
        self.train_with('2> >(sed -u "/  loss /q")', f"{ENDLESS} --eval-every 2", STOPPED)
        self.assert_no_step_is_lost()

    def test_a_reader_that_pauses(self):
        """The log goes to a pipe of one page, which is read only once the run is finished."""
        reader, writer = os.pipe()
        fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 4096)
        words = [TILEGRAD, "train", *f"{RUN} --steps 100 --eval-every 1 --out run".split()]
        job = subprocess.Popen(words, cwd=self.folder, stdout=writer, stderr=writer)
        self.addCleanup(job.kill)
        os.close(writer)
        with open(reader, "rb") as log:
            deadline = time.monotonic() + support.PATIENCE
            while not (self.folder / "run/model").exists():
                self.assertLess(time.monotonic(), deadline)
                time.sleep(0.05)
            self.assertIn(b"saved model", log.read())
        self.assertEqual(job.wait(support.PATIENCE), 0)

    def test_a_terminal_that_closes(self):
        window, terminal = pty.openpty()
        words = ["env", "--default-signal", "setsid", "--ctty", TILEGRAD, "train"]
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
        with subprocess.Popen(
            words + f"{RUN} {ENDLESS}".split(), cwd=self.folder, **streams
        ) as job:
            self.addCleanup(job.kill)
            os.close(terminal)
            shown = b""
            while b"  loss " not in shown:
                shown += os.read(window, 1024)
            os.close(window)
            self.assertEqual(job.wait(support.PATIENCE), STOPPED)
        self.assert_no_step_is_lost()


class Errors(Ending):
    def write_far_bad_token(self, name):
        """The token is in the ninth batch of 8,192 samples, past what is checked at the start."""
        self.write_zeros(name, 1 << 22)
        with open(self.folder / name, "r+b") as tokens:
            tokens.seek(2 * ((1 << 20) + 100))
            tokens.write(struct.pack("<H", 999))

    def setUp(self):
        super().setUp()
        tiny = {**support.CONFIG, "n_layer": 1, "n_head": 1, "n_embd": 2, "vocab_size": 4}
        (self.folder / "tiny.json").write_text(json.dumps(tiny))
        self.write_far_bad_token("bad.bin")
        self.tiny = "--model tiny.json --batch 8192 --no-shuffle --cpus 1 --gpus 0"

    def saved_state(self, run, step):
        checkpoint = self.folder / run / f"checkpoints/step-{step:08}"
        state = json.loads((checkpoint / "state.json").read_text())
        return support.read_safetensors(checkpoint / "part-00000.safetensors"), state["generators"]

    def test_a_bad_token_far_into_the_data(self):
        log = self.train("--data bad.bin --steps 12 --out run", 1, run=self.tiny)
        self.assertRegex(log, "saved step 8, the last before the error\n.*bad.bin.*999")
        self.assertEqual(self.assert_no_step_is_lost(), 8)
        self.train("--data bad.bin --steps 8 --out whole", run=self.tiny)
        self.assertEqual(self.saved_state("run", 8), self.saved_state("whole", 8))

    def write_array(self, name, kind, shape, values):
        header = repr({"descr": f"<{kind}4", "fortran_order": False, "shape": shape}).ljust(117)
        start = b"\x93NUMPY\x01\x00\x76\x00" + f"{header}\n".encode()
        (self.folder / name).write_bytes(start + struct.pack(f"<{len(values)}{kind}", *values))

    def test_one_batch_whose_loss_is_not_finite(self):
        """The batch after it is good, and is submitted before that loss is read."""
        (self.folder / "rows").mkdir()
        rows = [3e38 if row == 5 else row / 8 for row in range(8) for _ in range(512)]
        self.write_array("rows/x.npy", "f", (8, 512), rows)
        self.write_array("rows/y.npy", "i", (8,), [0, 1] * 4)
        run = "--data rows --batch 1 --no-shuffle --cpus 1 --gpus 0 --checkpoint-every 3 --keep 1"
        self.assertIn("step 6 is not finite", self.train("--steps 8 --out run", 1, run=run))
        self.assertEqual(self.checkpoints("run"), ["step-00000003", "step-00000005.diverged"])
        self.train("--steps 5 --out whole", run=run)
        flags = "export --model run/checkpoints/step-00000005.diverged --out last"
        self.launch([TILEGRAD, *flags.split()]).expect(0)
        self.assertEqual(
            support.read_safetensors(self.folder / "last/model.safetensors"),
            support.read_safetensors(self.folder / "whole/model/model.safetensors"),
        )

    def test_a_failed_evaluation(self):
        flags = "--data synthetic --val bad.bin --eval-every 2 --steps 5 --out run"
        self.assertIn("bad.bin", self.train(flags, 1, run=self.tiny))
        self.assertEqual(self.assert_no_step_is_lost(), 2)

    def test_a_trace_that_cannot_be_written(self):
        flags = "--steps 400 --trace trace.json --trace-steps 2:300"
        log = self.train(f"{flags} --out run", 1, launcher=["prlimit", "--fsize=500000"])
        self.assertIn("trace.json", log)
        self.assert_no_step_is_lost()
        self.train("--steps 400 --out run")
        self.train("--steps 400 --out whole")
        self.assert_same_run("run", "whole")

    def test_metrics_that_cannot_be_written(self):
        flags = f"--data synthetic --batch 1 {ENDLESS}"
        log = self.train(flags, 1, run=self.tiny, launcher=["prlimit", "--fsize=30000"])
        self.assertIn("metrics.jsonl: File too large", log)
        lines = (self.folder / "run/metrics.jsonl").read_text().count("\n")
        self.assertGreaterEqual(self.saved_steps("run")[-1], lines)


class Time(Ending):
    def test_each_job_makes_steps_though_an_evaluation_would_outlast_it(self):
        self.write_zeros("vast.bin", 1 << 28)
        flags = f"{ENDLESS} --val vast.bin --eval-every 2"
        job = self.start(flags)
        job.wait_for("  loss ")
        time.sleep(0.2)
        job.process.terminate()
        job.expect(STOPPED)
        for _ in range(2):
            before = self.saved_steps("run")[-1]
            self.assertIn("time limit is near", self.train(f"{flags} --time-limit 0:03", STOPPED))
            self.assertGreater(self.assert_no_step_is_lost(), before)

    def test_the_last_evaluation_is_shared_among_jobs(self):
        flags = "--steps 1 --batch 2"
        jobs = 0
        # With a second to live, a job makes one step or evaluates one batch.
        while (job := self.start(f"{flags} --time-limit 0:01 --out run")).process.wait() != 0:
            job.expect(STOPPED)
            jobs += 1
            self.assertLess(jobs, 10)
        self.assertIn("going on with the last evaluation after 5 batches", job.log)
        self.train(f"{flags} --out whole")
        self.assert_same_run("run", "whole")
        self.assertFalse((self.folder / "run/evaluation.json").exists())

    def test_a_stale_end_time_stops_nothing(self):
        now = int(time.time())
        cases = ((now, "--time-limit 1-0"), (now, "--time-limit UNLIMITED"), (now - 3600, ""))
        for number, (end, limit) in enumerate(cases):
            self.train(f"--steps 3 {limit} --out {number}", SLURM_JOB_END_TIME=str(end))


if __name__ == "__main__":
    support.main()
