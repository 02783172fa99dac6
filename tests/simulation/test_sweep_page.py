"""Uses the page of `tilegrad simulate --sweep --html` in Chromium. The command is in TILEGRAD."""

import math
import sys
import tempfile
import time
import unittest
from pathlib import Path
from xml.etree import ElementTree

import chromium
from test_simulate import MACHINE, MLP, ONE_CORE
from test_sweep import Case

HOSTILE = '</script><img src=x onerror="x=1">&lt;'


def texts(element):
    return [text.text for text in element.findall(".//{*}text")]


def of_class(element, name):
    return [part for part in element.iter() if part.get("class") == name]


def place_of(marker):
    return [float(number) for number in marker.get("transform")[len("translate(") : -1].split()]


class Page(Case):
    @classmethod
    def setUpClass(cls):
        profile = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        cls.addClassCleanup(profile.cleanup)
        cls.browser = chromium.Browser(Path(profile.name))
        cls.addClassCleanup(cls.browser.close)

    def tearDown(self):
        self.assertEqual(self.browser.seen("Runtime.exceptionThrown"), [])
        self.assertEqual(len(self.browser.seen("Network.requestWillBeSent")), 1)

    def open(self, words):
        sweep = self.result(f"{MLP} {ONE_CORE} {words} --html out.html")
        self.browser.open(self.folder / "out.html")
        return sweep

    def choose(self, control, value):
        self.browser.evaluate(
            f"Object.assign(byId('{control}'), {{value: '{value}'}})"
            ".dispatchEvent(new Event('input', {bubbles: true}))"
        )

    def figure(self):
        return ElementTree.fromstring(self.browser.evaluate("figureAsFile()"))

    def read_heights(self, panel, scale=float):
        """The markers' values, as a reader would take them from the vertical axis's labels."""
        labels = [text for text in panel.findall("{*}text") if text.get("text-anchor") == "end"]
        # A label's baseline lies a little under its tick.
        (y0, low), *_, (y1, high) = [
            (float(label.get("y")) - 2.6, scale(float(label.text.replace(",", ""))))
            for label in labels
        ]
        markers = [place_of(marker) for marker in of_class(panel, "point")]
        return [low + (y - y0) / (y1 - y0) * (high - low) for _, y in markers]

    def test_points_lie_where_the_axes_say(self):
        sweep = self.open("--sweep cpu.f32_gflops=1,2,4 --sweep batch=256,512")
        steps = [point["result"]["step_ms"] for point in sweep["points"]]
        figure = self.figure()
        for words in ["Step time (ms)", "cpu.f32_gflops (GFLOP/s)", "Simulated: paper", "512"]:
            self.assertIn(words, texts(figure))
        (panel,) = of_class(figure, "panel")
        self.assertEqual(len(of_class(panel, "bound")), 2)
        for read, step in zip(self.read_heights(panel), steps, strict=True):
            self.assertAlmostEqual(read, step, delta=0.1)
        first, second, third = [place_of(marker)[0] for marker in of_class(panel, "point")[::2]]
        self.assertAlmostEqual(second - first, third - second, delta=0.1)
        self.assertEqual(len({marker.get("d") for marker in of_class(panel, "point")}), 2)

        self.choose("y-scale", "logarithmic")
        (panel,) = of_class(self.figure(), "panel")
        for read, step in zip(self.read_heights(panel, math.log), steps, strict=True):
            self.assertAlmostEqual(read, math.log(step), delta=0.01)

        self.choose("metric", "gflops")
        self.choose("series", -1)
        figure = self.figure()
        self.assertEqual(len(of_class(figure, "panel")), 2)
        for words in ["Rate of products (GFLOP/s)", "Upper bound", "Batch size: 512"]:
            self.assertIn(words, texts(figure))

    def test_the_figures_that_size_a_job_have_names_and_units(self):
        self.open("--steps 100000 --sweep batch=256,512")
        for metric, title in {
            "hours": r"Time of the run \(h\)",
            "samples_per_s": r"Throughput in samples \(.*samples/s\)",
            "host_bytes_by_kind.weights": r"Host: weights \([KM]iB\)",
        }.items():
            self.choose("metric", metric)
            self.assertRegex("\n".join(texts(self.figure())), title)

    def test_names_get_bars_and_seeds_a_spread(self):
        self.open("--set noise=0.2 --sweep seed=0,1 --sweep memory=default,64K")
        figure = self.figure()
        (bar,) = of_class(figure, "point")
        self.assertTrue(bar.tag.endswith("rect"))
        self.assertEqual([len(of_class(figure, name)) for name in ["spread", "failure"]], [1, 1])
        self.assertIn("Does not fit", texts(figure))
        self.assertIn("Simulated: paper. Mean ± s.d. of 2 seeds", texts(figure))
        self.assertIn("Does not fit: ", self.browser.evaluate("byId('table').innerText"))

    def test_hostile_text_stays_text_in_the_saved_file(self):
        self.save({**MACHINE, "name": HOSTILE}, "<b>\x01.json")
        self.open("--sweep 'machine=<b>\x01.json'")
        self.assertIn(HOSTILE, self.browser.evaluate("byId('source').innerText"))
        self.assertEqual(self.browser.evaluate("document.querySelectorAll('img, b').length"), 0)
        self.browser.call(
            "Page.setDownloadBehavior", behavior="allow", downloadPath=str(self.folder)
        )
        self.browser.evaluate("byId('save').click()")
        saved = self.folder / "step_ms.svg"
        for _ in range(6000):
            if saved.exists() and saved.stat().st_size > 0:
                break
            time.sleep(0.01)
        self.assertIn(f"Simulated: {HOSTILE}", texts(ElementTree.parse(saved).getroot()))


if __name__ == "__main__":
    if not chromium.find():
        print("Chromium is not installed")
        sys.exit(77)
    unittest.main()
