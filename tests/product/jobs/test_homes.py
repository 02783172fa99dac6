"""Training on emulated GPUs that are too small for the state, which real CPU workers then update."""

import json
import os
import struct
import unittest
from pathlib import Path

import support
from support import TILEGRAD, JobCase, read_safetensors

SIZES = {"n_layer": 4, "n_embd": 64}
# The planner gives the update to the cores only if they are many.
RUN = "--model config.json --data text.txt --batch 2 --seq 8 --lr 0.003 --cpus 24"
# The weights and their moments take 2.5 MiB.
ONE_GPU = "--gpus 1 --gpu-memory 1.5M --dtype bf16"
TWO_GPUS = "--gpus 2 --split 2 --gpu-memory 1.5M --dtype bf16"
IN_F32 = "--gpus 1 --gpu-memory 2.5M"


class HomesCase(JobCase):
    launcher = ()

    def setUp(self):
        super().setUp()
        (self.folder / "config.json").write_text(json.dumps(support.CONFIG | SIZES))

    def train(self, flags, status=0, run=RUN):
        return super().train(flags, status, run=run, launcher=self.launcher)

    def strategy(self, flags, run=RUN):
        """The plan's strategy, in which the cores must update a good part of the weights."""
        words = [*self.launcher, TILEGRAD, "plan", *support.with_flags(run, flags), "--json"]
        log = self.launch(words).expect(0)
        strategy = json.loads(log[log.index("{") :])["strategy"]
        self.assertGreater(strategy["updated_on_host"], 0.25)
        return strategy

    def state(self, run, step):
        return read_safetensors(
            self.folder / run / f"checkpoints/step-{step:08}/part-00000.safetensors"
        )

    def check_run(self, flags, plain, delta):
        """Compares with the cores alone, and with a run that stops and goes on."""
        self.train(f"{flags} --steps 4 --out whole")
        self.train(f"--gpus 0 --cpus 2 {plain} --steps 4 --out plain")
        self.assert_close_losses("whole", "plain", delta)
        self.train(f"{flags} --steps 2 --out parts")
        self.assertNotIn("within rounding", self.train(f"{flags} --steps 4 --out parts"))
        self.assert_same_model("parts", "whole")


class OneRank(HomesCase):
    def test_in_f32(self):
        self.strategy(IN_F32)
        self.check_run(IN_F32, "", 1e-4)

    def test_on_two_gpus(self):
        strategy = self.strategy(TWO_GPUS)
        self.assertEqual(strategy["data_parallel"] * strategy["tensor_parallel"], 2)
        self.check_run(TWO_GPUS, "--dtype bf16", 4e-3)

    def test_in_bf16_under_every_policy(self):
        self.strategy(ONE_GPU)
        self.check_run(ONE_GPU, "--dtype bf16", 4e-3)
        for policy in ("eager", "dmdas", "pinned"):
            self.train(f"{ONE_GPU} --sched {policy} --steps 4 --out {policy}")
            self.assert_same_model(policy, "whole")

    def test_a_checkpoint_is_the_state_of_one_step(self):
        """The next step is under way, and the cores are still updating, when it is taken."""
        self.train(f"{ONE_GPU} --steps 4 --checkpoint-every 2 --keep 9 --out long")
        self.train(f"{ONE_GPU} --steps 2 --out short")
        self.assertTrue(self.state("long", 2) == self.state("short", 2))

    def write_array(self, name, kind, shape, values):
        header = repr({"descr": f"<{kind}4", "fortran_order": False, "shape": shape}).ljust(117)
        start = b"\x93NUMPY\x01\x00\x76\x00" + f"{header}\n".encode()
        (self.folder / name).write_bytes(start + struct.pack(f"<{len(values)}{kind}", *values))

    def test_a_failed_step_changes_nothing(self):
        """The fourth batch overflows. The fifth is submitted before that loss is read."""
        (self.folder / "rows").mkdir()
        rows = [3e38 if row == 3 else row / 8 for row in range(6) for _ in range(512)]
        self.write_array("rows/x.npy", "f", (6, 512), rows)
        self.write_array("rows/y.npy", "i", (6,), [0, 1] * 3)
        run = "--data rows --batch 1 --no-shuffle --cpus 24 --gpus 1 --gpu-memory 0.8M"
        self.strategy("", run)
        self.assertIn("step 4 is not finite", self.train("--steps 6 --out run", 1, run))
        self.train("--steps 3 --out whole", run=run)
        saved = self.folder / "run/checkpoints/step-00000003.diverged/part-00000.safetensors"
        self.assertTrue(read_safetensors(saved) == self.state("whole", 3))

    def updates_overlap_the_gpu(self, run, name):
        self.train(f"--steps 5 --trace {name}.json --trace-steps 2:5 --out {name}", run=run)
        events = json.loads((self.folder / f"{name}.json").read_text())["traceEvents"]
        spans = {"cpu": [], "cuda": []}
        for event in events:
            if event.get("cat") == "task":
                spans[event["args"]["device"]].append(
                    (event["ts"], event["ts"] + event["dur"], event["name"])
                )
        updates = [span for span in spans["cpu"] if "adam" in span[2]]
        return any(
            own[0] < other[1] and other[0] < own[1] for own in updates for other in spans["cuda"]
        )

    def test_the_cores_and_the_gpu_work_at_once(self):
        """The model is wide enough for its update to take many tasks. A host with few cores may
        still run the threads one after another, so one run of several must show the overlap."""
        wide = support.CONFIG | SIZES | {"n_embd": 256}
        (self.folder / "config.json").write_text(json.dumps(wide))
        run = "--model config.json --data text.txt --batch 1 --seq 2 --dtype bf16"
        run += " --cpus 24 --gpus 1 --gpu-memory 16M"
        self.strategy("", run)
        self.assertTrue(any(self.updates_overlap_the_gpu(run, f"run-{n}") for n in range(6)))


@unittest.skipUnless(os.environ.get("TILEGRAD_TEST_MPIRUN"), "needs Open MPI")
class Ranks(HomesCase):
    launcher = (str(Path(__file__).parents[2] / "support/mpi/launch.sh"), "-n", "2")

    def test_each_host_updates_its_share(self):
        flags = "--gpu-memory 1.2M --dtype bf16 --batch 4"
        self.assertEqual(self.strategy(flags)["data_parallel"], 2)
        self.check_run(flags, "--dtype bf16 --batch 4", 4e-3)


if __name__ == "__main__":
    support.main()
