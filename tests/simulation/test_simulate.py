"""`tilegrad simulate`, against times that can be worked out by hand. The command is in TILEGRAD."""

import copy
import json
import os
import shlex
import shutil
import statistics
import struct
import subprocess
import tempfile
import unittest
from pathlib import Path

TILEGRAD = os.environ["TILEGRAD"]
SHIPPED = ["8xh100", "4xa100-pcie", "mixed", "workstation", "64-cores"]
FAILED, MISUSED = 1, 2

# On this machine only products and transfers take any time, so a step can be worked out by hand.
FREE = {"vector_gflops": 1e8, "memory_gb_s": 1e8, "kernel_us": 0, "task_us": 0}
MACHINE = {
    "format": "tilegrad-machine",
    "version": 1,
    "name": "paper",
    "noise": 0,
    "record_us": 0,
    "submit_us": 0,
    "cpu": {
        **FREE,
        "name": "core",
        "cores": 4,
        "memory_gib": 512,
        "f32_gflops": 1,
        "bf16_gflops": [2, "estimate"],
        "product_us": 0,
        "core_gb_s": 1e8,
        "cache_gb_s": 1e8,
        "cache_mib": 0,
        "cores_per_cache": 2,
        "ops": {"matmul": 1},
    },
    "gpus": [
        {
            **FREE,
            "name": "card",
            "count": 2,
            "multiprocessors": 1,
            "memory_gib": 256,
            "f32_gflops": 1,
            "bf16_gflops": 2,
            "launch_us": 0,
            "pcie_gb_s": 1,
        }
    ],
    "links": {"gpus_per_switch": 1, "switch_gb_s": 1, "host_gb_s": 1, "latency_us": 0},
}

MLP = "--model mlp --batch 256 --optimizer sgd"
# Both layers have a result and a weight's gradient, and the second an input's gradient too.
MLP_FLOPS = 2 * 256 * (2 * 784 * 128 + 3 * 128 * 10)
ONE_CORE = "--gpus 0 --cpus 1"


def changed(changes):
    """MACHINE with new values at places such as "gpus.0.count". None removes one."""
    machine = copy.deepcopy(MACHINE)
    for place, value in changes.items():
        *path, last = place.split(".")
        part = machine
        for key in path:
            part = part[int(key) if key.isdigit() else key]
        if value is None:
            del part[last]
        else:
            part[last] = value
    return machine


class Case(unittest.TestCase):
    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)

    def command(self, words, status=0, program=TILEGRAD):
        words = [program, *shlex.split(words)]
        done = subprocess.run(
            words, cwd=self.folder, capture_output=True, text=True, timeout=120, check=False
        )
        self.assertEqual(done.returncode, status, f"{shlex.join(words)}:\n{done.stderr}")
        return done.stderr if status else done.stdout

    def write(self, name, value):
        (self.folder / name).write_text(value if isinstance(value, str) else json.dumps(value))

    def simulate(self, flags, changes=None):
        self.write("m.json", changed(changes or {}))
        return json.loads(self.command(f"simulate --machine m.json --trace t.json --json {flags}"))

    def events(self, category):
        events = json.loads((self.folder / "t.json").read_text())["traceEvents"]
        return [event for event in events if event.get("cat") == category]

    def transformer(self, width, layers):
        config = {"n_embd": width, "n_head": 2, "n_layer": layers, "vocab_size": 64}
        self.write("config.json", {"model_type": "gpt2", "n_positions": 32, **config})
        return "--model config.json --dropout 0"


class Times(Case):
    def test_a_step_is_its_operations_over_the_rate(self):
        found = self.simulate(f"{MLP} {ONE_CORE}")
        self.assertEqual(found["flops"], MLP_FLOPS)
        # The model rounds the ten columns of the last layer up to sixteen, which adds a little.
        self.assertAlmostEqual(found["step_ms"] / (MLP_FLOPS / 1e6), 1.008, delta=0.008)
        self.assertEqual(found["transferred_bytes"], 0)
        self.assertLessEqual(found["lower_bound_ms"], found["step_ms"])

    def test_the_planner_does_not_see_an_ops_bias(self):
        plain = self.simulate(f"{MLP} {ONE_CORE}")
        biased = self.simulate(f"{MLP} {ONE_CORE}", {"cpu.ops.matmul": 3})
        self.assertAlmostEqual(biased["step_ms"] / plain["step_ms"], 3, delta=0.01)
        self.assertEqual(biased["predicted_ms"], plain["predicted_ms"])

    def test_noise_is_a_tenth_and_follows_the_seed_alone(self):
        def durations(flags, changes):
            self.simulate(f"{MLP} --gpus 0 --split 8 --no-fusion --measure 8 {flags}", changes)
            return {e["args"]["id"]: e["dur"] for e in self.events("task") if e["name"] == "matmul"}

        exact, noisy = durations("", {}), durations("", {"noise": None})
        ratios = [noisy[task] / exact[task] for task in exact]
        self.assertGreater(len(ratios), 200)
        self.assertAlmostEqual(statistics.mean(ratios), 1, delta=0.02)
        self.assertAlmostEqual(statistics.stdev(ratios), 0.1, delta=0.02)
        self.assertEqual(durations("", {"noise": None}), noisy)
        self.assertNotEqual(durations("--seed 1", {"noise": None}), noisy)
        for task, time in durations("--sched eager", {"noise": None}).items():
            self.assertAlmostEqual(time, noisy[task], delta=0.01)

    def test_cores_share_the_memorys_rate(self):
        streaming = {"cpu.f32_gflops": 1e8, "cpu.core_gb_s": 1}
        flags = "--model mlp --batch 4096 --gpus 0 --split 4"
        alone = self.simulate(flags, streaming)["step_ms"]
        shared = self.simulate(flags, streaming | {"cpu.memory_gb_s": 1})["step_ms"]
        self.assertAlmostEqual(shared / alone, 3.5, delta=0.6)

    def test_submissions_and_launches_take_time(self):
        quick = {"cpu.f32_gflops": 1e8, "gpus.0.f32_gflops": 1e8}
        found = self.simulate(f"{MLP} --gpus 0 --no-fusion", quick | {"submit_us": 1000})
        self.assertAlmostEqual(found["step_ms"] / found["tasks"], 1, delta=0.15)
        found = self.simulate(f"{MLP} --gpus 1 --no-fusion", quick | {"gpus.0.launch_us": 1000})
        self.assertGreater(found["step_ms"], 0.99 * found["tasks"])

    def test_each_of_a_cards_optional_rates_holds_back_its_own_work(self):
        quick = {"gpus.0.f32_gflops": 1e8, "gpus.0.bf16_gflops": 1e8, "gpus.0.pcie_gb_s": 1e8}
        ops = ("matmul", "attention", "attention_gradient")
        quick |= {"links.switch_gb_s": 1e8, "links.host_gb_s": 1e8}
        quick |= {"gpus.0.ops": dict.fromkeys(ops, 1)}

        def step_ms(flags, field, rate):
            return self.simulate(f"{flags} --gpus 1", quick | {f"gpus.0.{field}": rate})["step_ms"]

        sustained = step_ms(MLP, "sustained_gflops", 0.5)
        self.assertAlmostEqual(sustained / (MLP_FLOPS / 0.5e6), 1, delta=0.01)
        # A query meets half the keys in two products, and the backward pass is 2.5 times that.
        flags = f"{self.transformer(128, 1)} --dtype bf16 --batch 64"
        attention_flops = 64 * 32 * 3.5 * 2 * 32 * 128
        fused = step_ms(flags, "attention_gflops", 0.5)
        self.assertAlmostEqual(fused / (attention_flops / 0.5e6), 1, delta=0.05)
        issuing = [step_ms(flags, "instructions_g_s", rate) for rate in (0.01, 0.02)]
        self.assertAlmostEqual(issuing[0] / issuing[1], 2, delta=0.02)

    def test_copies_share_a_link(self):
        """Nothing takes time but the batch, of which each GPU gets half from the host."""
        card = {"gpus.0.f32_gflops": 1e8, "gpus.0.nvlink_gb_s": 1e8, "gpus.0.pcie_gb_s": 0.01}
        for host_rate, rate_in_all in (1, 0.02), (0.01, 0.01):
            found = self.simulate(f"{MLP} --split 2", card | {"links.host_gb_s": host_rate})
            self.assertAlmostEqual(found["step_ms"] * rate_in_all / (256 * 784e-6), 1, delta=0.05)


class CoresBesideAGpu(Case):
    """Three cores, each as fast as the one card."""

    FLAGS = "--model mlp --batch 8192 --optimizer sgd --gpus 1 --measure 1"

    def test_they_take_a_cautious_share_under_any_policy(self):
        alone = self.simulate(f"{self.FLAGS} --cpus 0")["step_ms"]
        for policy in "tilegrad", "pinned", "dmdas", shlex.quote(os.environ["EXAMPLE_POLICY"]):
            found = self.simulate(f"{self.FLAGS} --sched {policy}")
            # They count as 3 / 1.3 cards, and then the card's share sets the time.
            self.assertAlmostEqual(found["strategy"]["passes_on_cores"], 3 / 4.3, delta=0.03)
            self.assertAlmostEqual(alone / found["step_ms"], 4.3 / 1.3, delta=0.4)
            parts = {event["tid"] for event in self.events("part")}
            self.assertGreaterEqual(len(parts), 2)

    def test_the_report_counts_every_cores_time_and_the_operations_once(self):
        found = self.simulate(self.FLAGS)
        card, cores = found["devices"]
        least_ms = found["strategy"]["passes_on_cores"] * found["flops"] / 3e6
        self.assertAlmostEqual(cores["busy_share"] * found["step_ms"] / least_ms, 1.02, delta=0.03)
        counted = (card["gflops"] + cores["gflops"]) * 1e6 * found["step_ms"]
        self.assertAlmostEqual(counted / found["flops"], 1, delta=0.05)
        self.assertLess(found["tasks"], len(self.events("task")))

    def test_slow_ones_get_nothing_even_under_split(self):
        for flags in "", "--split 2", "--split 3":
            slow = {"cpu.f32_gflops": 0.01}
            alone = self.simulate(f"{self.FLAGS} {flags} --cpus 0", slow)["step_ms"]
            found = self.simulate(f"{self.FLAGS} {flags}", slow)
            self.assertEqual(found["devices"][1]["busy_share"], 0)
            self.assertAlmostEqual(found["step_ms"] / alone, 1, delta=0.01)

    def test_a_first_share_that_is_too_large_is_made_smaller(self):
        """The cores' joint rate suggests two samples of the eight, but they are sure of one."""
        found = json.loads(self.command("plan --machine workstation --model gpt2 --batch 8 --json"))
        self.assertAlmostEqual(found["strategy"]["passes_on_cores"], 1 / 8, delta=0.01)

    def test_a_part_without_its_task_is_refused(self):
        self.simulate(self.FLAGS)
        trace = json.loads((self.folder / "t.json").read_text())
        part = next(event for event in trace["traceEvents"] if event.get("cat") == "part")
        part["args"]["task"] = 10**9
        self.write("t.json", trace)
        self.assertIn("a part is of task 1000000000", self.command("report t.json", FAILED))


class Steps(Case):
    def test_report_reads_the_trace_and_calls_it_simulated(self):
        found = self.simulate(f"{MLP} --split 2")
        report = json.loads(self.command("report t.json --json"))
        self.assertEqual(report["hardware"], "simulated")
        self.assertGreater(found["transferred_bytes"], 0)
        for key in "step_ms", "lower_bound_ms", "transferred_bytes":
            self.assertEqual(report[key], found[key])

    def test_every_shipped_machine_and_policy_runs(self):
        policies = ["dmdas", "dmdar", "lws", "pinned", os.environ["EXAMPLE_POLICY"]]
        for machine, policy in [*zip(SHIPPED, policies, strict=True), ("mixed", "eager")]:
            flags = f"--machine {machine} --split 4 --measure 1 --sched {shlex.quote(policy)}"
            self.assertIn(f"{machine}, simulated", self.command(f"simulate {flags}"))

    def test_no_tensor_is_allocated(self):
        self.write("m.json", MACHINE)
        flags = f"simulate --machine m.json {self.transformer(16384, 1)} {ONE_CORE} --json"
        words = [TILEGRAD, *flags.split()]
        with subprocess.Popen(words, cwd=self.folder, stdout=subprocess.PIPE) as process:
            found = json.load(process.stdout)
            peak_kib = os.wait4(process.pid, 0)[2].ru_maxrss
        self.assertGreater(found["host_peak_bytes"], 12 * 16384**2 * 12)
        self.assertLess(peak_kib, 512 << 10)

    def test_a_limit_on_memory_is_kept_or_refused(self):
        flags = f"{self.transformer(256, 4)} --gpus 1 --cpus 0 --batch 1 --measure 1"
        half = self.simulate(flags)["devices"][0]["peak_bytes"] // 2
        limited = self.simulate(f"{flags} --gpu-memory {half >> 10}K")
        self.assertLessEqual(limited["devices"][0]["peak_bytes"], half)
        self.assertGreater(limited["transferred_bytes"], half)
        refusal = self.command(f"simulate --machine m.json {flags} --gpu-memory 4K", FAILED)
        self.assertIn("not enough memory", refusal)

    def test_the_data_gives_the_models_sizes(self):
        for name, kind, shape, data in (
            ("x", "|u1", "(3, 20)", bytes(60)),
            ("y", "<f2", "(3,)", struct.pack("<3e", 0, 36, 5)),
        ):
            header = f"{{'descr': '{kind}', 'fortran_order': False, 'shape': {shape}}}".encode()
            start = b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header
            (self.folder / f"{name}.npy").write_bytes(start + data)
        found = self.simulate(f"{MLP} {ONE_CORE} --data .")
        self.assertEqual(found["flops"], 2 * 256 * (2 * 20 * 128 + 3 * 128 * 37))

    def test_plan_takes_a_machine_and_some_of_its_gpus(self):
        flags = "--machine mixed --gpu-ids 2,3 --data synthetic --json"
        devices = json.loads(self.command(f"plan {flags}"))["devices"]
        self.assertEqual([device["workers"] for device in devices], [1, 1, 30])
        self.assertAlmostEqual(devices[0]["memory_bytes"] / 2**30, 0.9 * 47.5, places=3)

    def test_sixteen_gpus_share_a_step(self):
        changes = {"cpu.cores": 32, "gpus.0.count": 16, "gpus.0.f32_gflops": 0.01}
        devices = self.simulate(f"{MLP} --cpus 0 --measure 1", changes)["devices"]
        self.assertEqual([device["gflops"] > 0 for device in devices], [True] * 16)
        devices = self.simulate(f"{MLP} --cpus 0 --measure 1 --gpu-ids 9,15", changes)["devices"]
        self.assertEqual(len(devices), 2)

    def test_machines_at_the_limits_run(self):
        for changes in (
            {"cpu.cores": 1},
            {"cpu.cores": 256, "cpu.cores_per_cache": 3, "gpus.0.count": 16},
            {"cpu.cores": 3, "cpu.cores_per_cache": 256, "gpus": None, "links": None},
            {"gpus.0.f32_gflops": 0.01, "links.host_gb_s": 0.01, "gpus.0.task_us": 1e5},
        ):
            self.assertGreater(self.simulate(f"{MLP} --split 3 --measure 1", changes)["step_ms"], 0)


class Files(Case):
    def test_info_writes_a_file_that_simulate_reads(self):
        self.command("info --cpus 1 --gpus 0 --write-machine here.json")
        cpu = json.loads((self.folder / "here.json").read_text())["cpu"]
        self.assertEqual((cpu["cores"], cpu["f32_gflops"][1]), (1, "measured"))
        self.assertLessEqual({"matmul", "conv2d", "attention_gradient", "adam"}, set(cpu["ops"]))
        self.assertIn(cpu["name"], self.command("simulate --machine here.json"))

    def test_shipped_rates_have_sources(self):
        def check(value, key):
            if isinstance(value, dict):
                for inner in value:
                    check(value[inner], "_us" if key == "ops" else inner)
            elif key == "gpus":
                for gpu in value:
                    check(gpu, "")
            elif key.endswith(("_gflops", "_gb_s", "_g_s", "_us")):
                self.assertIsInstance(value[1], str, key)

        for name in SHIPPED:
            path = Path(__file__).parents[2] / "simulation/machines" / f"{name}.json"
            check(json.loads(path.read_text()), "")

    def test_a_bad_file_is_refused_with_its_cause(self):
        for content, cause in (
            ("", "m.json"),
            ('{"format": ', "m.json"),
            ({"model_type": "gpt2"}, "no machine file"),
            (changed({"version": 2}), "version 2, and this release reads only up to 1"),
            (changed({"cpu": None}), "cpu is missing"),
            (changed({"links": None}), "links is missing"),
            (changed({"cpu.f32_gflops": None}), "cpu.f32_gflops is missing"),
            (changed({"cpu.f32_tflops": 1}), "cpu.f32_tflops is no field"),
            (changed({"\x1b[2J": 1}), "?[2J is no field"),
            (changed({"cpu.cores": 2.5}), "cpu.cores is 2.5; it takes a whole number"),
            (changed({"cpu.name": "two\nlines"}), "cpu.name must be one line"),
            (changed({"cpu.ops": {"matmull": 1}}), "cpu.ops.matmull is no op"),
            (changed({"gpus.0.pcie_gb_s": 0}), "gpus[0].pcie_gb_s is 0"),
            (changed({"gpus.0.memory_gb_s": "fast"}), "gpus[0].memory_gb_s must be a number"),
            (changed({"gpus": [3]}), "gpus[0] must be an object"),
            (changed({"gpus": MACHINE["gpus"] * 9}), "more than 16"),
        ):
            self.write("m.json", content)
            self.assertIn(cause, self.command("simulate --machine m.json", FAILED))

    def test_wrong_flags_are_refused_with_their_cause(self):
        for flags, cause in (
            ("", "--machine is needed"),
            ("--machine 9xh100", ", ".join(SHIPPED)),
            ("--machine mixed --gpus 5", "mixed has 4"),
            ("--machine mixed --gpu-ids 4", "mixed has 4 GPUs"),
            ("--machine mixed --gpu-ids 1,1", "different numbers"),
            ("--machine mixed --gpu-ids 16", "from 0 to 15"),
            ("--machine mixed --batch 100000000", "over 1 GiB of data"),
            ("--machine mixed --trace t.json --trace-steps 1:2", "give --measure"),
            ("--machine 64-cores --cpus 65", "has 64 cores"),
            ("--machine 64-cores --sched fastest", 'no scheduler "fastest"'),
        ):
            self.assertIn(cause, self.command(f"simulate {flags}", MISUSED))

    def test_a_missing_sibling_is_named(self):
        alone = shutil.copy(TILEGRAD, self.folder)
        self.assertIn("libsimgrid-dev", self.command("simulate --machine mixed", FAILED, alone))


if __name__ == "__main__":
    unittest.main()
