"""Uses the page of `tilegrad report --html` in Chromium. Usage: test_page.py TILEGRAD"""

import json
import struct
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path
from xml.etree import ElementTree

import chromium

TILEGRAD = sys.argv.pop(1)
HOSTILE = '</script><script>window.attacked = 1</script>\n"\'<img src=x onerror="attacked = 1"><!--'
CRITICAL_COLOR = [0x1C, 0x24, 0x30]
TRANSFER_COLOR = [0x55, 0x65, 0x7F]
IDLE_COLOR = [0xF3, 0xF5, 0xF8]


def task(number, name, worker, start, length, **more):
    arguments = {"id": number, "submit": 0, "phase": "forward", **more}
    return {
        "cat": "task",
        "name": name,
        "tid": 1000 + worker,
        "ts": start,
        "dur": length,
        "args": arguments,
    }


def tile(number, value, size):
    return {
        "name": "tile",
        "args": {"id": number, "value": value, "box": "[0:4] of [8]", "bytes": size},
    }


def transfer(source, target, start, length, size, **more):
    arguments = {"from": source, "to": target, "bytes": size, **more}
    return {"cat": "transfer", "ts": start, "dur": length, "args": arguments}


def one_task_of(kernels):
    """The events of a task whose kernels, each an op, a module and a phase, take 100 us each."""
    listed = [dict(zip(["op", "module", "phase"], kernel, strict=True)) for kernel in kernels]
    return [
        {"name": "kernel_list", "args": {"id": 0, "kernels": listed}},
        task(0, "all", 0, 0, 100 * len(listed), kernel_list=0, kernel_us=[100] * len(listed)),
    ]


def machine(gpus=(), cores=2):
    """A header's devices and workers: GPUs of these models, and then the cores."""
    names = [f"cuda {g}" for g in range(len(gpus))]
    devices = [
        {"name": name, "memory": name, "model": model}
        for name, model in zip(names, gpus, strict=True)
    ]
    workers = [{"name": name, "device": g} for g, name in enumerate(names)]
    return {
        "devices": [*devices, {"name": "cpu", "memory": "host"}],
        "workers": workers + [{"name": f"cpu {c}", "device": len(gpus)} for c in range(cores)],
    }


def lightness(color):
    return 0.2126 * color[0] ** 2.2 + 0.7152 * color[1] ** 2.2 + 0.0722 * color[2] ** 2.2


class Page(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        cls.addClassCleanup(folder.cleanup)
        cls.folder = Path(folder.name)
        cls.browser = chromium.Browser(cls.folder / "profile")
        cls.addClassCleanup(cls.browser.close)

    def tearDown(self):
        self.assertEqual(self.browser.seen("Runtime.exceptionThrown"), [])
        self.assertEqual(len(self.browser.seen("Network.requestWillBeSent")), 1)

    def open(self, trace):
        self.page = self.folder / f"{self.id()}.html"
        subprocess.run(
            [TILEGRAD, "report", trace, "--html", self.page], check=True, stdout=subprocess.DEVNULL
        )
        self.browser.open(self.page)

    def open_events(self, events, name="trace.json", **header):
        header = {
            "format": "tilegrad-trace",
            "version": 1,
            "hardware": "simulated",
            **machine(),
            **header,
        }
        (self.folder / name).write_text(json.dumps({"otherData": header, "traceEvents": events}))
        self.open(self.folder / name)

    def text(self, element):
        return self.browser.evaluate(f"document.getElementById('{element}').innerText")

    def press(self, button):
        self.browser.evaluate(f"document.getElementById('{button}').click()")

    def labels(self):
        return self.browser.evaluate("chart.frame.rows.map(row => row.label)")

    def row(self, row, field):
        return self.browser.evaluate(f"chart.frame.rows[{row}].{field}")

    def place(self, moment, row):
        return self.browser.evaluate(
            f"[chart.canvas.getBoundingClientRect()].flatMap(box => "
            f"[box.left + chart.frame.x({moment}), box.top + chart.frame.rows[{row}].top + 3])"
        )

    def click_label(self, label):
        left = self.browser.evaluate("chart.canvas.getBoundingClientRect().left")
        _, y = self.place(0, self.labels().index(label))
        for kind in ["mousePressed", "mouseReleased"]:
            self.browser.mouse(kind, left + 30, y, button="left", clickCount=1)

    def details_at(self, moment, row):
        self.browser.mouse("mouseMoved", *self.place(moment, row))
        return (
            None
            if self.browser.evaluate("document.getElementById('details').hidden")
            else self.text("details")
        )

    def pixels_at(self, moment, row, more=0):
        """The colors of a row at that time, from its top down, and `more` below it."""
        channels = self.browser.evaluate(
            f"[...chart.canvas.getContext('2d').getImageData(chart.frame.x({moment}), "
            f"chart.frame.rows[{row}].top, 1, chart.frame.rows[{row}].height + {more}).data]"
        )
        return [channels[at : at + 3] for at in range(0, len(channels), 4)]

    def kernel_colors(self, count):
        return [self.pixels_at(100 * k + 50, 0)[1] for k in range(count)]

    def filled_share(self, moment, row):
        pixels = self.pixels_at(moment, row)
        return sum(pixel != IDLE_COLOR for pixel in pixels) / len(pixels)

    def legend(self):
        """Each name's color."""
        return dict(
            self.browser.evaluate(
                "[...document.querySelectorAll('#legend button')].map(part => "
                "[part.title || part.textContent, "
                "part.firstChild.style.background.match(/[0-9]+/g).map(Number)])"
            )
        )

    def save(self, kind):
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        self.browser.call("Browser.setDownloadBehavior", behavior="allow", downloadPath=str(folder))
        self.press(f"save-{kind}")
        deadline = time.monotonic() + 60
        while not (saved := list(folder.glob(f"*.{kind}"))) or not saved[0].stat().st_size:
            self.assertLess(time.monotonic(), deadline, "nothing was saved")
            time.sleep(0.05)
        return saved[0]

    def texts_of_svg(self):
        return [text.text for text in ElementTree.parse(self.save("svg")).iterfind("{*}text")]

    def test_zooming_finds_one_task_among_100000(self):
        tasks = [task(t, "straw", t % 2, t // 2 * 100, 80) for t in range(100_000)]
        tasks[60_001] = task(
            60_001, "needle", 1, 3_000_000, 80, module="h.3.mlp", tile="[0:4] of [8]", flops=4e6
        )
        self.open_events(tasks)
        self.assertEqual(self.text("range"), "5 s in view")
        painted = self.browser.evaluate(
            "{ const context = chart.canvas.getContext('2d'); let count = 0;"
            " context.fillRect = () => count++; chart.draw();"
            " delete context.fillRect; return count; }"
        )
        self.assertIn(painted, range(1, 10_000))

        for _ in range(8):
            self.browser.mouse("mouseWheel", *self.place(3_000_040, 1), deltaX=0, deltaY=-360)
        self.assertLess(self.browser.evaluate("chart.view.end - chart.view.start"), 2000)
        details = self.details_at(3_000_040, 1)
        for part in [
            "needle",
            "60001",
            "h.3.mlp",
            "[0:4] of [8]",
            "cpu 1",
            "80 µs",
            "50.0 GFLOP/s",
        ]:
            self.assertIn(part, details)
        self.assertIn("straw", self.details_at(3_000_140, 1))
        self.assertIsNone(self.details_at(3_000_090, 1))

        x, y = self.place(3_000_040, 1)
        self.browser.mouse("mousePressed", x, y, button="left", clickCount=1)
        self.browser.mouse("mouseMoved", x - 100, y, button="left", buttons=1)
        self.browser.mouse("mouseReleased", x - 100, y, button="left", clickCount=1)
        self.assertAlmostEqual(self.place(3_000_040, 1)[0], x - 100, delta=1)

    def test_the_critical_path_is_marked(self):
        self.open_events(
            [
                task(0, "long", 0, 0, 100),
                task(1, "short", 1, 0, 60),
                task(2, "last", 1, 100, 50, after=[0, 1]),
            ]
        )
        self.assertEqual(self.pixels_at(30, 0, more=2)[-1], CRITICAL_COLOR)
        self.assertNotEqual(self.pixels_at(30, 1, more=2)[-1], CRITICAL_COLOR)
        self.assertIn("on the critical path", self.details_at(120, 1))
        self.press("mark-path")
        self.assertNotEqual(self.pixels_at(30, 0, more=2)[-1], CRITICAL_COLOR)

    def test_a_task_names_the_last_that_it_waited_for(self):
        ends = [30, 60, 10, 50, 20, 40]
        earlier = [task(t, f"until{end}", 0, end - 10, 10) for t, end in enumerate(ends)]
        tiles = [tile(7, "small", 1024), tile(8, "large", 2048)]
        edges = {
            "after": [0, 1, 2, 4, 5],
            "after_tiles": [[7], [7, 8], [], [], []],
            "after_reuse": [3],
        }
        self.open_events([*tiles, *earlier, task(6, "last", 1, 70, 30, **edges)])
        lines = self.details_at(90, 1).split("after\n")[1].split("\n")
        self.assertEqual(
            [line for line in lines if line],
            [
                "until60 on cpu 0, for 3 KiB:",
                "large, [0:4] of [8] and 1 other tile",
                "until50 on cpu 0, to reuse its buffer",
                "until40 on cpu 0",
                "until30 on cpu 0, for 1 KiB:",
                "small, [0:4] of [8]",
                "2 earlier tasks",
            ],
        )

    def test_idle_workers_are_folded_and_gpus_named(self):
        models = ["NVIDIA H100"] * 6 + ["Other"] * 2
        busy = [task(t, "work", gpu, 0, 100) for t, gpu in enumerate([0, 1, 3, 6])]
        self.open_events(busy, **machine(models, cores=104))
        folded = ["cuda 0", "cuda 1", "cuda 3", "3 idle GPUs", "cuda 6", "cuda 7", "104 idle cores"]
        self.assertEqual(self.labels(), [*folded, "ready tasks"])
        self.assertEqual([self.row(row, "note") for row in [0, 3, 4]], ["H100", "H100", "Other"])
        self.assertGreaterEqual(self.row(0, "height"), 30)
        self.assertIn("6 × NVIDIA H100, 2 × Other", self.text("source"))
        self.assertIn("104 idle cores", self.text("workers"))
        self.assertNotIn("cpu 103", self.text("workers"))

        self.click_label("3 idle GPUs")
        self.assertEqual(self.labels()[4:8], ["cuda 2", "cuda 4", "cuda 5", "cuda 6"])
        self.click_label("3 idle GPUs")
        self.assertEqual(self.labels(), [*folded, "ready tasks"])
        self.press("open-all")
        self.assertIn("cpu 103", self.labels())

    def test_many_cores_are_summed_above_their_rows(self):
        self.open_events(
            [task(c, "work", c, 0, 200 if c < 16 else 100) for c in range(64)], **machine(cores=64)
        )
        self.assertEqual(self.labels()[:65], ["64 cores", *(f"cpu {c}" for c in range(64))])
        self.assertLess(self.browser.evaluate("chart.canvas.clientHeight"), 700)
        self.assertEqual([self.filled_share(moment, 0) for moment in [50, 150]], [1, 0.25])
        self.assertIn("16 of 64", self.details_at(150, 0))
        self.assertIn("cpu 15", self.details_at(150, 16))
        self.assertIsNone(self.details_at(150, 17))
        self.click_label("64 cores")
        self.assertEqual(self.labels(), ["64 cores", "ready tasks"])
        self.assertEqual(self.pixels_at(150, 0, more=2)[-1], CRITICAL_COLOR)

    def test_links_are_grouped_and_their_rates_added(self):
        gpus = [f"cuda {g}" for g in range(8)]
        pairs = [(source, target) for source in gpus for target in gpus if source != target]
        events = [task(g, "work", g, 0, 300) for g in range(8)]
        events += [transfer(*pair, 0, 100, 1e6) for pair in pairs]
        events += [transfer(*pair, 100, 100, 1e6) for pair in pairs[:28]]
        events += [transfer("host", gpu, 0, 100, 1e6) for gpu in gpus]
        events += [tile(3, "logits", 2**20), transfer("cuda 2", "host", 0, 100, 2**20, tile=3)]
        self.open_events(events, **machine(["H100"] * 8))
        groups = ["GPU → GPU", "cuda 2 → host", "host → GPU", "ready tasks"]
        self.assertEqual(self.labels()[9:], groups)
        heights = [self.pixels_at(moment, 9).count(TRANSFER_COLOR) for moment in [50, 150]]
        self.assertEqual(heights, [self.row(9, "height"), self.row(9, "height") / 2])
        self.assertEqual([self.filled_share(moment, 9) for moment in [150, 250]], [1, 0])
        self.assertRegex(self.details_at(150, 9), r"28 transfers\s+rate\s+280 GB/s")
        self.assertRegex(self.details_at(50, 10), r"logits, \[0:4\] of \[8\]\s+size\s+1 MiB")
        self.assertIn("peak 560 GB/s", self.texts_of_svg())
        self.assertRegex(self.text("tables"), r"GPU → GPU\s+56\s+84\s+80.1 MiB")

        self.click_label("GPU → GPU")
        links = [f"{source} → {target}" for source, target in pairs]
        self.assertEqual(self.labels()[10:], links + groups[1:])

    def test_ranks_have_their_own_rows(self):
        ranks = ["rank 0", "rank 1", "rank 2"]
        events = [task(r, "work", r, 0, 100) for r in range(3)]
        events += [
            {"cat": "host", "name": "wait", "tid": 100_000 + r, "ts": 0, "dur": 100}
            for r in range(3)
        ]
        events += [transfer(f"{ranks[r]} host", f"{ranks[r - 1]} host", 0, 50, 8) for r in range(3)]
        self.open_events(
            events,
            devices=[{"name": f"{rank} cpu", "memory": f"{rank} host"} for rank in ranks],
            workers=[{"name": f"{rank} cpu 0", "device": r} for r, rank in enumerate(ranks)],
        )
        self.assertEqual(self.labels()[3:], ["rank → rank", "program", "ready tasks"])
        self.click_label("program")
        self.assertEqual(self.labels()[5:8], [f"{rank} program" for rank in ranks])
        self.assertIn("1 core, 2 cores of other ranks · 3 ranks", self.text("source"))

    def test_a_memory_names_its_limit_only_if_it_is_drawn_to_it(self):
        header = machine()
        header["devices"][0]["memory_bytes"] = 1 << 30
        for mib, note, share in [(512, "limit 1 GiB", 1 / 2), (64, "", 1 / 1.1)]:
            change = {"cat": "memory", "name": "host", "ts": 0, "args": {"bytes": mib << 20}}
            self.open_events([task(0, "work", 0, 0, 100), change], **header)
            row = self.labels().index("host memory")
            self.assertEqual(self.row(row, "note"), note)
            self.assertAlmostEqual(self.filled_share(50, row), share, delta=0.05)

    def test_a_picture_leaves_out_an_unused_memory(self):
        for size in [0, 8]:
            change = {"cat": "memory", "name": "host", "ts": 0, "args": {"bytes": size}}
            self.open_events([task(0, "work", 0, 0, 100), change])
            self.assertEqual("host memory" in self.texts_of_svg(), size > 0)

    def test_allocations_are_drawn(self):
        call = {"cat": "allocation", "ts": 100, "dur": 50, "args": {"memory": "host", "worker": 1}}
        self.open_events(
            [task(0, "first", 0, 0, 100), call, task(1, "next", 1, 150, 50, after=[0])]
        )
        row = self.labels().index("host allocator")
        self.assertEqual([self.filled_share(moment, row) for moment in [50, 120]], [0, 1])
        self.assertRegex(self.details_at(120, row), r"50 µs\s+called by\s+cpu 1")
        self.assertIn("Allocation", self.text("losses"))

    def test_each_kernel_of_a_task_has_the_legends_color(self):
        kernels = [
            ("matmul", "h.2.mlp", "forward"),
            ("softmax", "h.2.attn", "forward"),
            ("matmul+relu", "h.10.attn", "backward"),
            ("adam", "", "optimizer"),
        ]
        self.open_events(one_task_of(kernels))
        for coloring, names in [
            ("phase", ["forward", "forward", "backward", "optimizer"]),
            ("op", ["matmul", "softmax", "matmul", "adam"]),
            ("module", ["mlp", "attn", "attn", "other"]),
            ("layer", ["h.2", "h.2", "h.10", "in no layer"]),
        ]:
            self.press(f"color-by-{coloring}")
            legend = self.legend()
            self.assertEqual(set(legend), set(names))
            self.assertEqual(len(set(map(tuple, legend.values()))), len(legend))
            self.assertEqual(self.kernel_colors(4), [legend[name] for name in names])
        self.assertRegex(self.details_at(150, 0), r"softmax, 100 µs.*\s+module\s+h.2.attn")

        before = self.kernel_colors(4)
        self.browser.evaluate("document.querySelector('#legend button').click()")
        is_kept = [a == b for a, b in zip(before, self.kernel_colors(4), strict=True)]
        self.assertEqual(is_kept, [True, True, False, False])

    def test_later_layers_are_lighter(self):
        self.open_events(one_task_of([("matmul", f"h.{n}.mlp", "forward") for n in range(12)]))
        self.press("color-by-layer")
        lights = [lightness(color) for color in self.kernel_colors(12)]
        self.assertEqual(lights, sorted(set(lights)))

    def test_the_ops_of_least_time_share_a_color(self):
        self.open_events([task(t, f"op{t}", 0, 100 * t, 10 + t) for t in range(12)])
        self.assertEqual(list(self.legend()), [*(f"op{t}" for t in range(11, 2, -1)), "other"])

    def test_ops_too_thin_to_see_are_not_in_the_legend(self):
        lengths = {"gemm": 10_000, "potrf": 20, "iota": 5}
        self.open_events([task(t, op, 0, 10_000 * t, lengths[op]) for t, op in enumerate(lengths)])
        self.assertEqual(list(self.legend()), ["gemm", "potrf", "other"])

    def test_the_timeline_is_saved_as_a_picture(self):
        self.open_events(
            one_task_of([("gemm", "", "forward"), ("trsm", "", "forward")]), **machine(["H100"])
        )
        texts = self.texts_of_svg()
        self.assertEqual(texts[:3], ["simulated hardware · H100", "gemm", "trsm"])
        self.assertLessEqual({"cuda 0", "2 idle cores", "100%"}, set(texts))
        png = self.save("png")
        self.assertEqual(png.name, "trace.png")
        signature, width = struct.unpack(">8s8xI", png.read_bytes()[:20])
        self.assertEqual(signature, b"\x89PNG\r\n\x1a\n")
        self.assertEqual(width, 2 * self.browser.evaluate("chart.canvas.clientWidth"))

    def test_names_stay_text(self):
        self.open_events(
            [
                task(0, HOSTILE, 0, 0, 100, module=HOSTILE, phase=HOSTILE),
                tile(0, HOSTILE, 8),
                transfer(HOSTILE, "\x01&", 0, 100, 8, tile=0),
            ],
            '<b>"\n.json',
            devices=[{"name": "cuda 0", "memory": HOSTILE, "model": HOSTILE}],
            workers=[{"name": HOSTILE, "device": 0}],
            setup={"command": [HOSTILE], "variables": {HOSTILE: HOSTILE}},
        )
        self.assertIn("<img src=x", self.text("command"))
        self.assertIn("<img src=x", self.details_at(50, 1))
        self.assertIn(HOSTILE.replace("\n", " "), self.texts_of_svg())
        self.assertIn("</script><script>window.attacked", self.details_at(50, 0))
        self.assertIn('<b>"', self.text("title"))
        self.assertEqual(
            self.browser.evaluate("[typeof attacked, document.images.length]"), ["undefined", 0]
        )
        data = self.page.read_text().split('type="application/json">')[1].split("</script>")[0]
        self.assertNotIn("<", data)
        self.assertIn(HOSTILE, json.loads(data)["texts"])

    def test_a_real_run_has_every_track(self):
        trace = self.folder / "real.json"
        flags = ["--data", "synthetic", "--steps", "5", "--cpus", "2", "--gpus", "0"]
        subprocess.run(
            [TILEGRAD, "train", *flags, "--out", self.folder / "run", "--trace", trace],
            check=True,
            capture_output=True,
        )
        self.open(trace)
        labels = [label for label in self.labels() if label != "host allocator"]
        self.assertEqual(labels, ["cpu 0", "cpu 1", "host memory", "program", "ready tasks"])
        self.assertIn("--steps=5", self.text("command"))
        self.assertRegex(self.text("tables"), r"seed\s+[0-9]")
        self.assertIn("matmul", self.text("tables"))


if __name__ == "__main__":
    if not chromium.find():
        print("Chromium is not installed")
        sys.exit(77)
    unittest.main()
