"""Real cores take a share of the batch beside a slow emulated GPU."""

import json

import support
from support import TILEGRAD, JobCase

SIZES = {"n_layer": 1, "n_embd": 128, "n_inner": 1024, "n_positions": 32}
RUN = "--model config.json --data synthetic --batch 48 --lr 0.001 --gpus 1 --cpus 4"


class SharedBatch(JobCase):
    def setUp(self):
        super().setUp()
        (self.folder / "config.json").write_text(json.dumps(support.CONFIG | SIZES))

    def train(self, flags, status=0, **options):
        return super().train(flags, status, run=RUN, **options)

    def test_the_same_bits_under_every_policy_and_across_a_resume(self):
        plan = self.launch([TILEGRAD, "plan", *RUN.split(), "--json"]).expect(0)
        self.assertGreater(json.loads(plan)["strategy"]["passes_on_cores"], 0.1)
        self.train("--steps 3 --out whole")
        self.train("--steps 3 --out plain --gpus 0")
        self.assert_close_losses("whole", "plain")
        for steps, policy in enumerate(("pinned", "dmdas", "lws"), start=1):
            self.train(f"--steps {steps} --out parts --sched {policy}")
        self.assert_same_model("parts", "whole")

    def test_the_trace_shows_both_kinds_at_work_and_serves_as_a_placement(self):
        self.train("--steps 3 --out traced --trace t.json --trace-steps 1:3")
        events = json.loads((self.folder / "t.json").read_text())["traceEvents"]
        parts = [event for event in events if event.get("cat") == "part"]
        tasks = {event["args"]["id"]: event for event in events if event.get("cat") == "task"}

        def overlap(a, b):
            return min(a["ts"] + a["dur"], b["ts"] + b["dur"]) - max(a["ts"], b["ts"])

        for part in parts:
            task = tasks[part["args"]["task"]]
            self.assertNotEqual(part["tid"], task["tid"])
            self.assertAlmostEqual(overlap(part, task), part["dur"], delta=0.01)
        on_gpu = [task for task in tasks.values() if task["args"]["device"] == "cuda"]
        self.assertTrue(any(overlap(part, task) > 0 for part in parts for task in on_gpu))

        # On this made-up host, the large blocks are also divided among two NUMA nodes.
        sockets = "package:2 [numa(memory=8GB)] core:3 pu:1"
        self.train("--steps 3 --out placed --placement t.json", HWLOC_SYNTHETIC=sockets)
        self.assert_same_model("placed", "traced")


if __name__ == "__main__":
    support.main()
