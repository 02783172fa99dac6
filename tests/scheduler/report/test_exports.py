"""Compares what Python's csv and pj_dump read from the exports with the trace's own JSON, and checks
the names of tiles against the tasks' times. The command is in TILEGRAD."""

import collections
import csv
import functools
import json
import math
import os
import re
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

TILEGRAD = os.environ["TILEGRAD"]
TESTS = Path(__file__).parents[2]
SKIPPED = 77
GPT = {"model_type": "gpt2", "vocab_size": 256, "n_head": 2, "n_layer": 2}
TRAIN = "train --model gpt.json --data synthetic --seq 16 --batch 8 --out run --trace trace.json"
SIMULATE = "simulate --machine 4xa100-pcie --model gpt.json --trace trace.json"


def in_csv(text):
    return "'" + text if text.startswith(tuple("=+-@\t\r")) else text


def in_paje(text):
    return re.sub("[\x01-\x1f]", " ", text).replace('"', "'").replace(",", ";") or "-"


@functools.cache
def dump(path):
    run = subprocess.run(["pj_dump", "--user-defined", path], capture_output=True, check=True)
    assert not run.stderr, run.stderr
    return [line.split(", ") for line in run.stdout.decode().split("\n")]


def end_of(event):
    return event["ts"] + event["dur"]


def elements_in(box):
    return math.prod(int(to) - int(at) for at, to in re.findall(r"(\d+):(\d+)", box))


class Exports:
    """The tests of any trace. `make_trace` leaves it in trace.json."""

    launcher = ()

    @classmethod
    def setUpClass(cls):
        folder = tempfile.TemporaryDirectory()
        cls.addClassCleanup(folder.cleanup)
        cls.folder = Path(folder.name)
        cls.make_trace()
        trace = json.loads((cls.folder / "trace.json").read_text())
        cls.header = trace["otherData"]
        cls.events = collections.defaultdict(list)
        for event in trace["traceEvents"]:
            cls.events[event.get("cat", event.get("name"))].append(event)
        cls.tasks = {task["args"]["id"]: task for task in cls.events["task"]}
        cls.tiles = {tile["args"]["id"]: tile["args"] for tile in cls.events["tile"]}
        cls.tilegrad("report trace.json --csv out/tables --paje trace.paje")

    @classmethod
    def tilegrad(cls, arguments, launcher=(), status=0):
        command = [*launcher, TILEGRAD, *arguments.split()]
        run = subprocess.run(command, cwd=cls.folder, capture_output=True, text=True, check=False)
        assert run.returncode == status, run.stderr
        return run

    @classmethod
    def make_trace(cls):
        (cls.folder / "gpt.json").write_text(json.dumps({**GPT, "n_embd": cls.width}))
        cls.tilegrad(cls.command, cls.launcher)

    def worker_of(self, task):
        return self.header["workers"][task["tid"] - 1000]

    def device_of(self, task):
        return self.header["devices"][self.worker_of(task)["device"]]

    def table(self, name):
        with open(self.folder / "out/tables" / name, newline="", encoding="utf-8") as file:
            rows = list(csv.DictReader(file, strict=True))
        self.assertFalse([row for row in rows if None in row or None in row.values()])
        return rows

    def assert_row(self, row, **expected):
        for column, value in expected.items():
            if isinstance(value, str):
                self.assertEqual(row[column], in_csv(value), column)
            else:
                self.assertAlmostEqual(float(row[column]), value, delta=0.002, msg=column)

    def test_table_of_tasks(self):
        for row, number in zip(self.table("tasks.csv"), sorted(self.tasks), strict=True):
            task = self.tasks[number]
            args = task["args"]
            self.assert_row(row, task=number, name=task["name"], step=args.get("step", 0))
            self.assert_row(row, module=args.get("module", ""), box=args.get("tile", ""))
            self.assert_row(row, worker=self.worker_of(task)["name"], flops=args.get("flops", 0))
            self.assert_row(row, device=self.device_of(task)["name"], submit_us=args["submit"])
            self.assert_row(row, start_us=task["ts"], end_us=end_of(task), duration_us=task["dur"])

    def test_table_of_kernels(self):
        rows = iter(self.table("kernels.csv"))
        for number, task in sorted(self.tasks.items()):
            kernels, times = [{"op": task["name"]}], [task["dur"]]
            if "kernel_list" in task["args"]:
                listed = self.events["kernel_list"][task["args"]["kernel_list"]]
                kernels, times = listed["args"]["kernels"], task["args"]["kernel_us"]
            for kernel, time in zip(kernels, times, strict=True):
                row = next(rows)
                self.assert_row(row, task=number, op=kernel["op"], duration_us=time)
            self.assert_row(row, end_us=end_of(task))
        self.assertIsNone(next(rows, None))

    def test_tables_of_transfers_and_memory(self):
        for row, event in zip(self.table("transfers.csv"), self.events["transfer"], strict=True):
            args = event["args"]
            self.assert_row(row, from_memory=args["from"], to_memory=args["to"])
            self.assert_row(row, start_us=event["ts"], end_us=end_of(event), bytes=args["bytes"])
            tile = self.tiles.get(args.get("tile"), {})
            self.assert_row(row, value=tile.get("value", ""), box=tile.get("box", ""))
            self.assert_row(row, tile=args.get("tile", ""), writer=args.get("writer", ""))
        for row, event in zip(self.table("memory.csv"), self.events["memory"], strict=True):
            self.assert_row(row, memory=event["name"], allocated_bytes=event["args"]["bytes"])

    def test_table_of_dependencies(self):
        rows = iter(self.table("dependencies.csv"))
        for number, task in sorted(self.tasks.items()):
            args = task["args"]
            for place, earlier in enumerate(args.get("after", [])):
                edge = {"from_task": earlier, "to_task": number}
                if "after_tiles" not in args:
                    self.assert_row(next(rows), **edge, kind="data", tile="", bytes="")
                    continue
                if not args["after_tiles"][place]:
                    self.assert_row(next(rows), **edge, kind="overwrite", bytes=0)
                for tile in args["after_tiles"][place]:
                    names = {key: self.tiles[tile][key] for key in ("value", "box", "bytes")}
                    self.assert_row(next(rows), **edge, kind="data", tile=tile, **names)
            for earlier in args.get("after_reuse", []):
                self.assert_row(next(rows), from_task=earlier, to_task=number, kind="reuse")
        self.assertIsNone(next(rows, None))

    def test_table_of_the_setup(self):
        setup = {row["setting"]: row["in_force"] for row in self.table("setup.csv")}
        self.assertEqual(setup["hardware"], self.header["hardware"])
        self.assertEqual(setup.get("seed"), "0" if "setup" in self.header else None)

    def dumped(self, kind, type_name):
        """pj_dump's lines for one type, without those two columns."""
        if not shutil.which("pj_dump"):
            self.skipTest("pj_dump, of the package pajeng, is missing")
        lines = dump(self.folder / "trace.paje")
        return [[line[1], *line[3:]] for line in lines if line[0:3:2] == [kind, type_name]]

    def assert_same_spans(self, dumped, expected):
        """Each is a list of (names, start, end), in milliseconds and in microseconds."""
        dumped = sorted((names, float(start), float(end)) for names, start, end in dumped)
        for found, wanted in zip(dumped, sorted(expected), strict=True):
            self.assertEqual(found[0], wanted[0])
            self.assertAlmostEqual(1e3 * found[1], wanted[1], delta=0.002)
            self.assertAlmostEqual(1e3 * found[2], wanted[2], delta=0.002)

    def test_paje_containers(self):
        parents = {
            line[-1]: line[0]
            for type_name in ("Device", "Worker", "Memory")
            for line in self.dumped("Container", type_name)
        }
        for worker in self.header["workers"]:
            device = self.header["devices"][worker["device"]]
            name = in_paje(device["name"])
            rank = re.match(r"rank \d+|", name)[0] or "rank 0"
            self.assertEqual(parents[in_paje(worker["name"])], name + " device")
            self.assertEqual(parents[name + " device"], rank)
            self.assertEqual(parents[in_paje(device["memory"]) + " memory"], rank)

    def test_paje_states(self):
        states = self.dumped("State", "Task")
        self.assertEqual({float(line[4]) for line in states}, {0})
        expected = []
        for number, task in self.tasks.items():
            module = task["args"].get("module", "")
            names = (self.worker_of(task)["name"], task["name"], str(number), module)
            expected.append((tuple(map(in_paje, names)), task["ts"], end_of(task)))
        self.assert_same_spans([((s[0], s[5], s[6], s[8]), s[1], s[2]) for s in states], expected)

        tracks = {event["tid"]: event["args"]["name"] for event in self.events["thread_name"]}
        self.assert_same_spans(
            [((line[0], line[5]), line[1], line[2]) for line in self.dumped("State", "Activity")],
            [((tracks[e["tid"]], e["name"]), e["ts"], end_of(e)) for e in self.events["host"]],
        )

    def test_paje_links(self):
        expected = []
        for key, event in enumerate(self.events["transfer"]):
            args = event["args"]
            ends = [args["from"] + " memory", args["to"] + " memory"]
            value = self.tiles.get(args.get("tile"), {}).get("value", "")
            names = [value, *ends, str(key), str(args["bytes"])]
            expected.append((list(map(in_paje, names)), event["ts"], end_of(event)))
        links = self.dumped("Link", "Transfer")
        self.assert_same_spans([(line[4:9], line[1], line[2]) for line in links], expected)

    def test_paje_variables(self):
        """pj_dump keeps the last of the values that are set at one time, and as a float."""
        last = {(in_paje(e["name"]), e["ts"]): e["args"]["bytes"] for e in self.events["memory"]}
        lines = sorted(self.dumped("Variable", "Allocated"), key=lambda v: (v[0], float(v[1])))
        for line, ((name, time), size) in zip(lines, sorted(last.items()), strict=True):
            self.assertEqual(line[0], name + " memory")
            self.assertAlmostEqual(1e3 * float(line[1]), time, delta=0.002)
            self.assertAlmostEqual(float(line[4]), size, delta=1e-6 * size)


class NamedTiles(Exports):
    """The tests of a trace of today's release."""

    width = 32

    def test_a_box_has_the_bytes_of_its_tile(self):
        single = [tile for tile in self.tiles.values() if not tile["value"].endswith(" more")]
        self.assertTrue(single)
        for tile in single:
            self.assertIn(tile["bytes"] / elements_in(tile["box"]), (1, 2, 4, 8), tile)

    def test_weights_are_named_with_their_modules(self):
        shapes = collections.defaultdict(set)
        for tile in self.tiles.values():
            shapes[tile["value"]].add(tile["box"].split(" of ")[1])
        width = self.width
        for role in ("parameter", "optimizer state"):
            found = shapes[f"transformer.h.1.mlp.c_fc: {role}"]
            self.assertEqual(found, {f"[{4 * width}, {width}]", f"[{4 * width}]"})


class MovedTiles(NamedTiles):
    """The tests of a run in several memories."""

    def leeway(self):
        return 1 + 2 * max((e["args"]["within_us"] for e in self.events["clock"]), default=0)

    def test_a_transfer_carries_a_tile_of_its_size_after_it_was_written(self):
        steady = min(task["ts"] for task in self.tasks.values() if task["args"]["step"] > 3)
        transfers = [event for event in self.events["transfer"] if event["ts"] > steady]
        self.assertTrue(transfers)
        for event in transfers:
            args = event["args"]
            tile = self.tiles[args["tile"]]
            self.assertEqual(event["name"], tile["value"])
            self.assertTrue(tile["bytes"] <= args["bytes"] <= 1.0625 * tile["bytes"] + 256, args)
            if "writer" in args:
                self.assertLess(end_of(self.tasks[args["writer"]]), event["ts"] + self.leeway())

    def test_each_edge_between_memories_has_its_transfer(self):
        served = 0
        for row in self.table("dependencies.csv"):
            writer, reader = self.tasks[int(row["from_task"])], self.tasks[int(row["to_task"])]
            memory = self.device_of(reader)["memory"]
            if row["kind"] != "data" or self.device_of(writer)["memory"] == memory:
                continue
            self.assertTrue(row["transfer"], row)
            event = self.events["transfer"][int(row["transfer"])]
            route = [event["args"][key] for key in ("writer", "tile", "to")]
            self.assertEqual(route, [int(row["from_task"]), int(row["tile"]), memory])
            # A sender may learn late that its message has arrived.
            if not self.events["clock"]:
                self.assertLess(event["ts"], reader["ts"] + self.leeway())
            served += 1
        self.assertGreater(served, 10)


class Handwritten(Exports, unittest.TestCase):
    HOSTILE = ('say "a, b"\r\nnext # line', "=1+1", "%EventDef \t\\ é", "0")

    @classmethod
    def make_trace(cls):
        odd, formula, definition, root = cls.HOSTILE
        header = {
            "format": "tilegrad-trace",
            "version": 1,
            "hardware": "simulated",
            "scheduler": odd,
            "devices": [{"name": f"rank {r} {odd}", "memory": f"rank {r} {odd}"} for r in (0, 1)],
            "workers": [{"name": odd, "device": 0}, {"name": formula, "device": 1}],
        }
        here, there = (device["memory"] for device in header["devices"])

        def task(number, name, worker, start, **more):
            args = {"id": number, "submit": 0, "module": name, "tile": name, **more}
            span = {"tid": 1000 + worker, "ts": start, "dur": 10}
            return {"cat": "task", "name": name, **span, "args": args}

        def transfer(start, **more):
            args = {"from": here, "to": there, "bytes": 2**33, "tile": 7, **more}
            return {"cat": "transfer", "ts": start, "dur": 2, "args": args}

        events = [
            task(3, root, 1, 50, after=[0, 2], after_tiles=[[7], []], after_reuse=[1]),
            task(0, odd, 0, 0),
            task(1, formula, 0, 10, after=[0], after_tiles=[[7]]),
            task(2, definition, 1, 20, after=[0], after_tiles=[[7]]),
            {"name": "tile", "args": {"id": 7, "value": odd, "box": formula, "bytes": 2**33}},
            transfer(40, writer=0),
            transfer(12, writer=0),
            transfer(45, writer=1, tile=8),
            transfer(70, writer=0),
            {"cat": "memory", "name": there, "ts": 5, "args": {"bytes": 2**33}},
        ]
        text = json.dumps({"otherData": header, "traceEvents": events})
        (cls.folder / "trace.json").write_text(text)

    def test_an_edge_gets_the_last_transfer_of_its_tile_before_its_task(self):
        rows = self.table("dependencies.csv")
        self.assertEqual([row["transfer"] for row in rows], ["", "1", "0", "", ""])

    def test_only_earlier_exports_are_replaced(self):
        self.tilegrad("report trace.json --csv out/tables --paje trace.paje")
        (self.folder / "own").mkdir()
        own = self.folder / "own/memory.csv"
        own.write_text("time,memory\n")
        for flag in ("--csv own", "--paje own/memory.csv"):
            errors = self.tilegrad(f"report trace.json {flag}", status=1).stderr
            self.assertIn("own/memory.csv exists and is not", errors)
        self.assertEqual(list(own.parent.iterdir()), [own])
        self.assertEqual(own.read_text(), "time,memory\n")

    def test_mistakes_are_named(self):
        for flags, status, cause in [
            ("--csv trace.json", 1, "Not a directory"),
            ("--paje /dev/full", 1, "No space left"),
            ("--paje trace.json", 2, "would replace the input"),
            ("trace.json --csv both", 2, "--csv takes one trace"),
        ]:
            self.assertIn(cause, self.tilegrad(f"report trace.json {flags}", status=status).stderr)


class FirstRelease(Exports, unittest.TestCase):
    @classmethod
    def make_trace(cls):
        shutil.copy(TESTS / "product/jobs/stored/trace.json", cls.folder)


class Cores(NamedTiles, unittest.TestCase):
    FLAGS = "--cpus 2 --gpus 0 --split 2 --steps 4"
    command = f"{TRAIN} {FLAGS}"

    def test_a_plan_has_the_tiles_of_the_step_that_training_repeats(self):
        flags = f"--model gpt.json --seq 16 --batch 8 {self.FLAGS}"
        plan = json.loads(self.tilegrad(f"plan {flags} --json --dot plan.dot").stdout)
        step = [task["args"] for task in self.tasks.values() if task["args"]["step"] == 4]
        drawing = (self.folder / "plan.dot").read_text()

        def names(tiles, numbers):
            return [(tiles[n]["value"], tiles[n]["box"], tiles[n]["bytes"]) for n in numbers]

        for planned, traced in zip(plan["task_list"], step, strict=True):
            edges = dict(zip(traced.get("after", []), traced.get("after_tiles", []), strict=True))
            lists = (planned[key] for key in ("after", "after_tiles", "after_bytes"))
            for earlier, numbers, size in zip(*lists, strict=True):
                tiles = names(plan["tile_list"], numbers)
                self.assertEqual(tiles, names(self.tiles, edges[step[earlier]["id"]]))
                self.assertEqual(size, sum(tile[2] for tile in tiles))
                if tiles:
                    value, box, _ = max(tiles, key=lambda tile: tile[2])
                    label = f'[label="{value}\\n{box}\\n'
                    self.assertIn(f"t{earlier} -> t{planned['id']} {label}", drawing)


class Simulated(MovedTiles, unittest.TestCase):
    width = 512
    # More steps than a trace remembers.
    command = f"{SIMULATE} --gpus 2 --cpus 0 --seq 512 --batch 16 --measure 18"

    def test_the_machine_is_recorded(self):
        setup = self.header["setup"]
        self.assertEqual(setup["machine"], "4xa100-pcie")
        self.assertEqual(setup["models"], {f"cuda {g}": "NVIDIA A100 PCIe 80GB" for g in (0, 1)})
        plan = "plan --machine 4xa100-pcie --model gpt.json --seq 16 --gpus 1 --json"
        for change, is_same in [("", True), ("--set links.latency_us=77", False)]:
            other = json.loads(self.tilegrad(f"{plan} {change}").stdout)["setup"]
            self.assertEqual(other["machine_checksum"] == setup["machine_checksum"], is_same)


class Offloaded(MovedTiles, unittest.TestCase):
    width = 2048
    command = f"{SIMULATE} --gpus 2 --cpus 0 --seq 512 --batch 16 --measure 2 --gpu-memory 700M"

    def test_state_goes_to_the_host(self):
        to_host = [e["name"] for e in self.events["transfer"] if e["args"]["to"] == "host"]
        self.assertTrue([name for name in to_host if name.endswith(": optimizer state")])


class Emulated(MovedTiles, unittest.TestCase):
    command = f"{TRAIN} --gpus 2 --cpus 0 --split 2 --steps 5"


class Ranks(MovedTiles, unittest.TestCase):
    launcher = (TESTS / "support/mpi/launch.sh", "-n", "2")
    command = f"{TRAIN} --gpus 0 --cpus 1 --split 2 --steps 5"

    @classmethod
    def make_trace(cls):
        mpirun = [os.environ["TILEGRAD_TEST_MPIRUN"], "--version"]
        version = subprocess.run(mpirun, capture_output=True, text=True, check=False).stdout
        if not re.search("Open MPI|OpenRTE", version):
            raise unittest.SkipTest("Open MPI is missing")
        super().make_trace()


class EmulatedRanks(Ranks):
    command = f"{TRAIN} --cpus 0 --split 2 --steps 5"


if __name__ == "__main__":
    result = unittest.main(exit=False).result
    sys.exit(1 if not result.wasSuccessful() else SKIPPED if result.skipped else 0)
