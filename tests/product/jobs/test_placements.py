"""Saving, editing and following placements, the policy `pinned`, and planned moves.

What a run did is read from its trace, and compared with the file that it was given.
"""

import gzip
import json
import random
from pathlib import Path

from support import CONFIG, RUN, TILEGRAD, JobCase, main

FAILED, MISUSED = 1, 2
LAUNCH = str(Path(__file__).parents[2] / "support/mpi/launch.sh")
STEP = "--model config.json --batch 8"


def by_worker(tasks):
    lines = {}
    for task in tasks:
        lines.setdefault(task["worker"], []).append(task["task"])
    return lines


def scattered(placement, workers, seed):
    """Any workers will do, since the planned order still has each task after those that it needs."""
    dice = random.Random(seed)
    tasks = [{**task, "worker": dice.choice(workers)} for task in placement["tasks"]]
    return {**placement, "tasks": tasks}


class PlacementCase(JobCase):
    launcher = ()

    def command(self, words, status=0):
        return self.launch([*self.launcher, TILEGRAD, *words.split()]).expect(status)

    def read(self, name):
        return json.loads((self.folder / name).read_text())

    def write(self, placement, name="edited.json"):
        (self.folder / name).write_text(json.dumps(placement))

    def save(self, flags):
        self.command(f"plan {flags} --save saved.json")
        return self.read("saved.json")

    def ran(self, name, step):
        """The tasks of the step's largest plan, as a placement lists them."""
        trace = self.read(name)
        events = trace["traceEvents"]
        tracks = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
        events = [e for e in events if e.get("cat") == "task" and e["args"]["step"] == step]
        plans = [e["args"]["plan"] for e in events]
        events = [e for e in events if e["args"]["plan"] == max(set(plans), key=plans.count)]
        events.sort(key=lambda e: (e["ts"], e["args"]["id"]))
        return [{"task": e["args"]["index"], "worker": tracks[e["tid"]]} for e in events]

    def assert_followed(self, trace, tasks, steps=(3, 4)):
        for step in steps:
            self.assertEqual(by_worker(self.ran(trace, step)), by_worker(tasks))

    def assert_refused(self, words, *causes, status=MISUSED):
        log = self.command(words, status)
        for cause in causes:
            self.assertIn(cause, log)

    def check_any_workers_give_the_same_bits(self, flags, workers):
        saved = self.save(f"{STEP} {flags}")
        train = f"train {RUN} {flags} --steps 4 --trace new.json"
        self.command(f"{train} --out pinned --sched pinned")
        self.assert_followed("new.json", saved["tasks"])
        edited = scattered(saved, workers, seed=1)
        self.assertNotEqual(edited, saved)
        self.write(edited)
        self.command(f"{train} --out edited --placement edited.json")
        self.assert_followed("new.json", edited["tasks"])
        self.assert_same_model("edited", "pinned")


class OnCores(PlacementCase):
    FLAGS = "--cpus 2 --gpus 0 --split 2"
    PLAN = f"plan {STEP} {FLAGS} --placement edited.json"

    def test_any_workers_give_the_same_bits(self):
        self.check_any_workers_give_the_same_bits(self.FLAGS, ["cpu 0", "cpu 1"])

    def test_a_trace_is_replayed_through_short_batches_and_evaluations(self):
        """Step 6 ends an epoch, and is padded to the steady shape. Step 1 has a plan of its own."""
        flags = f"{self.FLAGS} --steps 8 --eval-every 4"
        self.train(f"{flags} --out eager --sched eager --trace eager.json")
        self.train(f"{flags} --out again --placement eager.json --trace again.json")
        self.assert_followed("again.json", self.ran("eager.json", 8), steps=(2, 3, 5, 6, 7, 8))
        self.assert_followed("again.json", self.ran("eager.json", 1), steps=(1,))
        self.assert_same_model("again", "eager")
        converted = self.save(f"{STEP} {self.FLAGS} --placement again.json")
        self.assert_followed("eager.json", converted["tasks"], steps=(8,))

    def test_a_resume_may_have_another_placement(self):
        edited = scattered(self.save(f"{STEP} {self.FLAGS}"), ["cpu 0", "cpu 1"], seed=2)
        self.write(edited)
        self.train(f"{self.FLAGS} --steps 9 --out unbroken")
        self.train(f"{self.FLAGS} --steps 4 --out run --placement saved.json")
        self.train(f"{self.FLAGS} --steps 9 --out run --placement edited.json --trace new.json")
        self.assert_followed("new.json", edited["tasks"], steps=(7, 8))
        self.assert_same_model("run", "unbroken")

    def test_a_run_with_another_plan_does_not_start(self):
        self.save(f"{STEP} {self.FLAGS}")
        (self.folder / "deep.json").write_text(json.dumps({**CONFIG, "n_layer": 3}))
        for change in ("--batch 6", "--model deep.json", "--no-fusion"):
            log = self.train(
                f"{self.FLAGS} {change} --steps 2 --out run --placement saved.json", MISUSED
            )
            self.assertRegex(log, r"saved.json: it is for another plan.* Its task \d+ is ")
            self.assertFalse((self.folder / "run/metrics.jsonl").exists())

    def test_tasks_that_do_not_fit_are_named(self):
        saved = self.save(f"{STEP} {self.FLAGS}")
        first, *rest = tasks = saved["tasks"]
        named = f"task 0 ({first['name']})"
        cases = [
            (rest, f"{named} is missing", MISUSED),
            ([*tasks, first], f"{named} is listed twice", MISUSED),
            ([*tasks, {**first, "task": 9999}], "there is no task 9999", MISUSED),
            ([{**first, "name": "x"}, *rest], f'task 0 is "{first["name"]}" in the plan', MISUSED),
            ([{**first, "worker": "cpu 2"}, *rest], "the workers are cpu 0 to cpu 1", MISUSED),
            ([{**first, "worker": 1}, *rest], 'task 0, in line 1, needs "worker"', FAILED),
            ([{**first, "task": 0.5}, *rest], 'line 1 needs "task"', FAILED),
            ([{**first, "order": 3}, *rest], "the order is that of the list", FAILED),
            ([], '"tasks" must list the tasks', FAILED),
        ]
        for edited, cause, status in cases:
            self.write({**saved, "tasks": edited})
            self.assert_refused(self.PLAN, "edited.json", cause, status=status)

    def test_files_as_people_save_them(self):
        saved = self.save(f"{STEP} {self.FLAGS}")
        lines = (self.folder / "saved.json").read_text()
        self.assertEqual(lines.count('\n{"task": '), len(saved["tasks"]))
        edited = scattered(saved, ["cpu 0", "cpu 1"], seed=3)
        bare = [{"worker": t["worker"], "task": float(t["task"])} for t in edited["tasks"]]
        pretty = json.dumps(edited, indent="\t", sort_keys=True)
        for content in (
            pretty.replace("\n", "\r\n").encode("utf-8-sig"),
            gzip.compress(pretty.encode()),
            json.dumps({"tasks": bare, **{k: saved[k] for k in ("plan", "version", "format")}}),
        ):
            content = content if isinstance(content, bytes) else content.encode()
            (self.folder / "edited.json").write_bytes(content)
            followed = self.save(f"{STEP} {self.FLAGS} --placement edited.json")
            self.assertEqual(by_worker(followed["tasks"]), by_worker(edited["tasks"]))
        for content, cause in (
            (lines.replace("}\n]", "},\n]").encode(), "no comma may follow the last task"),
            (lines.replace('},\n{"task": 1,', '}\n{"task": 1,').encode(), "line 5 is not JSON"),
            (f"// mine\n{lines}".encode(), "line 1 is not JSON: '{' was expected"),
            (lines.replace('"task": 1,', '"task": "1",').encode(), "number without quotes"),
            (lines[: len(lines) // 2].encode(), "truncated"),
            (lines.encode("utf-16"), "save it as UTF-8"),
            (lines.replace('"version": 1', '"version": 2').encode(), "use a newer one"),
            (json.dumps(CONFIG).encode(), "neither a placement"),
        ):
            (self.folder / "edited.json").write_bytes(content)
            self.assert_refused(self.PLAN, cause, status=FAILED)

    def test_flags_that_contradict_a_placement(self):
        self.write(self.save(f"{STEP} {self.FLAGS}"))
        self.assert_refused(f"{self.PLAN} --sched dmdas", "nothing to decide")
        self.assert_refused(f"{self.PLAN} --save edited.json", "would replace the input")
        self.assert_refused(f"{self.PLAN} --save text.txt", "is not a placement", status=FAILED)


class OnGpus(PlacementCase):
    def test_any_gpus_give_the_same_bits(self):
        self.check_any_workers_give_the_same_bits(
            "--gpus 2 --cpus 0 --split 2", ["cuda 0", "cuda 1"]
        )

    def test_releases_are_planned_again(self):
        flags = "--gpus 2 --cpus 0 --split 2 --gpu-memory 700K"
        self.check_any_workers_give_the_same_bits(flags, ["cuda 0", "cuda 1"])
        plan = json.loads(self.command(f"plan {STEP} {flags} --placement edited.json --json"))
        self.assertGreater(plan["offloaded_bytes"], 0)

    def test_an_unlike_device_needs_free_placement(self):
        flags = "--gpus 1 --cpus 1 --no-fusion"
        edited = scattered(self.save(f"{STEP} {flags}"), ["cuda 0", "cpu 0"], seed=1)
        self.write(edited)
        train = f"train {RUN} {flags} --steps 4 --trace new.json"
        moved = next(task for task in edited["tasks"] if task["worker"] == "cpu 0")
        self.assert_refused(
            f"{train} --out no --placement edited.json",
            f"task {moved['task']} ({moved['name']}) is on cpu 0, which is unlike",
        )
        self.command(f"{train} --out plain")
        self.command(f"{train} --out mixed --placement edited.json --free-placement")
        self.assert_followed("new.json", edited["tasks"])
        self.assert_close_losses("mixed", "plain")


class Ranks(PlacementCase):
    launcher = (LAUNCH, "-n", "2")

    def test_tasks_may_go_to_another_rank(self):
        workers = ["rank 0 cpu 0", "rank 1 cpu 0"]
        self.check_any_workers_give_the_same_bits("--cpus 1 --gpus 0", workers)
        (self.folder / "new.json").rename(self.folder / "old.json")
        flags = "--cpus 1 --gpus 0 --steps 4 --trace new.json --placement old.json"
        self.command(f"train {RUN} {flags} --out replayed")
        self.assert_followed("new.json", self.read("edited.json")["tasks"])


class Simulated(PlacementCase):
    GPUS = "--machine 4xa100-pcie --gpus 2 --cpus 1 --model mlp --batch 16384"
    OFFLOADING = f"{GPUS} --micro-batch 16384 --gpu-memory 36M"

    def simulate(self, flags):
        return json.loads(self.command(f"simulate {flags} --measure 1 --json"))

    def assert_within_planned_peaks(self, result):
        """A GPU cannot drop a copy while the other is fetching it, which befalls one bias here."""
        for device in result["devices"][:2]:
            self.assertLessEqual(device["peak_bytes"], device["planned_bytes"] + 256)

    def test_a_replayed_trace_takes_as_long(self):
        cores = "--machine 64-cores --cpus 8 --model cnn --batch 256"
        # The uploads of a larger batch take more steps to settle than are measured here.
        gpus = f"{self.GPUS} --split 4".replace("16384", "2048")
        for flags, policy in ((cores, "lws"), (gpus, "tilegrad")):
            flags += " --set noise=0"
            first = self.simulate(f"{flags} --sched {policy} --trace first.json")
            again = self.simulate(f"{flags} --placement first.json --trace again.json")
            self.assert_followed("again.json", self.ran("first.json", 4))
            self.assertAlmostEqual(again["step_ms"] / first["step_ms"], 1, delta=0.05)

    def test_an_impossible_order_is_refused(self):
        """Each GPU has a forward task, 0 or 1, and a backward one that needs it, 3 or 4."""
        saved = self.save(self.GPUS)
        plan = f"plan {self.GPUS} --placement edited.json"
        lines = saved["tasks"]
        self.write({**saved, "tasks": [lines[t] for t in (0, 2, 3, 4, 1, 5, 6)]})
        self.assert_refused(
            plan,
            "contradicts the dependencies: task 4 (cross_entropy_gradient",
            "comes before task 1 on cuda 1, but must wait for task 1\n",
        )
        # Each GPU begins with a task that needs the other's second. Neither alone is at fault.
        lines[3]["worker"], lines[4]["worker"] = "cuda 1", "cuda 0"
        self.write({**saved, "tasks": [lines[t] for t in (2, 3, 4, 0, 1, 5, 6)]})
        self.assert_refused(
            plan,
            "would deadlock",
            "comes before task 0 on cuda 0, but must wait for task 1",
            "comes before task 1 on cuda 1, but must wait for task 0",
        )

    def test_an_unedited_placement_is_the_policy_pinned(self):
        self.save(self.OFFLOADING)
        pinned = self.simulate(f"{self.OFFLOADING} --sched pinned")
        placed = self.simulate(f"{self.OFFLOADING} --placement saved.json")
        self.assertEqual(placed["step_ms"], pinned["step_ms"])

    def test_plan_predicts_a_placement(self):
        """With all the tasks on one of two cores, a step takes twice as long."""
        flags = "--machine 64-cores --cpus 2 --model cnn --batch 256"
        self.write(scattered(self.save(flags), ["cpu 1"], seed=0))
        for command in ("plan", "simulate --measure 1"):
            shared = json.loads(self.command(f"{command} {flags} --json"))
            alone = json.loads(self.command(f"{command} {flags} --json --placement edited.json"))
            self.assertAlmostEqual(alone["step_ms"] / shared["step_ms"], 2, delta=0.2)

    def test_moved_tasks_keep_within_the_memory_or_are_refused(self):
        self.write(scattered(self.save(self.OFFLOADING), ["cuda 0"], seed=0))
        result = self.simulate(f"{self.OFFLOADING} --placement edited.json")
        for key in ("planned_bytes", "peak_bytes"):
            self.assertLessEqual(result["devices"][0][key], 36 << 20)
        self.assertEqual(result["devices"][1]["busy_share"], 0)

        flags = "--machine 4xa100-pcie --gpus 2 --cpus 1 --model mlp --batch 16384 --memory 60M"
        self.write(scattered(self.save(flags), ["cpu 0"], seed=0))
        self.assert_refused(
            f"plan {flags} --placement edited.json --free-placement",
            "on the host, where the limit is 60.0 MiB",
            "first with task 0 (",
            status=FAILED,
        )

    def test_any_policy_can_have_the_plans_moves(self):
        pinned = self.simulate(f"{self.OFFLOADING} --sched pinned")
        self.assert_within_planned_peaks(pinned)
        for policy in ("dmdas", "lws", "eager", "modular-heft"):
            result = self.simulate(f"{self.OFFLOADING} --sched {policy} --planned-moves")
            self.assert_within_planned_peaks(result)
            self.assertAlmostEqual(result["step_ms"] / pinned["step_ms"], 1, delta=0.02)
        with self.assertRaises(AssertionError):
            self.assert_within_planned_peaks(self.simulate(f"{self.OFFLOADING} --sched eager"))


if __name__ == "__main__":
    main()
