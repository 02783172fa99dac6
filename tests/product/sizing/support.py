"""Small transformers whose sizes are worked out here, and running the command in TILEGRAD."""

import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

TILEGRAD = os.environ["TILEGRAD"]
FAILED = 1


class Gpt2:
    def __init__(self, layers, width, vocabulary, context):
        self.config = {
            "model_type": "gpt2",
            "n_layer": layers,
            "n_embd": width,
            "n_head": 4,
            "vocab_size": vocabulary,
            "n_positions": context,
        }
        # A layer has 12 squares of the width in its matrices, and 13 vectors in biases and norms.
        # The head is the table of tokens.
        self.multiplied = layers * (12 * width**2 + 13 * width) + (2 + vocabulary) * width
        self.parameters = self.multiplied + context * width
        self.largest_weight = max(vocabulary, 4 * width) * width
        self.flops_per_token = 6 * self.multiplied + 12 * layers * width * context


class SizingCase(unittest.TestCase):
    maxDiff = None

    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)

    def write(self, name, content):
        (self.folder / name).write_text(json.dumps(content))

    def command(self, line, status=0):
        done = subprocess.run(
            [TILEGRAD, *line.split()],
            cwd=self.folder,
            capture_output=True,
            text=True,
            check=False,
            timeout=300,
        )
        self.assertEqual(done.returncode, status, f"{line}\n{done.stderr}")
        return done

    def result(self, line, status=0):
        return json.loads(self.command(f"{line} --json", status).stdout)

    def assert_near(self, found, expected, share=1e-9):
        self.assertAlmostEqual(found, expected, delta=share * expected)
