"""Uses the page of `tilegrad report --html` in Chromium. Usage: test_page.py TILEGRAD"""

import json
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import chromium

TILEGRAD = sys.argv.pop(1)
HOSTILE = '</script><script>window.attacked = 1</script>\n"\'<img src=x onerror="attacked = 1"><!--'
CRITICAL_COLOR = [0xD1, 0x12, 0x3F]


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

    def open_tasks(self, tasks, name="trace.json", worker="cpu"):
        header = {
            "format": "tilegrad-trace",
            "version": 1,
            "hardware": "simulated",
            "devices": [{"name": "cpu", "memory": "host"}],
            "workers": [{"name": f"{worker} {w}", "device": 0} for w in range(2)],
        }
        (self.folder / name).write_text(json.dumps({"otherData": header, "traceEvents": tasks}))
        self.open(self.folder / name)

    def text(self, element):
        return self.browser.evaluate(f"document.getElementById('{element}').innerText")

    def place(self, time, worker):
        return self.browser.evaluate(
            f"[chart.canvas.getBoundingClientRect()].flatMap(box => "
            f"[box.left + chart.x({time}), box.top + chart.tracks[{worker}].top + 10])"
        )

    def details_at(self, time, worker):
        self.browser.mouse("mouseMoved", *self.place(time, worker))
        return (
            None
            if self.browser.evaluate("document.getElementById('details').hidden")
            else self.text("details")
        )

    def color_under(self, time, worker):
        return self.browser.evaluate(
            f"[...chart.context.getImageData(chart.x({time}), "
            f"chart.tracks[{worker}].top + chart.tracks[{worker}].height - 2, 1, 1).data].slice(0, 3)"
        )

    def test_zooming_finds_one_task_among_100000(self):
        tasks = [task(t, "straw", t % 2, t // 2 * 100, 80) for t in range(100_000)]
        tasks[60_001] = task(
            60_001, "needle", 1, 3_000_000, 80, module="h.3.mlp", tile="[0:4] of [8]", flops=4e6
        )
        self.open_tasks(tasks)
        self.assertEqual(self.text("range"), "5 s in view")
        painted = self.browser.evaluate(
            "{ let count = 0; chart.context.fillRect = () => count++; chart.draw();"
            " delete chart.context.fillRect; return count; }"
        )
        self.assertLess(painted, 10_000)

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
        self.open_tasks(
            [
                task(0, "long", 0, 0, 100),
                task(1, "short", 1, 0, 60),
                task(2, "last", 1, 100, 50, after=[0, 1]),
            ]
        )
        self.assertEqual(self.color_under(30, 0), CRITICAL_COLOR)
        self.assertNotEqual(self.color_under(30, 1), CRITICAL_COLOR)
        self.assertIn("on the critical path", self.details_at(120, 1))

    def test_names_stay_text(self):
        self.open_tasks(
            [task(0, HOSTILE, 0, 0, 100, module=HOSTILE, phase=HOSTILE)], '<b>"\n.json', HOSTILE
        )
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
        labels = self.browser.evaluate("chart.tracks.map(track => track.label)")
        self.assertEqual(labels, ["cpu 0", "cpu 1", "program", "ready tasks", "host memory"])
        self.assertIn("matmul", self.text("tables"))


if __name__ == "__main__":
    if not chromium.find():
        print("Chromium is not installed")
        sys.exit(77)
    unittest.main()
