"""LoRA in simulated steps: where the frozen weights lie, and what has to travel."""

import json
import unittest

from test_simulate import Case

GIB = 1 << 30
JOB = "simulate --machine 8xh100 --dtype bf16 --lora 16 --measure 1 --json"
LAYERS, WIDTH, INNER, VOCABULARY = 8, 2048, 8192, 4096
FROZEN_BYTES = 2 * WIDTH * (LAYERS * (4 * WIDTH + 3 * INNER) + 2 * VOCABULARY)
LIMIT = FROZEN_BYTES * 3 // 4


class Frozen(Case):
    def test_llama_8b_fits_in_22_gib_with_nothing_on_the_host(self):
        flags = "--gpus 1 --gpu-memory 22G --model llama-8b --batch 1 --seq 2048"
        found = json.loads(self.command(f"{JOB} {flags}"))
        self.assertEqual(found["strategy"]["offloaded"], [])
        self.assertEqual(found["strategy"]["updated_on_host"], 0)
        self.assertNotEqual(found["strategy"]["activation_checkpointing"], "full")
        self.assertLess(found["transferred_bytes"], 1 << 20)
        gpu = found["devices"][0]
        self.assertLessEqual(gpu["peak_bytes"], 22 * GIB)
        self.assertAlmostEqual(gpu["bytes_by_kind"]["weights"] / 8.03e9, 2, delta=0.05)
        # Nor does the first step, which draws the weights in f32, put them on the host.
        self.assertLess(found["host_bytes_by_kind"]["weights"], GIB)

    def copies_of_a_step(self, gpus):
        """The bytes that go to the host, come from it, and pass between GPUs."""
        config = {
            "model_type": "llama",
            "num_hidden_layers": LAYERS,
            "hidden_size": WIDTH,
            "intermediate_size": INNER,
            "num_attention_heads": 16,
            "vocab_size": VOCABULARY,
        }
        self.write("config.json", config)
        flags = f"--gpus {gpus} --gpu-memory {LIMIT >> 20}M --batch {4 * gpus} --seq 128 --cpus 0"
        found = json.loads(self.command(f"{JOB} --model config.json --trace t.json {flags}"))
        self.assertLessEqual(max(gpu["peak_bytes"] for gpu in found["devices"]), LIMIT)
        copies = [copy["args"] for copy in self.events("transfer")]
        scale = found["transferred_bytes"] / sum(copy["bytes"] for copy in copies)
        out, back = (
            scale * sum(copy["bytes"] for copy in copies if copy[end] == "host")
            for end in ("to", "from")
        )
        return out, back, found["transferred_bytes"] - out - back

    def test_a_lone_gpu_streams_what_does_not_fit_and_writes_none_of_it_back(self):
        out, back, _ = self.copies_of_a_step(1)
        self.assertLess(out, FROZEN_BYTES / 8)
        self.assertGreater(back, FROZEN_BYTES / 4)
        self.assertLess(back, 2 * FROZEN_BYTES)

    def test_several_gpus_fetch_from_each_other(self):
        out, back, between = self.copies_of_a_step(4)
        self.assertLess(out + back, between / 10)


if __name__ == "__main__":
    unittest.main()
