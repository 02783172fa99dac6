"""The times and counts in metrics.jsonl, and its copy for TensorBoard."""

import os
import time
from datetime import datetime

import support
from event_files import expected_scalars, paths_in, read_scalars
from support import JobCase
from test_stored import ON_TEXT, StoredCase


class Metrics(JobCase):
    def test_every_line_has_the_time_of_day(self):
        before = time.time()
        self.train("--steps 4 --eval-every 2 --out run")
        times = [line["time"] for line in self.timed_metrics("run")]
        self.assertEqual(len(times), 6)
        self.assertEqual([before, *times], sorted([before, *times]))
        self.assertLess(times[-1], time.time())


class Events(StoredCase):
    def assert_events_match(self, run="run"):
        found = read_scalars(self.folder / run)
        self.assertEqual(
            {tag: [point[:2] for point in points] for tag, points in found.items()},
            expected_scalars(self.timed_metrics(run)),
        )
        return found

    def test_they_have_the_values_and_times_of_the_metrics(self):
        self.train("--steps 130 --eval-every 50 --out run")
        found = self.assert_events_match()
        times = [line["time"] for line in self.timed_metrics("run") if "loss" in line]
        self.assertEqual([point[2] for point in found["train/loss"]], times)
        self.train("--data synthetic --val synthetic --steps 2 --out mlp", run="--gpus 0")
        self.assertIn("val/accuracy", self.assert_events_match("mlp"))

    def test_they_arrive_during_the_run_and_survive_a_kill(self):
        job = self.start("--steps 100000 --checkpoint-every 7 --eval-every 5 --out run")
        self.assertTrue(job.wait_until(lambda: "val/loss" in read_scalars(self.folder / "run")))
        self.assertTrue(job.wait_until(lambda: self.saved_steps("run")))
        job.process.kill()
        job.process.wait()
        (path,) = paths_in(self.folder / "run")
        path.write_bytes(path.read_bytes()[:-3])
        self.train(f"--steps {max(self.saved_steps('run')) + 2} --out run")
        self.assert_events_match()

    def test_going_back_drops_the_later_steps(self):
        self.train("--steps 8 --checkpoint-every 2 --eval-every 3 --keep 0 --out run")
        self.train("--steps 5 --resume-from 2 --lr 0.5e-2 --out run")
        found = self.assert_events_match()
        self.assertEqual([point[0] for point in found["val/loss"]], [3, 5])

    def test_a_new_file_sorts_last_and_old_ones_go_in_time(self):
        self.train("--steps 2 --out run")
        run = self.folder / "run"
        (first,) = paths_in(run)
        first = first.rename(run / "events.out.tfevents.9000000000.tilegrad")
        foreign = run / "events.out.tfevents.1.other-tool"
        foreign.touch()
        os.utime(foreign, (0, 0))
        self.train("--steps 3 --out run")
        *earlier, second = paths_in(run)
        self.assertEqual(earlier, [foreign, first])
        os.utime(first, (0, 0))
        self.train("--steps 4 --out run")
        self.assertEqual(paths_in(run)[:-1], [foreign, second])
        self.assert_events_match()

    def test_a_run_of_the_first_release_gets_its_earlier_steps(self):
        self.train("--out stopped", run=ON_TEXT)
        losses = self.assert_events_match("stopped")["train/loss"]
        self.assertEqual(len(losses), 6)
        started = datetime.strptime(self.run_json("stopped")["started"], "%Y-%m-%dT%H:%M:%S%z")
        first_ms = self.timed_metrics("stopped")[0]["step_ms"]
        self.assertAlmostEqual(losses[0][2], started.timestamp() + first_ms / 1e3, places=4)

    def test_a_file_that_cannot_be_written_costs_only_a_warning(self):
        # These lines are under the limit as text, and over it as events.
        metrics = self.folder / "stopped/metrics.jsonl"
        metrics.write_text(5000 * '{"step":1,"lr":0}\n' + metrics.read_text())
        log = self.train("--out stopped", run=ON_TEXT, launcher=["prlimit", "--fsize=150000"])
        self.assertEqual(log.count("cannot write TensorBoard's file in stopped: File too"), 1)
        self.assert_close_losses("stopped", "finished")

    def test_a_trace_does_not_replace_them(self):
        self.train("--steps 2 --out run")
        for name in (paths_in(self.folder / "run")[0].name, "events.out.tfevents.5"):
            self.assertIn("TensorBoard", self.train(f"--steps 3 --out run --trace run/{name}", 1))
        self.assert_events_match()


if __name__ == "__main__":
    support.main()
