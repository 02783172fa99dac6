"""plan, simulate and train agree on whether a job fits, and on the memory that it would fit in."""

import json
import re
import unittest

from support import FAILED, Gpt2, SizingCase

MODEL = Gpt2(layers=2, width=64, vocabulary=512, context=16)
STATE_BYTES = 12 * MODEL.parameters
MIB = 2**20


class VerdictCase(SizingCase):
    def setUp(self):
        super().setUp()
        self.write("config.json", MODEL.config)
        self.job = "--model config.json --data synthetic --batch 4 --steps 3"

    def refusal(self, commands, flags):
        """The one message with which all the commands refuse, as flags with the sizes in it."""
        messages = {
            self.command(f"{command} {self.job} {flags}", FAILED).stderr.split(": ", 1)[1]
            for command in commands
        }
        self.assertEqual(len(messages), 1, messages)
        self.assertIn("not enough memory", (message := messages.pop()))
        names = {"a GPU": "--gpu-memory", "the host": "--memory"}
        return {
            names[place]: float(size)
            for size, place in re.findall(r"([\d.]+) MiB on (a GPU|the host)", message)
        }

    def follow_refusal(self, commands, flags):
        """Checks that the sizes which a refusal names then work, and returns them."""
        sizes = self.refusal(commands, flags)
        self.assertTrue(sizes)
        raised = " ".join(f"{flag} {size}M" for flag, size in sizes.items())
        for command in commands:
            self.command(f"{command} {self.job} {flags} {raised}")
        return sizes

    def traced_host_peak(self, flags):
        """The most that a real run's tiles and workspaces take on the host, with a save in it."""
        self.command(f"train {self.job} {flags} --checkpoint-every 1 --trace trace.json")
        events = json.loads((self.folder / "trace.json").read_text())["traceEvents"]
        counts = [e for e in events if e.get("cat") == "memory" and e["name"] == "host"]
        return max(event["args"]["bytes"] for event in counts)

    def metrics(self, run):
        lines = (self.folder / run / "metrics.jsonl").read_text().splitlines()
        return [json.loads(line) for line in lines]


class OnCores(VerdictCase):
    def test_plan_and_train_refuse_alike_and_name_a_size_that_works(self):
        for cores in (1, 2):
            sizes = self.follow_refusal(["plan", "train"], f"--gpus 0 --cpus {cores} --memory 1M")
            self.assertGreater(sizes["--memory"] * MIB, 16 * MODEL.parameters)

    def test_saved_weights_get_the_same_verdict_and_size(self):
        self.command(f"train {self.job} --gpus 0 --out first")
        self.job = self.job.replace("config.json", "first/model")
        self.follow_refusal(["plan", "train"], "--gpus 0 --cpus 2 --memory 1M")

    def test_a_refused_job_leaves_no_run(self):
        self.command(f"train {self.job} --gpus 0 --memory 1M --out run", FAILED)
        self.assertEqual(list(self.folder.glob("run/*.json*")), [])

    def test_a_refused_plan_is_still_printed(self):
        flags = "--gpus 0 --cpus 1 --memory 1M"
        size = self.refusal(["plan"], flags)["--memory"]
        plan = self.result(f"plan {self.job} {flags}", FAILED)
        self.assertIs(plan["fits"], False)
        self.assertAlmostEqual(plan["needed_host_bytes"], size * MIB, delta=1)
        self.assertNotIn("needed_gpu_bytes", plan)
        self.assertGreater(plan["host_peak_bytes"], plan["host_memory_bytes"])

    def test_the_hosts_peak_is_that_of_a_real_run(self):
        # Without a limit, the first step's buffers are kept for a while beside the later ones'.
        size = self.refusal(["plan"], "--gpus 0 --cpus 1 --memory 1M")["--memory"]
        flags = f"--gpus 0 --cpus 1 --memory {size}M"
        planned = self.result(f"plan {self.job} {flags}")["host_peak_bytes"]
        self.assert_near(self.traced_host_peak(flags), planned, 0.1)

    def test_a_transformers_steps_have_a_rate_and_cores_have_no_mfu(self):
        self.command(f"train {self.job} --gpus 0 --out run")
        for line in self.metrics("run"):
            self.assert_near(line["tokens_per_s"], 4 * 16 / (line["step_ms"] / 1e3), 0.01)
            self.assertNotIn("mfu", line)
        self.command("train --data synthetic --steps 1 --gpus 0 --out classifier")
        self.assertNotIn("tokens_per_s", self.metrics("classifier")[0])


class Simulated(VerdictCase):
    COMMANDS = ("plan --machine 4xa100-pcie", "simulate --machine 4xa100-pcie --measure 1")

    def test_a_step_that_fits_is_refused_if_it_could_not_be_saved(self):
        size = self.follow_refusal(self.COMMANDS, "--gpus 1 --memory 1M")["--memory"] * MIB
        self.assert_near(size, STATE_BYTES + 4 * MODEL.largest_weight, 0.1)

    def test_offloaded_state_counts_on_the_host(self):
        flags = "--gpus 1 --cpus 0 --gpu-memory 1M"
        plan, simulation = (self.result(f"{c} {self.job} {flags}") for c in self.COMMANDS)
        self.assertIn("optimizer_state", plan["strategy"]["offloaded"])
        self.assertEqual(plan["host_peak_bytes"], simulation["host_peak_bytes"])
        self.assertGreater(plan["host_peak_bytes"], STATE_BYTES)
        self.assertGreater(plan["host_peak_bytes"], plan["offloaded_bytes"])
        self.follow_refusal(self.COMMANDS, f"{flags} --memory {STATE_BYTES >> 10}K")

    def test_a_leaner_plan_is_taken_where_the_quickest_would_crowd_the_host(self):
        self.write("deep.json", Gpt2(layers=8, width=256, vocabulary=512, context=1024).config)
        plan = "plan --machine 8xh100 --gpus 1 --model deep.json --dtype bf16 --batch 4"
        plan += " --gpu-memory 60M"
        limit = int(0.97 * self.result(plan)["host_peak_bytes"])
        leaner = self.result(f"{plan} --memory {limit >> 10}K")
        self.assertLessEqual(leaner["host_peak_bytes"], limit)

    def test_both_memories_are_named_at_once(self):
        for gpus in (1, 4):
            flags = f"--gpus {gpus} --gpu-memory 64K --memory 1M"
            self.assertEqual(len(self.follow_refusal(self.COMMANDS, flags)), 2)

    def test_cores_are_refused_as_the_real_ones_are(self):
        commands = ["plan --machine 64-cores", "simulate --machine 64-cores --measure 1"]
        self.follow_refusal(commands, "--cpus 4 --memory 1M")


class OnGpus(VerdictCase):
    def test_plan_and_train_refuse_alike_and_name_a_size_that_works(self):
        for flags in ("--gpus 1", "--gpus 1 --gpu-memory 1M", "--gpus 2 --gpu-memory 64K"):
            sizes = self.follow_refusal(["plan", "train"], f"--cpus 0 {flags} --memory 1M")
            self.assertGreater(sizes["--memory"] * MIB, STATE_BYTES)

    def test_the_hosts_peak_covers_a_real_run_with_its_saves(self):
        # A GPU that is short of memory gets room for evictions that seldom happen.
        for limit, share in (("", 0.15), ("--gpu-memory 1M", 0.25)):
            flags = f"--cpus 0 --gpus 1 {limit}"
            planned = self.result(f"plan {self.job} {flags}")["host_peak_bytes"]
            self.assert_near(self.traced_host_peak(flags), planned, share)


if __name__ == "__main__":
    unittest.main(verbosity=2)
