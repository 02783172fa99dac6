"""What release 1.0.0 stored still opens. That release wrote stored/, so never regenerate it."""

import json
import shutil
from pathlib import Path

import support
from support import TILEGRAD, JobCase

FLAGS = "--batch 4 --lr 0.01 --cpus 1 --gpus 0 --steps 6"
ON_TEXT = f"--model config.json --data text.txt --val held.txt {FLAGS}"
ON_DOCUMENTS = f"--model tokenizer/config.json --data documents {FLAGS}"


class StoredCase(JobCase):
    """stopped/ and finished/ are ON_TEXT at steps 2 and 6; stopped-on-documents/ is at step 1."""

    def setUp(self):
        super().setUp()
        shutil.copytree(Path(__file__).parent / "stored", self.folder, dirs_exist_ok=True)


class Stored(StoredCase):
    def test_a_stopped_run_goes_on_to_the_losses_of_the_unbroken_one(self):
        log = self.train("--out stopped", run=ON_TEXT)
        self.assertIn("resuming from the checkpoint of step 2", log)
        self.assert_close_losses("stopped", "finished")

    def test_a_run_goes_on_without_the_padding_token_of_another_tokenizer(self):
        names = ("config.json", "stopped/run.json")
        config, run = (json.loads((self.folder / name).read_text()) for name in names)
        config["pad_token_id"] = run["config"]["pad_token_id"] = 32
        run["options"]["tokenizer"] = "bytes"
        for name, content in zip(names, (config, run), strict=True):
            (self.folder / name).write_text(json.dumps(content))
        self.assertIn("checkpoint of step 2", self.train("--out stopped", run=ON_TEXT))
        saved = json.loads((self.folder / "stopped/model/config.json").read_text())
        self.assertIsNone(saved["pad_token_id"])

    def test_a_finished_run_is_known_as_such(self):
        self.assertIn("finished already", self.train("--out finished", run=ON_TEXT))

    def test_a_model_gives_the_loss_that_it_gave(self):
        words = [TILEGRAD, "eval", "--model", "finished/model", "--data", "held.txt", "--json"]
        result = json.loads(self.launch(words).expect(0).splitlines()[-1])
        self.assertAlmostEqual(result["loss"], self.metrics("finished")[-1]["val_loss"], delta=1e-5)

    def test_the_checkpoints_are_models_with_the_tokenizers_that_they_had(self):
        for run, step in (("stopped", 2), ("stopped-on-documents", 1)):
            log = self.launch([TILEGRAD, "export", "--model", run, "--out", f"{run}-model"]).expect(
                0
            )
            self.assertIn(f"weights of step {step}", log)
        self.train("--steps 2 --out again", run=ON_TEXT)
        words = [TILEGRAD, "eval", "--model", "stopped-model", "--data", "held.txt", "--json"]
        result = json.loads(self.launch(words).expect(0).splitlines()[-1])
        self.assertAlmostEqual(result["loss"], self.metrics("again")[-1]["val_loss"], delta=1e-4)
        own, source = (self.folder / name for name in ("stopped-on-documents-model", "tokenizer"))
        self.assertEqual((own / "vocab.json").read_bytes(), (source / "vocab.json").read_bytes())

    def test_a_tokenizer_that_is_gone_is_asked_for(self):
        (self.folder / "tokenizer").rename(self.folder / "moved")
        (self.folder / "config.json").unlink()
        for run, source in (("stopped", "config.json"), ("stopped-on-documents", "tokenizer/")):
            words = [TILEGRAD, "export", "--model", run, "--out", "exported"]
            self.assertRegex(self.launch(words).expect(1), f"{source}.* not there.*--tokenizer")
            self.assertFalse((self.folder / "exported").exists())
        self.launch([*words, "--tokenizer", "moved"]).expect(0)
        self.assertTrue((self.folder / "exported/vocab.json").exists())
        self.assertIn("checkpoint of step 2", self.train("--tokenizer bytes", run="--out stopped"))

    def test_a_trace_is_reported_on(self):
        self.assertIn("cpu", self.launch([TILEGRAD, "report", "trace.json"]).expect(0).lower())


if __name__ == "__main__":
    support.main()
