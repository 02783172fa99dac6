"""Steps in a row whose updates are the cores' work, in simulated traces."""

import json
import unittest
from collections import defaultdict

from test_simulate import Case

LAYERS = 8
# The state takes 1.2 GB, and its update on so few cores about as long as the forward pass.
JOB = "--machine workstation --cpus 8 --gpu-memory 500M --dtype bf16 --batch 2 --seq 1024"


def end_of(event):
    return event["ts"] + event["dur"]


def layer_of(name):
    """The 3 of "transformer.h.3.mlp.c_fc", or None outside the layers."""
    parts = name.split(".")
    return int(parts[2]) if parts[1:2] == ["h"] else None


class Cycle(Case):
    def run_job(self, flags=""):
        config = {"n_embd": 1024, "n_head": 16, "n_layer": LAYERS, "vocab_size": 512}
        self.write("config.json", {"model_type": "gpt2", **config})
        flags += " --model config.json --dropout 0 --set noise=0 --measure 1 --trace t.json --json"
        found = json.loads(self.command(f"simulate {JOB} {flags}"))
        steps = defaultdict(list)
        for task in sorted(self.events("task"), key=lambda task: task["ts"]):
            steps[task["args"]["step"]].append(task)
        first, self.next_step = (steps[step] for step in sorted(steps))
        self.updates = [task for task in first if task["args"].get("carried")]
        self.assertGreater(len(self.updates), 2 * LAYERS)
        return found

    def check_overlap(self, found):
        layers = [layer_of(task["args"]["module"]) for task in self.updates]
        layers = [layer for layer in layers if layer is not None]
        self.assertEqual(layers, sorted(layers))
        last_update = end_of(self.updates[-1])
        begun = {
            layer_of(task["args"]["module"])
            for task in self.next_step
            if task["args"]["device"] == "cuda" and task["ts"] < last_update
        }
        self.assertLessEqual(set(range(LAYERS - 2)), begun)
        self.assertAlmostEqual(found["step_ms"] / found["predicted_ms"], 1, delta=0.1)

    def test_the_forward_pass_follows_the_updates_layer_by_layer(self):
        self.check_overlap(self.run_job())

    def test_it_does_so_under_pinned_too(self):
        self.check_overlap(self.run_job("--sched pinned"))

    def test_gradients_that_are_left_over_go_in_the_order_of_their_updates(self):
        """The link is too slow for the backward pass, which makes the gradients last layer first.
        StarPU has handed CUDA up to five copies, which nothing can overtake."""
        self.run_job("--set gpus.0.pcie_gb_s=6")
        backward_ends = min(task["args"]["ready"] for task in self.updates)
        next_begins = min(t["ts"] for t in self.next_step if t["args"]["phase"] == "backward")
        layers = [
            layer_of(copy["name"])
            for copy in sorted(self.events("transfer"), key=lambda copy: copy["ts"])
            if copy["args"]["to"] == "host" and backward_ends < copy["ts"] < next_begins
        ]
        overtaken = [layer for layer in layers[5:] if layer is not None]
        self.assertEqual(overtaken, sorted(overtaken))
        self.assertIn(0, layers)
        self.assertGreater(overtaken[-1], 0)


if __name__ == "__main__":
    unittest.main()
