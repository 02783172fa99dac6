"""`tilegrad report RUN...`, as text, as JSON and in Chromium, mostly on runs written by hand."""

import json
import tempfile
from pathlib import Path

import chromium
import support
from support import TILEGRAD
from test_stored import StoredCase

HOSTILE = '<!--<script><img src=x onerror="x=1">\x1b[2J'


def steps(count, loss=lambda step: 10 / step):
    """Each takes half a second for 100 tokens, but the first takes ten times as long."""
    for step in range(1, count + 1):
        ms = 5000 if step == 1 else 500
        speed = {"step_ms": ms, "tokens_per_s": 1e5 / ms, "tokens_seen": 100 * step}
        yield {"step": step, "loss": loss(step), "lr": 0.001, **speed}


class ComparisonCase(StoredCase):
    def write_run(self, name, lines, tail="", entries=None, **options):
        run = self.run_json("stopped") | (entries or {})
        run["options"] |= options
        folder = self.folder / name
        folder.mkdir(parents=True)
        (folder / "run.json").write_text(json.dumps(run))
        (folder / "metrics.jsonl").write_text("".join(json.dumps(x) + "\n" for x in lines) + tail)

    def report(self, *words, status=0):
        return self.launch([TILEGRAD, "report", *words]).expect(status)

    def runs(self, *folders):
        return json.loads(self.report(*folders, "--json"))["runs"]


class Figures(ComparisonCase):
    def test_they_come_from_the_whole_lines(self):
        evaluations = [{"step": s, "val_loss": v} for s, v in ((2, 1.0), (3, 2.5), (4, 3.0))]
        lines = sorted([*steps(4), *evaluations], key=lambda line: line["step"])
        self.write_run("a", lines, '{"step": 5, "loss": 7', {"best_from": 3})
        (run,) = self.runs("a/")
        expected = {
            "name": "a",
            "state": "stopped",
            "step": 4,
            "steps": 6,
            "loss": 2.5,
            "lr": 0.001,
            "val_loss": 3,
            "best_val_loss": 2.5,
            "best_step": 3,
            "mfu": None,
            "step_ms": 500,
            "tokens_per_s": 200,
            "tokens_seen": 400,
            "seconds": 6.5,
        }
        self.assertEqual({key: run[key] for key in expected}, expected)
        self.assertEqual(run["training"]["loss"], [10, 5, 3.33333, 2.5])
        self.assertEqual(run["validation"]["seconds"], [5.5, 6, 6.5])
        self.assertRegex(self.report("a"), r"a +stopped +4/6 +2.5000 +0.001 +3.0000 +2.5000 +3\n")

    def test_only_flags_that_differ_are_listed(self):
        self.write_run("runs/x/a", steps(2), out="a", lora=None)
        self.write_run("runs/y/a", steps(2), out="b", lr=3e-4, lora=8, shuffle=False, tf32=False)
        text = self.report("runs/x/a", "runs/y/a")
        self.assertIn("x/a:  shuffle=on  lr=0.01  lora=none\n", text)
        self.assertIn("y/a:  shuffle=off  lr=0.0003  lora=8\n", text)
        self.assertIn("same flags", self.report("runs/x/a", "stopped"))

    def test_a_long_run_is_thinned_and_keeps_its_spike(self):
        self.write_run("long", steps(50_000, lambda step: 66 if step == 30_000 else 2))
        curve = self.runs("long")[0]["training"]
        self.assertEqual((curve["lines_per_point"], curve["step"][-1]), (64, 50_000))
        spike = 30_000 // 64
        self.assertEqual([curve[key][spike] for key in ("least_loss", "loss")], [2, 3])
        self.assertEqual([p for p, most in enumerate(curve["most_loss"]) if most == 66], [spike])
        self.assertAlmostEqual(curve["tokens_per_s"][0], 6400 / (5 + 63 / 2), places=3)

    def test_old_live_empty_and_diverged_runs_stand_side_by_side(self):
        self.write_run("empty", [])
        self.write_run("diverged", steps(1), entries={"diverged_at": 1})
        job = self.start("--steps 1000000 --out live")
        job.wait_for("  loss ")
        runs = self.runs("finished", "empty", "diverged", "live")
        self.assertEqual([r["state"] for r in runs], ["finished", "stopped", "diverged", "running"])
        self.assertEqual((runs[0]["val_loss"], runs[0]["tokens_seen"]), (5.1381127, 6 * 4 * 16))
        self.assertEqual((runs[1]["step"], runs[1]["loss"]), (0, None))
        job.process.kill()
        job.process.wait()
        self.assertEqual(self.runs("live")[0]["state"], "stopped")

    def test_mistakes_are_named(self):
        self.write_run("empty", [])
        self.write_run("later", steps(1), entries={"metrics_version": 2})
        for words, status, cause in (
            ("stopped documents", 1, "documents is not a run's folder"),
            ("stopped missing", 1, "missing"),
            ("later", 1, "metrics_version 2"),
            ("stopped trace.json", 2, "not both"),
            ("stopped --csv tables", 2, "--csv is for a trace"),
            ("stopped --html text.txt", 1, "is not a page of runs"),
            ("stopped empty --html empty/metrics.jsonl", 1, "the run's own metrics.jsonl"),
        ):
            self.assertIn(cause, self.report(*words.split(), status=status))


class Page(ComparisonCase):
    def setUp(self):
        if not chromium.find():
            self.skipTest("Chromium is not installed")
        super().setUp()
        profile = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self.addCleanup(profile.cleanup)
        self.browser = chromium.Browser(Path(profile.name))
        self.addCleanup(self.browser.close)

    def texts(self, selector):
        return self.browser.evaluate(
            f"[...document.querySelectorAll('{selector}')].map(e => e.textContent)"
        )

    def press(self, selector):
        self.browser.evaluate(f"document.querySelector('{selector}').click()")

    def values_at_the_right_end(self):
        box = self.browser.evaluate("byId('chart-loss').getBoundingClientRect().toJSON()")
        self.browser.mouse("mouseMoved", 1, 1)
        self.browser.mouse("mouseMoved", box["right"] - 5, box["top"] + 50)
        return self.texts("#details td")

    def test_the_controls_change_what_is_drawn_and_names_stay_text(self):
        self.write_run(HOSTILE, steps(2), data=f"</script>{HOSTILE}")
        self.write_run("long", steps(400))
        self.write_run("empty", [])
        for _ in range(2):
            self.assertNotIn("\x1b", self.report(HOSTILE, "long", "empty", "--html", "runs.html"))
        self.browser.open(self.folder / "runs.html")
        self.assertEqual(self.texts("#legend button"), [HOSTILE, "long", "empty"])
        self.assertIn(f"</script>{HOSTILE}", self.texts("#differences td"))
        self.assertEqual(self.texts("img"), [])
        self.assertEqual(len(self.texts("#chart-loss .line")), 2)

        self.browser.evaluate("(byId('smoothing').value = 0.5, byId('settings').oninput())")
        short = [HOSTILE, "2", "5.0000", "6.6667"]
        self.assertEqual(self.values_at_the_right_end()[:7], [*short, "long", "400", "0.025000"])
        self.press("#axes [value=tokens]")
        self.assertEqual(self.texts("#chart-loss .x-tick")[-1], "40k")
        self.press("#axes [value=seconds]")
        self.assertEqual(self.values_at_the_right_end()[5], "3.41 min")
        self.press("#log")
        self.assertIn("0.1", self.texts("#chart-loss .y-tick"))
        self.press("#legend button")
        self.assertEqual(len(self.texts("#chart-loss .line")), 1)
        self.assertEqual(self.browser.seen("Runtime.exceptionThrown"), [])
        self.assertEqual(len(self.browser.seen("Network.requestWillBeSent")), 1)


if __name__ == "__main__":
    support.main()
