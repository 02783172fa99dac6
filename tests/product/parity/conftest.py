"""Fixtures for the comparisons with PyTorch: the library's workers, a tape, and each float type."""

import pytest
import torch
from binding import tg

PLANNING = {"planned": {}, "split-unfused": {"split": 3, "fusion": False}}


@pytest.fixture(scope="module", params=PLANNING)
def workers(request):
    torch.set_num_threads(1)
    tg.init(tg.options("init", **PLANNING[request.param]))
    yield
    tg.shutdown()


@pytest.fixture
def tape(workers):
    """A fresh tape, in a scope that lasts for the test."""
    torch.manual_seed(0)
    scope, tape = tg.scope_begin(), tg.tape_new()
    yield tape
    tg.tape_free(tape)
    tg.scope_end(scope)


@pytest.fixture(params=[torch.float32, torch.float64], ids=["f32", "f64"])
def dtype(request):
    if request.param is torch.float64 and "conv2d" in request.node.name:
        pytest.skip("tilegrad has no f64 convolution")
    return request.param
