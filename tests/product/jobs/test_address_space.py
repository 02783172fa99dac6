"""Under `ulimit -v` a run fits or is refused, and never runs out on the way."""

import json
import resource
import subprocess

import support
from support import PATIENCE, TILEGRAD, JobCase

MIB = 1 << 20
# 5 million parameters, so the weights and Adam's moments take 57 MiB.
LLAMA = {
    "model_type": "llama",
    "vocab_size": 256,
    "hidden_size": 256,
    "intermediate_size": 1024,
    "num_attention_heads": 4,
    "num_hidden_layers": 5,
    "max_position_embeddings": 32,
}


class AddressSpace(JobCase):
    def run_within(self, mebibytes, words):
        limit = (mebibytes * MIB,) * 2
        return subprocess.run(
            [TILEGRAD, *words.split(), "--cpus", "2", "--gpus", "0"],
            cwd=self.folder,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, limit),
            capture_output=True,
            text=True,
            timeout=PATIENCE,
            check=False,
        )

    def setUp(self):
        super().setUp()
        (self.folder / "llama.json").write_text(json.dumps(LLAMA))
        limits = range(64, 2048, 32)
        starts = (m for m in limits if self.run_within(m, "info").returncode == 0)
        self.least = next(starts, None)
        if self.least is None:
            self.skipTest("this build maps too much to start under a limit")

    def fits(self, mebibytes, data):
        words = f"train --model llama.json --data {data} --batch 4 --steps 2 --out run{mebibytes}"
        result = self.run_within(mebibytes, words)
        if result.returncode != 0:
            self.assertEqual(result.returncode, 1, result.stderr)
            self.assertIn("not enough memory", result.stderr)
        return result.returncode == 0

    def test_a_run_fits_or_is_refused(self):
        outcomes = [self.fits(self.least + more, "text.txt") for more in range(0, 224, 16)]
        self.assertEqual(outcomes, sorted(outcomes))
        self.assertEqual(set(outcomes), {False, True})

    def test_mapped_data_takes_its_share(self):
        with (self.folder / "tokens.bin").open("wb") as tokens:
            tokens.write(b"\1\0\2\0" * 1024)
            tokens.truncate(128 * MIB)
        self.assertFalse(self.fits(self.least + 160, "tokens.bin"))
        self.assertTrue(self.fits(self.least + 352, "tokens.bin"))


if __name__ == "__main__":
    support.main()
