"""Compares training and files with PyTorch, NumPy and safetensors. `./run parity` runs it."""

import ctypes
import itertools
import json
import subprocess
import tempfile
import unittest
from functools import partial
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch.nn import functional
from torch.optim import SGD, Adam, AdamW, lr_scheduler
from torch_models import MODELS, decay_groups, scale_pixels

BUILD = Path(__file__).resolve().parents[3] / "build"
IMAGE, CLASSES, SAMPLES, BATCH, STEPS = (3, 12, 10), 7, 100, 24, 12


def warm_then_linear(optimizer):
    warm = lr_scheduler.LinearLR(optimizer, 1 / 4, 1, total_iters=3)
    decay = lr_scheduler.LinearLR(optimizer, 1, 0, total_iters=STEPS - 4)
    return lr_scheduler.SequentialLR(optimizer, [warm, decay], milestones=[4])


def stable_then_linear(optimizer):
    return lr_scheduler.LambdaLR(optimizer, lambda i: np.interp(i, [0.8 * STEPS, STEPS], [1, 0]))


# tilegrad's flags, then PyTorch's optimizer, weight decay, clipping and scheduler.
RECIPES = [
    ("", partial(AdamW, lr=1e-3), 0.01, None, None),
    (
        "--beta1 0.8 --beta2 0.95 --weight-decay 0.5 --clip 0.1 --schedule cosine --min-lr 1e-4",
        partial(AdamW, lr=1e-3, betas=(0.8, 0.95)),
        0.5,
        0.1,
        partial(lr_scheduler.CosineAnnealingLR, T_max=STEPS, eta_min=1e-4),
    ),
    ("--optimizer adam --weight-decay 0.1", partial(Adam, lr=1e-3), 0.1, None, None),
    ("--optimizer sgd --lr 0.1 --schedule wsd", partial(SGD, lr=0.1), 0, None, stable_then_linear),
    (
        "--optimizer sgd --lr 0.1 --momentum 0.9 --weight-decay 0.01 --schedule linear --warmup 4",
        partial(SGD, lr=0.1, momentum=0.9),
        0.01,
        None,
        warm_then_linear,
    ),
    (
        "--optimizer sgd --lr 0.1 --momentum 0.9 --nesterov --clip 0.3",
        partial(SGD, lr=0.1, momentum=0.9, nesterov=True),
        0,
        0.3,
        None,
    ),
]


def train_in_torch(model, x, y, recipe):
    _, make_optimizer, decay, clip, make_scheduler = recipe
    optimizer = make_optimizer(decay_groups(model, decay))
    scheduler = make_scheduler(optimizer) if make_scheduler else None
    batches = itertools.cycle(zip(x.split(BATCH), y.split(BATCH), strict=True))
    lines = []
    for samples, labels in itertools.islice(batches, STEPS):
        optimizer.zero_grad()
        loss = functional.cross_entropy(model(samples), labels)
        loss.backward()
        lines.append({"loss": loss.item(), "lr": optimizer.param_groups[0]["lr"]})
        norm = torch.nn.utils.clip_grad_norm_(model.parameters(), clip or float("inf"))
        lines[-1]["grad_norm"] = norm.item()
        optimizer.step()
        if scheduler:
            scheduler.step()
    return [*lines, {"val_loss": functional.cross_entropy(model(x), y).item()}]


class Training(unittest.TestCase):
    def compare(self, name, recipe, seed, folder):
        torch.manual_seed(seed)
        pixels = torch.randint(256, (SAMPLES, *IMAGE), dtype=torch.uint8)
        labels = torch.randint(CLASSES, (SAMPLES,))
        model = MODELS[name](IMAGE, CLASSES)
        np.save(folder / "x.npy", pixels.numpy())
        np.save(folder / "y.npy", labels.numpy())
        # The same samples in another order have the same mean loss.
        (folder / "held").mkdir()
        np.save(folder / "held/x.npy", pixels.flip(0).numpy())
        np.save(folder / "held/y.npy", labels.flip(0).numpy())
        save_file(model.state_dict(), folder / "model.safetensors")
        config = {"model_type": name, "input_shape": IMAGE, "num_classes": CLASSES}
        (folder / "config.json").write_text(json.dumps(config))

        flags = (
            f"--model . --data . --val held --out run --no-shuffle --batch {BATCH} --steps {STEPS}"
        )
        command = [BUILD / "bin/tilegrad", "train", *flags.split(), *recipe[0].split()]
        run = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
        self.assertEqual(run.returncode, 0, run.stderr)
        ours = map(json.loads, (folder / "run/metrics.jsonl").read_text().splitlines())

        theirs = train_in_torch(model, scale_pixels(pixels), labels, recipe)
        for line, expected in zip(ours, theirs, strict=True):
            for key, value in expected.items():
                np.testing.assert_allclose(line[key], value, rtol=1e-4, err_msg=f"{key} in {line}")

        model.load_state_dict(load_file(folder / "run/model/model.safetensors"))
        loss = functional.cross_entropy(model(scale_pixels(pixels)), labels).item()
        np.testing.assert_allclose(line["val_loss"], loss, rtol=1e-5)

    def differences(self, name, recipe):
        for seed in range(3):
            with tempfile.TemporaryDirectory() as folder:
                try:
                    self.compare(name, recipe, seed, Path(folder))
                except AssertionError as difference:
                    yield str(difference)

    def test_the_same_weights_give_the_same_losses(self):
        """Two seeds of three must agree. Now and then the inputs of a maximum or a ReLU tie to
        within 1e-8, so that rounding decides it, and the two runs part from that step on."""
        for name, recipe in itertools.product(MODELS, RECIPES):
            with self.subTest(model=name, flags=recipe[0]):
                differences = list(self.differences(name, recipe))
                self.assertLessEqual(len(differences), 1, differences)


class Files(unittest.TestCase):
    """The library loads a file that a peer wrote, and saves it for the peer to read."""

    def setUp(self):
        self.library = ctypes.CDLL(str(BUILD / "lib/libtilegrad.so"))
        self.library.tg_error_message.restype = ctypes.c_char_p
        self.assertEqual(self.library.tg_init(None), 0)
        self.addCleanup(self.library.tg_shutdown)
        self.path = Path(self.enterContext(tempfile.TemporaryDirectory()), "file")

    def rewrite(self, load, save):
        load.restype = ctypes.c_void_p
        status = save(bytes(self.path), ctypes.c_void_p(load(bytes(self.path))))
        self.assertEqual(status, 0, self.library.tg_error_message())

    def test_npy(self):
        types = "?" + np.typecodes["AllInteger"] + np.typecodes["Float"]
        shapes = [(), (5,), (0, 3), (2, 3, 4)]
        for form in itertools.product(types, "<>", "CF", shapes, [(1, 0), (2, 0), (3, 0)]):
            code, byte_order, order, shape, version = form
            values = np.arange(np.prod(shape, dtype=int)).reshape(shape)
            values = values if np.dtype(code).kind == "u" else values - 3
            array = np.array(values, np.dtype(code).newbyteorder(byte_order), order=order)
            with self.subTest(form=form):
                with self.path.open("wb") as file:
                    np.lib.format.write_array(file, array, version)
                self.rewrite(self.library.tg_load_npy, self.library.tg_save_npy)
                self.assertEqual(np.load(self.path).shape, shape)
                np.testing.assert_array_equal(np.load(self.path), array)

    def test_safetensors(self):
        names = "float64 float32 float16 bfloat16 int64 int32 int16 int8 uint64 uint32 uint16 uint8"
        values = torch.arange(15).reshape(3, 5)
        tensors = {name: values.to(getattr(torch, name), copy=True) for name in names.split()}
        tensors |= {"bool": values > 4, "scalar": torch.tensor(-2.5), "empty": torch.zeros(0, 2)}
        save_file(tensors, self.path)
        self.rewrite(self.library.tg_load_safetensors, self.library.tg_save_safetensors)
        loaded = load_file(self.path)
        self.assertEqual(loaded.keys(), tensors.keys())
        for name, tensor in tensors.items():
            self.assertTrue(torch.equal(loaded[name].double(), tensor.double()), name)
