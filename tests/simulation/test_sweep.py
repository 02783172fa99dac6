"""`tilegrad simulate --sweep`, against single simulations. The command is in TILEGRAD."""

import csv
import itertools
import json
import os
import shlex
import signal
import statistics
import subprocess
import time
import unittest
from pathlib import Path

from test_simulate import FAILED, MACHINE, MISUSED, MLP, MLP_FLOPS, ONE_CORE, TILEGRAD, changed
from test_simulate import Case as SimulateCase

HOSTILE = '=1+1,"</script><img src=x onerror="attacked=1">&amp; $(touch x) `é`'
TWO_GPUS = "--model gpt-mini --batch 8 --seq 64 --cpus 0 --split 2"


class Case(SimulateCase):
    def save(self, machine, name="paper.json"):
        (self.folder / name).write_text(json.dumps(machine))

    def setUp(self):
        super().setUp()
        self.save(MACHINE)

    def run_simulate(self, words, status=0, **variables):
        done = subprocess.run(
            [TILEGRAD, "simulate", "--machine", "paper.json", "--measure", "1"]
            + shlex.split(words),
            cwd=self.folder,
            env={**os.environ, **variables},
            capture_output=True,
            text=True,
            timeout=300,
            check=False,
        )
        self.assertEqual(done.returncode, status, f"{words}:\n{done.stderr}")
        return done

    def result(self, words, **variables):
        return json.loads(self.run_simulate(f"{words} --json", **variables).stdout)

    def steps(self, words, **variables):
        return [point["result"]["step_ms"] for point in self.result(words, **variables)["points"]]

    def rows(self, name="out.csv"):
        with open(self.folder / name, newline="", encoding="utf-8") as file:
            return list(csv.DictReader(file))


class Points(Case):
    def test_every_combination_takes_the_time_worked_out_by_hand(self):
        sweeps = "--sweep batch=256,512 --sweep cpu.f32_gflops=1,2,4"
        points = self.result(f"{MLP} {ONE_CORE} {sweeps} --csv out.csv")["points"]
        combinations = list(itertools.product([256, 512], [1, 2, 4]))
        self.assertEqual([tuple(point["values"].values()) for point in points], combinations)
        for (batch, rate), point, row in zip(combinations, points, self.rows(), strict=True):
            expected = MLP_FLOPS * batch / 256 / rate / 1e6
            self.assertAlmostEqual(point["result"]["step_ms"] / expected, 1, delta=0.05)
            self.assertEqual((row["batch"], row["cpu.f32_gflops"]), (str(batch), str(rate)))
            self.assertEqual(float(row["step_ms"]), point["result"]["step_ms"])
            self.assertEqual((row["status"], row["hardware"]), ("ok", "simulated"))

    def test_a_point_is_the_single_simulation_with_all_its_keys(self):
        sweeps = "--sweep no-fusion=off,on --sweep gpus:batch=1:4,2:8"
        points = self.result(f"--model gpt-mini --seq 64 {sweeps}")["points"]
        singles = itertools.product(["", "--no-fusion"], ["1 --batch 4", "2 --batch 8"])
        for point, (switch, size) in zip(points, singles, strict=True):
            single = self.result(f"--model gpt-mini --seq 64 {switch} --gpus {size}")
            self.assertEqual(point["result"], single)

    def test_a_field_is_changed_as_in_an_edited_file(self):
        two_models = changed({"gpus.0.count": 1})
        two_models["gpus"].append({**two_models["gpus"][0], "name": "other"})
        self.save(two_models)
        steps = {}
        for name, models in [("gpus", [0, 1]), ("gpus[1]", [1]), ("gpus.0", [0])]:
            edited = json.loads(json.dumps(two_models))
            for model in models:
                edited["gpus"][model]["f32_gflops"] = 3
            self.save(edited, "edited.json")
            steps[name] = self.result(f"{TWO_GPUS} --machine edited.json")["step_ms"]
            self.assertEqual(self.steps(f"{TWO_GPUS} --sweep {name}.f32_gflops=3"), [steps[name]])
        self.assertLess(steps["gpus"], steps["gpus[1]"])

    def test_a_variable_reaches_the_policy_and_default_unsets_it(self):
        flags = f"{TWO_GPUS} --machine 4xa100-pcie --sched dmdas"
        singles = [self.result(flags, STARPU_SCHED_BETA="0"), self.result(flags)]
        self.assertNotEqual(singles[0]["step_ms"], singles[1]["step_ms"])
        sweep = self.result(f"{flags} --sweep STARPU_SCHED_BETA=0,default", STARPU_SCHED_BETA="50")
        self.assertEqual([point["result"] for point in sweep["points"]], singles)

    def test_a_comma_may_be_part_of_a_value(self):
        points = self.result(rf"{MLP} --sweep 'gpu-ids=1, 0\,1'")["points"]
        self.assertEqual([len(point["result"]["devices"]) for point in points], [2, 3])

    def test_the_count_of_jobs_changes_no_byte(self):
        outputs = []
        for jobs in [1, 4]:
            sweep = f"--sweep model=gpt-mini,mlp --sweep cpus=2,1 --jobs {jobs}"
            done = self.run_simulate(f"--gpus 0 --batch 2 {sweep} --csv o.csv --html o.html")
            self.assertIn(f"4 simulations, {jobs} at a time", done.stderr)
            self.assertIn("[4/4]", done.stderr)
            outputs.append(
                [done.stdout, *(p.read_bytes() for p in sorted(self.folder.glob("o.*")))]
            )
        self.assertEqual(outputs[0], outputs[1])

    def test_a_limit_on_open_files_only_slows_it(self):
        words = f"simulate --machine paper.json {MLP} {ONE_CORE} --sweep seed=1..12 --jobs 12"
        limited = f"""-c 'ulimit -n 20; exec "$0" "$@"' {shlex.quote(TILEGRAD)} {words}"""
        self.command(f"{limited} --csv out.csv", program="sh")
        self.assertEqual([row["status"] for row in self.rows()], ["ok"] * 12)

    def test_a_program_of_the_users_is_swept(self):
        flags = f"simulate --machine mixed --program {shlex.quote(os.environ['CHOLESKY'])} --json"
        points = json.loads(self.command(f"{flags} --sweep 'args=3 512,0'"))["points"]
        self.assertEqual(points[0]["result"], json.loads(self.command(f"{flags} --args '3 512'")))
        self.assertIn("exited with status 2", points[1]["error"])
        self.assertIn("no scheduler", self.command(f"{flags} --sweep sched=lws,x", MISUSED))

    def test_seeds_give_a_mean_and_its_deviation(self):
        flags = f"{MLP} {ONE_CORE} --set noise=0.2 --sweep seed=1..3 --sweep batch=64,128"
        sweep = self.result(flags)
        self.assertEqual(
            [mean["values"] for mean in sweep["means"]], [{"batch": 64}, {"batch": 128}]
        )
        table = self.run_simulate(flags).stdout
        for place, mean in enumerate(sweep["means"]):
            steps = [point["result"]["step_ms"] for point in sweep["points"][place::2]]
            self.assertEqual(len(set(steps)), 3)
            self.assertAlmostEqual(mean["figures"]["step_ms"], statistics.mean(steps), 6)
            self.assertAlmostEqual(mean["deviations"]["step_ms"], statistics.stdev(steps), 6)
            self.assertIn(f"{statistics.mean(steps):.1f} ms", table)

    def test_points_that_cannot_run_are_rows(self):
        sweeps = "--sweep gpus.count=2,1 --sweep gpus=2,1 --sweep memory:gpu-memory=default,64K"
        done = self.run_simulate(f"{MLP} --cpus 0 {sweeps} --csv out.csv")
        statuses = [row["status"] for row in self.rows()]
        self.assertEqual(
            statuses, ["ok", "does not fit"] * 2 + ["failed"] * 2 + ["ok", "does not fit"]
        )
        self.assertIn("2 GPUs were asked for", self.rows()[4]["error"])
        self.assertEqual(self.rows()[1]["step_ms"], "")
        self.assertIn("does not fit", done.stdout)
        self.assertIn("2 GPUs were asked for", done.stdout)
        done = self.run_simulate(f"{MLP} {ONE_CORE} --sweep memory=64K", FAILED)
        self.assertIn("none of the simulations succeeded", done.stderr)

    def test_hostile_text_stays_text(self):
        self.save({**MACHINE, "name": HOSTILE}, "$(touch x);a b.json")
        flags = f"{MLP} {ONE_CORE} --sweep 'machine=paper.json,$(touch x);a b.json' --csv out.csv"
        self.assertEqual(self.result(flags)["points"][1]["result"]["machine"], HOSTILE)
        self.assertEqual(self.rows()[1]["machine"], "$(touch x);a b.json")
        self.assertEqual(self.rows()[1]["setup.machine"], "'" + HOSTILE)
        self.assertFalse((self.folder / "x").exists())


class Mistakes(Case):
    def test_each_is_named_before_the_first_simulation(self):
        for words, cause in [
            ("--sweep batch", "give a name and its values"),
            ("--sweep bach=1,2", "'bach' is no flag of simulate"),
            ("--sweep batch=1,,2", "a value is empty"),
            ("--sweep batch=1,2,1", "the value 1 comes twice"),
            ("--sweep batch=1 --sweep --batch=2", "batch is swept twice"),
            ("--sweep batch=4,8,x --sweep seed=0,1", "--batch takes a whole number"),
            ("--sweep sched=eager,dmdaz", 'there is no scheduler "dmdaz"'),
            ("--sweep gpus=1,2,3", "3 GPUs were asked for"),
            ("--sweep tf32=off,maybe", "takes off and on, not 'maybe'"),
            ("--sweep trace=a,b", "--trace does not bear on a step"),
            ("--sweep gpus:batch=1:2:3", "one for each of the 2 names"),
            ("--sweep seed=5..1", "no rising range"),
            ("--sweep seed=0..99 --sweep batch=1..99", "9900 combinations, and the limit is 4096"),
            ("--sweep seed=0..99999999999", "at most 4096 combinations"),
            ("--sweep links.swich_gb_s=1", "those beside it may be gpus_per_switch, switch_gb_s"),
            ("--sweep links.switch_gb_s=1,0", "links.switch_gb_s is 0; it takes a number from"),
            ("--sweep links.switch_gb_s=1,nan", "a field takes a number"),
            ("--sweep gpus[1].count=1", "the machine has 1 model of GPU"),
            ("--sweep gpus.nvlink=none", "the machine has no nvlink to leave out"),
            ("--sweep link.host_gb_s=1", "the machine has no link with fields"),
            ("--sweep STARPU_SCHED_BETTA=1", "no variable that tunes a policy"),
            ("--sweep STARPU_SCHED_BETA=1,fast", "takes a number from 0 up, not 'fast'"),
            ("--sweep STARPU_SCHED=eager", "sweep sched"),
            ("--sweep batch=1 --trace t.json", "--trace is for one simulation"),
            ("--sweep batch=1 --csv a --html ./a", "--csv and --html both name"),
            ("--sweep batch=1 --csv paper.json", "would replace the input"),
            ("--csv out.csv", "--csv needs a --sweep"),
        ]:
            with self.subTest(words):
                done = self.run_simulate(f"{MLP} {words}", MISUSED)
                self.assertIn(cause, done.stderr)
                self.assertNotIn("at a time", done.stderr)
                self.assertEqual(done.stdout, "")

    def test_other_files_are_not_replaced(self):
        (self.folder / "mine").write_text("a,b\n1,2\n")
        for words, cause in [
            ("--csv mine", "is not a sweep's table"),
            ("--html mine", "is not a sweep's page"),
            ("--csv nowhere/out.csv", "cannot write nowhere/out.csv"),
            ("--html .", "is a folder"),
        ]:
            done = self.run_simulate(f"{MLP} --sweep batch=1 {words}", FAILED)
            self.assertIn(cause, done.stderr)
            self.assertNotIn("at a time", done.stderr)
        self.assertEqual((self.folder / "mine").read_text(), "a,b\n1,2\n")


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rsplit(") ", 1)[1][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


class Signals(Case):
    def wait_for(self, find):
        for _ in range(6000):
            if found := find():
                return found
            time.sleep(0.01)
        return self.fail("it never happened")

    def start(self):
        """A sweep whose first point has ended, and the child that works on its long second."""
        words = "--machine 64-cores --sweep model:measure=mlp:1,gpt2:1000 --jobs 1 --csv out.csv"
        sweep = subprocess.Popen(
            [TILEGRAD, "simulate", *words.split()],
            cwd=self.folder,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            # A test that a shell runs in the background inherits an ignored SIGINT.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # noqa: PLW1509
        )
        self.addCleanup(sweep.communicate)
        self.addCleanup(sweep.kill)
        self.assertTrue(any(line.startswith("[1/2]") for line in sweep.stderr))
        children = Path(f"/proc/{sweep.pid}/task/{sweep.pid}/children")
        if not children.exists():
            self.skipTest("this kernel does not list a process's children")
        return sweep, int(self.wait_for(children.read_text))

    def test_an_interrupted_sweep_ends_its_children_and_keeps_its_results(self):
        sweep, child = self.start()
        sweep.send_signal(signal.SIGINT)
        self.assertEqual(sweep.wait(60), -signal.SIGINT)
        self.assertFalse(is_running(child))
        self.assertEqual([row["status"] for row in self.rows()], ["ok", "not run"])

    def test_a_killed_sweep_leaves_no_child(self):
        sweep, child = self.start()
        sweep.kill()
        self.wait_for(lambda: not is_running(child))

    def test_a_killed_child_is_one_row(self):
        sweep, child = self.start()
        os.kill(child, signal.SIGKILL)
        self.assertEqual(sweep.wait(60), 0)
        self.assertEqual([row["status"] for row in self.rows()], ["ok", "failed"])
        self.assertIn("signal 9", self.rows()[1]["error"])


if __name__ == "__main__":
    unittest.main()
