"""The figures by which plan and simulate size a job, against those worked out by hand."""

import csv
import unittest

from support import Gpt2, SizingCase

MODEL = Gpt2(layers=4, width=512, vocabulary=1024, context=256)
A100 = {"f32": 19.5e12, "tf32": 156e12, "bf16": 312e12}
PLAN = "plan --machine 4xa100-pcie --model config.json"
SIMULATE = "simulate --measure 1 --machine 4xa100-pcie --model config.json"


class FiguresCase(SizingCase):
    def setUp(self):
        super().setUp()
        self.write("config.json", MODEL.config)


class Speed(FiguresCase):
    def check(self, found, tokens, flops_per_token, peak):
        rate = tokens / (found["step_ms"] / 1e3)
        self.assert_near(found["tokens_per_s"], rate)
        self.assert_near(found["mfu"], rate * flops_per_token / peak)

    def test_both_commands_give_the_rate_the_mfu_and_the_hours(self):
        for command in (PLAN, SIMULATE):
            found = self.result(f"{command} --batch 32 --dtype bf16 --steps 90000")
            self.check(found, 32 * 256, MODEL.flops_per_token, 4 * A100["bf16"])
            self.assert_near(found["hours"], found["step_ms"] / 1e3 * 90000 / 3600)
            text = self.command(f"{command} --batch 32 --dtype bf16 --steps 90000").stdout
            self.assertIn(f"{found['tokens_per_s']:.0f} tokens/s", text)
            self.assertIn(f"MFU of {found['mfu']:.1%} of 1248 TFLOP/s", text)
            self.assertIn(f"{found['hours']:.2f} hours for 90000 steps", text)

    def test_a_sweep_has_them_in_its_table_and_its_csv(self):
        text = self.command(f"{SIMULATE} --gpus 1 --steps 9 --sweep batch=2,4 --csv out.csv").stdout
        with open(self.folder / "out.csv", newline="", encoding="utf-8") as file:
            rows = list(csv.DictReader(file))
        for batch, row in zip((2, 4), rows, strict=True):
            found = {key: float(row[key]) for key in ("step_ms", "tokens_per_s", "mfu", "hours")}
            self.check(found, batch * 256, MODEL.flops_per_token, A100["f32"])
            self.assert_near(found["hours"], found["step_ms"] / 1e3 * 9 / 3600)
            self.assertRegex(text, f"{found['tokens_per_s']:.0f} +{found['mfu']:.1%}")
            self.assertEqual(int(row["devices.cuda_0.bytes_by_kind.weights"]), 4 * MODEL.parameters)

    def test_the_peak_is_that_of_the_type_and_of_the_gpus_given(self):
        for flags, peak in (
            ("--gpus 1", A100["f32"]),
            ("--gpus 2 --tf32", 2 * A100["tf32"]),
            ("--machine mixed --gpu-ids 1,2 --dtype bf16", A100["bf16"] + 154.8e12),
            ("--machine 8xh100 --gpus 1 --dtype bf16", 989.4e12),
        ):
            self.check(self.result(f"{PLAN} {flags}"), 8 * 256, MODEL.flops_per_token, peak)

    def test_recomputation_does_not_count(self):
        found = self.result(f"{PLAN} --gpus 1 --batch 8 --micro-batch 8 --gpu-memory 330M")
        self.assertNotEqual(found["strategy"]["activation_checkpointing"], "none")
        self.check(found, 8 * 256, MODEL.flops_per_token, A100["f32"])

    def test_a_table_that_is_only_looked_up_does_not_count(self):
        sizes = {"hidden_size": 64, "intermediate_size": 96, "vocab_size": 500}
        counts = {"num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2}
        self.write("config.json", {"model_type": "llama", **sizes, **counts})
        layer = 2 * 64 * 64 + 2 * 64 * 32 + 3 * 64 * 96 + 2 * 64
        flops = 6 * (2 * layer + 64 + 500 * 64) + 12 * 2 * 64 * 32
        self.check(self.result(f"{PLAN} --gpus 1 --seq 32"), 8 * 32, flops, A100["f32"])

    def test_what_is_not_known_is_absent(self):
        on_cores = self.result(f"{PLAN} --gpus 0 --cpus 2")
        self.assertEqual({"tokens_per_s"}, {"tokens_per_s", "mfu", "hours"} & {*on_cores})
        classifier = self.result(f"{PLAN} --model mlp --data synthetic --steps 5")
        self.assertEqual({"hours"}, {"tokens_per_s", "mfu", "hours"} & {*classifier})

    def test_a_machines_file_may_give_a_cores_peak(self):
        found = self.result(f"{PLAN} --gpus 0 --cpus 2 --set cpu.peak_f32_gflops=120")
        self.check(found, 8 * 256, MODEL.flops_per_token, 2 * 120e9)


class Memory(FiguresCase):
    def kinds(self, flags):
        """Those of the devices that are used. Each must add up to its peak."""
        plan = self.result(f"{PLAN} {flags}")
        wholes = [(device["bytes_by_kind"], device["peak_bytes"]) for device in plan["devices"]]
        for kinds, peak in [*wholes, (plan["host_bytes_by_kind"], plan["host_peak_bytes"])]:
            self.assertEqual(sum(kinds.values()), peak)
            self.assertGreaterEqual(min(kinds.values()), 0)
        return [kinds for kinds, peak in wholes if peak > 0]

    def test_weights_gradients_and_state_take_4_4_and_8_bytes_a_parameter(self):
        for flags in ("--gpus 1", "--gpus 0 --cpus 1"):
            (kinds,) = self.kinds(flags)
            self.assertEqual(kinds["weights"], 4 * MODEL.parameters)
            self.assert_near(kinds["optimizer_state"], 8 * MODEL.parameters, 1e-4)
            self.assert_near(kinds["gradients"], 4 * MODEL.parameters, 0.05)

    def test_the_optimizer_and_the_type_change_their_own_kinds(self):
        (kinds,) = self.kinds("--gpus 1 --dtype bf16 --optimizer sgd --momentum 0.9")
        self.assert_near(kinds["weights"], 6 * MODEL.parameters, 0.02)
        self.assert_near(kinds["optimizer_state"], 4 * MODEL.parameters, 1e-4)

    def test_only_activations_grow_with_the_batch(self):
        (small,), (large,) = (self.kinds(f"--gpus 1 --batch {batch}") for batch in (8, 32))
        self.assert_near(large["activations"], 4 * small["activations"], 0.15)
        for kind in ("weights", "gradients", "optimizer_state"):
            self.assert_near(large[kind], small[kind], 0.05)

    def test_data_parallel_gpus_copy_the_weights_and_share_the_state(self):
        gpus = self.kinds("--batch 128")
        self.assertEqual(len(gpus), 4)
        self.assert_near(sum(g["optimizer_state"] for g in gpus), 8 * MODEL.parameters, 1e-3)
        # A weight that has several owners is also joined into one piece on each GPU.
        for kinds in gpus:
            self.assertTrue(4 <= kinds["weights"] / MODEL.parameters <= 8, kinds)

    def test_the_kinds_add_up_when_memory_is_short(self):
        for flags in ("--gpus 1 --gpu-memory 80M", "--gpu-memory 60M --batch 4 --dtype bf16"):
            self.assertTrue(self.kinds(flags))

    def test_simulate_gives_the_same_as_plan(self):
        plan, simulation = (self.result(f"{c} --batch 32") for c in (PLAN, SIMULATE))
        for key in ("strategy", "host_peak_bytes", "host_bytes_by_kind", "model_flops"):
            self.assertEqual(plan[key], simulation[key])
        for planned, simulated in zip(plan["devices"], simulation["devices"], strict=True):
            self.assertEqual(planned["bytes_by_kind"], simulated["bytes_by_kind"])


class Strategy(FiguresCase):
    PLAIN = {  # noqa: RUF012 (it is only read)
        "data_parallel": 1,
        "tensor_parallel": 1,
        "task_parallel": False,
        "zero_stage": 0,
        "sharded": [],
        "gradient_accumulation": 1,
        "activation_checkpointing": "none",
        "offloaded": [],
        "updated_on_host": 0,
        "passes_on_cores": 0,
    }

    def strategy(self, flags):
        return self.result(f"{PLAN} {flags}")["strategy"]

    def test_gpus_that_the_plan_leaves_idle_are_no_parallelism(self):
        plan = self.result(f"{PLAN} --batch 1 --seq 8")
        self.assertEqual(sum(device["tasks"] > 0 for device in plan["devices"]), 1)
        self.assertEqual(plan["strategy"], self.PLAIN)

    def test_a_large_batch_is_data_parallel_with_sharded_state(self):
        flags = "--batch 256 --micro-batch 128"
        changes = {"data_parallel": 4, "zero_stage": 1, "sharded": ["optimizer_state"]}
        self.assertEqual(self.strategy(flags), self.PLAIN | changes | {"gradient_accumulation": 2})
        self.assertIn(
            "4-way data-parallel; ZeRO stage 1, with sharded optimizer state; gradient "
            "accumulation over 2 micro-batches Tasks",
            " ".join(self.command(f"{PLAN} {flags}").stdout.split()),
        )

    def test_one_sample_can_only_be_tensor_parallel(self):
        found = self.strategy("--gpus 0 --cpus 4 --batch 1")
        self.assertEqual(found, self.PLAIN | {"tensor_parallel": 4})

    def test_cores_share_one_memory_and_so_shard_nothing(self):
        found = self.strategy("--gpus 0 --cpus 4 --batch 16")
        self.assertEqual(found, self.PLAIN | {"data_parallel": 4})

    def test_gpus_that_cannot_hold_all_weights_shard_them(self):
        memory = f"--gpu-memory {7 * MODEL.parameters >> 10}K"
        found = self.strategy(f"--cpus 0 --batch 4 --seq 16 {memory}")
        self.assertEqual((found["data_parallel"], found["zero_stage"]), (4, 3))


if __name__ == "__main__":
    unittest.main(verbosity=2)
