"""Plants a loss for each remedy of scheduler/report/advice.c, follows the advice, and checks that
samples then go faster."""

import json
import os
import unittest
from unittest import mock

from test_simulate import Case

SMALL = {"n_embd": 512, "n_head": 8, "n_layer": 3, "vocab_size": 8192, "n_positions": 512}
GPUS = {"machine": "4xa100-pcie", "model": "small.json", "dtype": "bf16"}
CORES = {"machine": "64-cores", "model": "mlp", "data": "synthetic"}
SHORT = {**GPUS, "batch": 64, "gpu-memory": 600}
LEAST_GAIN = 1.05


def followed(flags, advice):
    """The flags that a user would give after reading the advice."""
    words = advice.split(",")[0].split()
    name = words[-1].removeprefix("--")
    if words[:2] == ["leaving", "out"]:
        return {key: value for key, value in flags.items() if key != name}
    if words[:2] == ["a", "larger"]:
        return {**flags, name: 2 * flags[name]}
    return {**flags, words[0].removeprefix("--"): words[1]}


class Advice(Case):
    def run_with(self, flags):
        self.write("small.json", {"model_type": "gpt2", **SMALL})
        words = [
            f"--{key}" if value is True else f"--{key}={value}{'M' if key == 'gpu-memory' else ''}"
            for key, value in flags.items()
        ]
        return json.loads(self.command(f"simulate --json --measure 2 {' '.join(words)}"))

    def check(self, flags, kinds, expected):
        """Each of these losses gets the expected advice, and all the run's advice helps."""
        before = self.run_with(flags)
        given = {loss["kind"]: loss["advice"] for loss in before["losses"]}
        for kind in kinds.split():
            self.assertIn(expected, given[kind], kind)
        for advice in set(given.values()) - {""}:
            changed = followed(flags, advice)
            self.assertNotEqual(changed, flags)
            after = self.run_with(changed)
            gain = before["step_ms"] / after["step_ms"] * changed["batch"] / flags["batch"]
            self.assertGreater(gain, LEAST_GAIN, advice)

    def test_a_policy_that_piles_tasks_on_one_gpu(self):
        self.check({**GPUS, "batch": 256, "sched": "dmdas"}, "imbalance transfers", "--sched")

    def test_a_policy_that_overflows_the_gpus(self):
        self.check({**SHORT, "sched": "lws"}, "transfers", "--sched tilegrad")

    def test_a_policy_that_leaves_tasks_behind_a_busy_core(self):
        flags = {**CORES, "model": "cnn", "batch": 128, "cpus": 4, "sched": "random"}
        self.check(flags, "scheduling", "--sched tilegrad")

    def test_too_little_gpu_memory(self):
        flags = {**GPUS, "gpus": 1, "batch": 4, "gpu-memory": 200}
        self.check(flags, "transfers", "a larger --gpu-memory")

    def test_no_fusion(self):
        self.check(
            {**CORES, "batch": 16, "cpus": 4, "no-fusion": True}, "small_tasks", "--no-fusion"
        )

    def test_too_many_parts(self):
        self.check({**CORES, "batch": 128, "cpus": 2, "split": 32}, "small_tasks", "--split")

    def test_small_micro_batches(self):
        flags = {**CORES, "batch": 128, "cpus": 4, "micro-batch": 4}
        self.check(flags, "small_tasks", "a larger --micro-batch")

    def test_too_few_samples_for_the_links(self):
        self.check({**GPUS, "batch": 64}, "transfers", "a larger --batch")

    def test_too_few_samples_for_the_cores(self):
        self.check({**CORES, "batch": 2048, "cpus": 12}, "serial", "a larger --batch")

    def test_too_few_samples_for_the_host(self):
        self.check({**CORES, "batch": 16, "cpus": 2}, "small_tasks", "a larger --batch")
        flags = {**CORES, "machine": "8xh100", "gpus": 1, "batch": 128}
        self.check(flags, "submission", "a larger --batch")

    def test_a_good_run_gets_no_advice(self):
        found = self.run_with({**GPUS, "gpus": 1, "batch": 64})
        self.assertEqual({loss["advice"] for loss in found["losses"]}, {""})

    def without_cost_of_allocating(self, flags):
        runs = [self.run_with(flags)]
        with mock.patch.dict(os.environ, STARPU_SIMGRID_CUDA_MALLOC_COST="0"):
            runs.append(self.run_with(flags))
        shares = [{loss["kind"]: loss["share"] for loss in run["losses"]} for run in runs]
        self.assertNotIn("allocation", shares[1])
        return shares[0], 1 - runs[1]["step_ms"] / runs[0]["step_ms"]

    def test_the_loss_to_allocation_falls_when_allocating_is_free(self):
        """The time is compared on one GPU. On several, any change also moves tasks among them."""
        shares, _ = self.without_cost_of_allocating({**SHORT, "sched": "lws"})
        self.assertGreater(shares["allocation"], 0.02)
        self.assertLess(shares.get("overhead", 0) + shares.get("small_tasks", 0), 0.1)
        flags = {**GPUS, "gpus": 1, "cpus": 0, "batch": 8, "gpu-memory": 200, "sched": "prio"}
        shares, gain = self.without_cost_of_allocating(flags)
        self.assertGreater(shares["allocation"], 0.01)
        self.assertGreater(gain, shares["allocation"] / 2)


if __name__ == "__main__":
    unittest.main()
