"""Element types, and tensors on their way to and from NumPy and PyTorch."""

import itertools
import locale
import subprocess
import weakref

import numpy as np
import pytest
import torch
from binding import DTYPES, Error, assert_agrees, tg

ARITHMETIC = {tg.add: torch.add, tg.mul: torch.mul, tg.div: torch.div, tg.less: torch.lt}


def sample(dtype, *shape):
    return (torch.rand(shape) * 6 + 1).to(dtype)


@pytest.mark.parametrize("first", DTYPES, ids=str)
def test_casts_and_promotion(first, tape):
    a = sample(first, 3, 5)
    for second in DTYPES:
        assert_agrees(tg.cast(tg.give(a), second), a.to(second))
        for b, (ours, theirs) in itertools.product(
            [sample(second, 5), sample(second).round() if second.is_floating_point else a],
            ARITHMETIC.items(),
        ):
            assert_agrees(ours(tg.give(a), tg.give(b)), theirs(a, b))
    assert_agrees(tg.sum(tg.give(a)), a.sum())
    assert_agrees(tg.cumulative_sum(tg.give(a), 1), a.cumsum(1))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_views_of_pytorch_keep_their_bits(dtype, tape):
    x = sample(dtype, 4, 5, 6)
    for view in (x, x.permute(2, 0, 1), x[1:, ::2, 3], x[0, 0].expand(3, 6), x[1, 2, 3], x[:0]):
        torch.testing.assert_close(tg.take(tg.give(view)), view, rtol=0, atol=0)


class Exported:
    def __init__(self, tensor):
        self.tensor = tensor

    def __dlpack__(self, **_):
        return tg.capsule(self.tensor)


@pytest.mark.parametrize("name", ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "?"])
def test_numpy_arrays_come_back_and_are_let_go(name, tape):
    owner = np.arange(-12, 12).reshape(4, 6).astype(name)
    expected, alive = owner[::-1, ::-2].copy(), weakref.ref(owner)
    tensor = tg.give(owner[::-1, ::-2])
    del owner
    assert alive() is None
    np.testing.assert_array_equal(np.from_dlpack(Exported(tensor)), expected)


def test_complex_numbers_are_refused(tape):
    with pytest.raises(Error, match="from_dlpack: no tensor type"):
        tg.give(torch.ones(2, dtype=torch.complex64))


def test_printing_ignores_a_locale_with_decimal_commas(tape, tmp_path, monkeypatch):
    command = ["localedef", "-i", "de_DE", "-f", "ISO-8859-1", tmp_path / "commas"]
    if subprocess.run(command, capture_output=True, check=False).returncode != 0:
        pytest.skip("the system has no source of a German locale")
    monkeypatch.setenv("LOCPATH", str(tmp_path))
    locale.setlocale(locale.LC_NUMERIC, "commas")
    try:
        assert tg.format(tg.give(torch.tensor([1.5, 2.25])), None) == b"f32 [2] [1.5, 2.25]"
        assert locale.localeconv()["decimal_point"] == ","
    finally:
        locale.setlocale(locale.LC_NUMERIC, "C")
