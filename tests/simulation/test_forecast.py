"""The step that `tilegrad plan` forecasts, against the one that `tilegrad simulate` takes."""

import json
import unittest

from test_simulate import MLP, MLP_FLOPS, Case, changed

# Llama-8B has 32 of these layers.
LLAMA = {
    "model_type": "llama",
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "vocab_size": 128256,
    "max_position_embeddings": 8192,
}


class OnPaper(Case):
    def plan(self, changes):
        self.write("m.json", changed(changes))
        return json.loads(self.command(f"plan --machine m.json --gpus 1 --cpus 0 --json {MLP}"))

    def test_a_step_is_its_operations_over_the_rate(self):
        found = self.plan({})
        self.assertAlmostEqual(found["step_ms"] / (MLP_FLOPS / 1e6), 1, delta=0.01)
        self.assertAlmostEqual(found["devices"][0]["busy_share"], 1, delta=0.01)

    def test_an_ops_listed_factor_changes_the_forecast_and_not_the_plan(self):
        plain, slower = self.plan({}), self.plan({"gpus.0.ops": {"matmul": 3}})
        self.assertAlmostEqual(slower["step_ms"] / plain["step_ms"], 3, delta=0.01)
        self.assertEqual(slower["task_list"], plain["task_list"])


class LlamasShapes(Case):
    def check(self, flags):
        self.write("llama.json", {**LLAMA, "num_hidden_layers": 2})
        flags += " --model llama.json --dtype bf16 --seq 4096 --json"
        plan = json.loads(self.command(f"plan {flags}"))
        run = json.loads(self.command(f"simulate --measure 2 {flags}"))
        self.assertAlmostEqual(run["step_ms"] / plan["step_ms"], 1, delta=0.1)
        self.assertAlmostEqual(run["predicted_ms"] / plan["step_ms"], 1, delta=1e-6)
        return plan

    def test_with_ample_memory(self):
        """So few layers have too few kernels for the noise to even out, and eight GPUs would
        wait for the unluckiest."""
        plan = self.check("--machine 8xh100 --batch 8 --set noise=0")
        self.assertEqual(plan["offloaded_bytes"], 0)

    def test_with_copies_that_share_links(self):
        self.check("--machine 4xa100-pcie --batch 4")

    def test_with_recomputation_in_short_memory(self):
        plan = self.check("--machine 8xh100 --gpus 4 --batch 16 --gpu-memory 12G")
        self.assertGreater(plan["recomputed_ops"], 0)

    def test_with_state_offloaded(self):
        plan = self.check("--machine 8xh100 --gpus 1 --cpus 0 --batch 2 --gpu-memory 16G")
        self.assertGreater(plan["offloaded_bytes"], 2**30)


if __name__ == "__main__":
    unittest.main()
