"""`simulate --program` and `plan --program`. GUEST is guest.c's module, and CHOLESKY the example's."""

import json
import os
import shlex
import unittest

from test_simulate import FAILED, MISUSED, ONE_CORE, TILEGRAD, Case, changed

GUEST = shlex.quote(os.environ["GUEST"])
CHOLESKY = shlex.quote(os.environ["CHOLESKY"])
ONE_GPU = "--gpus 1 --cpus 0"
VECTOR, BF16, F64 = 0, 2, 3


class Guest(Case):
    def guest(self, words="", flags=ONE_CORE, changes=None):
        return self.simulate(f"--program {GUEST} --args '{words}' {flags}", changes)

    def text(self, words, status=0, command="simulate"):
        self.write("m.json", changed({}))
        return self.command(f"{command} --machine m.json {ONE_CORE} {words}", status)


class Costs(Guest):
    """A step has two calls of a billion operations, each over 8 MB, and a rate of 1 is a billion."""

    def assert_step(self, seconds, words, changes=None):
        for flags, kind, part in [(ONE_CORE, "cpu", "cpu"), (ONE_GPU, "gpu", "gpus.0")]:
            own = {f"{part}.{key}": value for key, value in (changes or {}).items()}
            found = self.guest(words.replace("KIND", kind), flags, own)
            with self.subTest(kind):
                self.assertAlmostEqual(found["step_ms"] / 1e3 / seconds, 1, delta=0.005)
                self.assertAlmostEqual(found["predicted_ms"] / 1e3 / seconds, 1, delta=0.005)

    def test_operations_take_the_rate_of_their_kind(self):
        self.assert_step(2, "")
        self.assert_step(1, f"work {BF16}")
        self.assert_step(4, f"work {F64}")
        self.assert_step(20, f"work {F64}", {"f64_gflops": 0.1})
        self.assert_step(0.5, f"work {VECTOR}", {"vector_gflops": 4})

    def test_passes_multiply_the_bytes(self):
        self.assert_step(4.8, f"work {VECTOR} passes 3", {"memory_gb_s": 0.01})

    def test_a_kind_of_device_has_its_own_efficiency_or_time(self):
        self.assert_step(8, "KIND_efficiency 0.25")
        self.assert_step(0.6, "KIND_seconds 0.3", {"memory_gb_s": 0.01})
        found = self.guest("gpu_efficiency 0.25 gpu_seconds 9")
        self.assertAlmostEqual(found["step_ms"], 2000, delta=10)

    def test_tiles_share_the_stated_time(self):
        found = self.guest("cuttable 1 cpu_seconds 1", "--gpus 0 --cpus 4")
        self.assertAlmostEqual(found["step_ms"], 500, delta=15)

    def test_the_machines_file_may_name_the_op(self):
        found = self.guest(changes={"cpu.ops": {"custom:mine": 3, "custom:other": 5}})
        self.assertAlmostEqual(found["step_ms"], 6000, delta=30)
        found = self.guest(flags=ONE_GPU, changes={"gpus.0.ops": {"custom:mine": 1.5}})
        self.assertAlmostEqual(found["step_ms"], 3000, delta=15)


class Hosting(Guest):
    def test_a_program_that_marks_no_steps_is_one_step(self):
        found = self.guest("marks 0")
        self.assertEqual((found["steps"]["count"], found["flops"]), (1, 6e9))
        self.assertAlmostEqual(found["step_ms"], 6000, delta=30)
        self.assertEqual(self.guest()["flops"], 2e9)

    def test_a_flag_overrides_the_programs_option(self):
        self.assertEqual(self.guest("eager 1")["scheduler"], "eager")
        self.assertEqual(self.guest("eager 1", f"{ONE_CORE} --sched lws")["scheduler"], "lws")

    def test_a_computed_value_reads_as_zero_and_printing_spares_the_json(self):
        printed = self.text(f"--program {GUEST} --args 'reads 1'")
        self.assertIn("simulated 1, given 7, computed 0", printed)
        self.assertEqual(self.guest("reads 1")["hardware"], "simulated")

    def test_the_programs_own_trace_gives_way(self):
        self.assertEqual(self.guest("traces 1")["step_ms"], self.guest()["step_ms"])
        self.assertFalse((self.folder / "own.json").exists())

    def test_it_may_end_by_exit_and_its_status_is_passed_on(self):
        self.assertAlmostEqual(self.guest("exits 1")["step_ms"], 2000, delta=10)
        self.text(f"--program {GUEST} --args 'status 5'", 5)
        self.text(f"--program {GUEST} --args 'status 6 exits 1'", 6)

    def test_plan_reports_on_its_longest_graph(self):
        plan = json.loads(self.text(f"--program {GUEST} --args 'reads 1' --json", command="plan"))
        self.assertEqual(plan["format"], "tilegrad-plan")
        self.assertAlmostEqual(plan["step_ms"], 2000, delta=10)
        words = f"--machine mixed --program {CHOLESKY} --args '3 2048' --dot tasks.dot"
        self.assertIn("task-parallel", self.command(f"plan {words}"))
        self.assertIn("potrf", (self.folder / "tasks.dot").read_text())

    def test_mistakes_are_named(self):
        for words, status, message in [
            ("--program missing.so", FAILED, "missing.so"),
            (f"--program {shlex.quote(TILEGRAD)}", MISUSED, "tilegrad-simulated"),
            (f"--program {GUEST} --batch 8", MISUSED, "--batch is for a training"),
            (f"--program {GUEST} --measure 2", MISUSED, "--measure is for a training"),
            ("--args 1", MISUSED, "--args needs --program"),
            (f"--program {GUEST} --args 'idle 1'", FAILED, "tg_init"),
            (f"--program {GUEST} --args 'steps 0'", FAILED, "submitted no work"),
            (f"--program {GUEST} --args 'restarts 1'", FAILED, "only once"),
            (f"--program {GUEST} --sched none", FAILED, 'no scheduler "none"'),
        ]:
            with self.subTest(words):
                self.assertIn(message, self.text(words, status))
        self.assertIn("--machine", self.command(f"plan --program {GUEST}", MISUSED))


class Cholesky(Case):
    TILES, SIZE = 12, 2048

    def factorize(self, flags):
        words = f"--program {CHOLESKY} --args '{self.TILES} {self.SIZE} 2' --trace t.json --json"
        found = json.loads(self.command(f"simulate {flags} {words}"))
        self.assertAlmostEqual(found["flops"] / ((self.TILES * self.SIZE) ** 3 / 3), 1, delta=1e-9)
        names = [task["name"] for task in self.events("task")]
        n = self.TILES
        counts = [names.count(name) / 2 for name in ["potrf", "trsm", "syrk", "gemm"]]
        self.assertEqual(counts, [n, n * (n - 1) / 2, n * (n - 1) / 2, n * (n - 1) * (n - 2) / 6])
        return found

    def test_it_spreads_over_unlike_gpus(self):
        found = self.factorize("--machine mixed")
        for device in found["devices"][:4]:
            self.assertGreater(device["busy_share"], 0.5)

    def test_it_does_so_without_arguments_too(self):
        found = json.loads(self.command(f"simulate --machine mixed --program {CHOLESKY} --json"))
        for device in found["devices"][:4]:
            self.assertGreater(device["busy_share"], 0.5)

    def test_its_placement_is_saved_edited_and_followed(self):
        words = f"--machine 64-cores --cpus 2 --set noise=0 --program {CHOLESKY} --json --args"
        self.command(f"plan {words} '4 1024' --save p.json")
        path = self.folder / "p.json"
        path.write_text(path.read_text().replace('"worker": "cpu 0"', '"worker": "cpu 1"'))
        found = json.loads(self.command(f"simulate {words} '4 1024' --placement p.json"))
        self.assertAlmostEqual(found["devices"][0]["busy_share"], 0.5, delta=0.01)
        refusal = self.command(f"simulate {words} '5 1024' --placement p.json", MISUSED)
        self.assertIn("it is for another plan", refusal)

    def test_it_is_near_its_bound_on_cores(self):
        found = self.factorize("--machine 64-cores --cpus 6")
        self.assertLess(found["step_ms"], 1.1 * found["lower_bound_ms"])

    def test_starpu_may_place_each_task(self):
        found = self.factorize("--machine mixed --sched dmdas --free-placement")
        for device in found["devices"][:4]:
            self.assertGreater(device["busy_share"], 0.3)


if __name__ == "__main__":
    unittest.main()
