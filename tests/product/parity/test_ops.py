"""Each op's values and gradients. A row is our function, PyTorch's, and the inputs."""

import ctypes
import math
import re
from functools import partial

import pytest
import torch
from binding import HEADERS, PROTOTYPE, ROOT, assert_agrees, assert_gradients_agree, tg
from torch.nn import functional as F


def real(*shape):
    return lambda dtype: torch.randn(shape, dtype=dtype, requires_grad=True)


def positive(*shape):
    return lambda dtype: (torch.rand(shape, dtype=dtype) * 0.9 + 0.05).requires_grad_()


def halves(*shape):
    """Few distinct values, so that ties and kinks are met."""
    return lambda dtype: (torch.randint(-3, 4, shape).to(dtype) / 2).requires_grad_()


def constant(make):
    return lambda dtype: make(dtype).detach()


def below(limit, *shape):
    return lambda _: torch.randint(limit, shape)


def flags(*shape):
    return lambda _: torch.rand(shape) < 0.6


ROWS = {}


def row(name, ours, theirs, *inputs):
    assert name not in ROWS
    ROWS[name] = ours, theirs, inputs


UNARY = {
    tg.neg: torch.neg,
    tg.abs: torch.abs,
    tg.sign: torch.sign,
    tg.square: torch.square,
    tg.floor: torch.floor,
    tg.ceil: torch.ceil,
    tg.round: torch.round,
    tg.exp: torch.exp,
    tg.sin: torch.sin,
    tg.cos: torch.cos,
    tg.erf: torch.erf,
    tg.tanh: torch.tanh,
    tg.sigmoid: torch.sigmoid,
    tg.relu: torch.relu,
    tg.silu: F.silu,
    tg.gelu: F.gelu,
    tg.gelu_tanh: partial(F.gelu, approximate="tanh"),
    tg.is_finite: torch.isfinite,
    tg.logical_not: torch.logical_not,
    tg.sum: torch.sum,
    tg.mean: torch.mean,
    tg.max: torch.max,
    tg.min: torch.min,
    tg.variance: torch.var,
}
UNARY_OF_POSITIVES = {
    tg.reciprocal: torch.reciprocal,
    tg.sqrt: torch.sqrt,
    tg.rsqrt: torch.rsqrt,
    tg.log: torch.log,
    tg.log1p: torch.log1p,
}
BINARY = {
    tg.add: torch.add,
    tg.sub: torch.sub,
    tg.mul: torch.mul,
    tg.maximum: torch.maximum,
    tg.minimum: torch.minimum,
    tg.equal: torch.eq,
    tg.not_equal: torch.ne,
    tg.less: torch.lt,
    tg.less_equal: torch.le,
    tg.greater: torch.gt,
    tg.greater_equal: torch.ge,
    tg.logical_and: torch.logical_and,
    tg.logical_or: torch.logical_or,
}
BINARY_OF_POSITIVES = {tg.div: torch.div, tg.pow: torch.pow}

for ours, theirs in UNARY.items():
    row(ours.__name__, ours, theirs, real(7, 19))
    row(f"{ours.__name__}-ties", ours, theirs, halves(7, 5))
for ours, theirs in UNARY_OF_POSITIVES.items():
    row(ours.__name__, ours, theirs, positive(7, 19))
for ours, theirs in BINARY.items():
    row(ours.__name__, ours, theirs, halves(4, 1, 5), halves(6, 1))
for ours, theirs in BINARY_OF_POSITIVES.items():
    row(ours.__name__, ours, theirs, positive(4, 1, 5), positive(6, 1))

# Functions of one tensor and some settings: ours, its settings, PyTorch's, and PyTorch's settings.
WITH_SETTINGS = [
    (tg.cast, [torch.float64], torch.Tensor.double, []),
    (tg.cast, [torch.int32], torch.Tensor.int, []),
    (tg.add_scalar, [0.3], torch.add, [0.3]),
    (tg.mul_scalar, [-0.3], torch.mul, [-0.3]),
    (tg.pow_scalar, [3], torch.pow, [3]),
    (tg.clamp, [-0.5, 1], torch.clamp, [-0.5, 1]),
    (tg.clamp, [-math.inf, 0], torch.clamp, [None, 0]),
    (tg.reshape, [(10, -1)], torch.reshape, [(10, -1)]),
    (tg.flatten, [1], torch.flatten, [1]),
    (tg.squeeze, [-3], torch.squeeze, [-3]),
    (tg.unsqueeze, [-1], torch.unsqueeze, [-1]),
    (tg.permute, [(3, 0, 2, 1)], torch.permute, [(3, 0, 2, 1)]),
    (tg.transpose, [0, -1], torch.transpose, [0, -1]),
    (tg.expand, [(2, 4, 3, 5, 6)], torch.broadcast_to, [(2, 4, 3, 5, 6)]),
    (tg.slice, [-1, -5, 99, 2], lambda x: x[..., -5:99:2], []),
    (tg.sum_over, [(0, -1), False], torch.sum, [(0, -1)]),
    (tg.mean_over, [(2,), True], torch.mean, [2, True]),
    (tg.max_over, [(0, 2), True], torch.amax, [(0, 2), True]),
    (tg.min_over, [(-1,), False], torch.amin, [-1]),
    (tg.variance_over, [(0, 3), False, 0], partial(torch.var, correction=0), [(0, 3)]),
    (tg.cumulative_sum, [0], torch.cumsum, [0]),
    (tg.cumulative_sum, [-1], torch.cumsum, [-1]),
    (tg.argmax, [2], torch.argmax, [2]),
    (tg.softmax, [-1], torch.softmax, [-1]),
    (tg.softmax, [0], torch.softmax, [0]),
    (tg.log_softmax, [2], torch.log_softmax, [2]),
]


def with_settings(function, *settings):
    return lambda *inputs: function(*inputs, *settings)


for ours, settings, theirs, their_settings in WITH_SETTINGS:
    functions = with_settings(ours, *settings), with_settings(theirs, *their_settings)
    row(f"{ours.__name__}{settings}", *functions, halves(4, 1, 5, 6))

row("where", tg.where, torch.where, flags(5, 1), real(5, 7), real(7))
for name, ours, theirs in [("concat", tg.concat, torch.cat), ("stack", tg.stack, torch.stack)]:
    row(
        name,
        lambda *x, ours=ours: ours(x, len(x), -2),
        lambda *x, theirs=theirs: theirs(x, -2),
        *[real(4, 3, 5)] * 3,
    )
row(
    "gather",
    lambda x, at: tg.gather(x, 1, at),
    lambda x, at: x.gather(1, at),
    real(5, 4, 3),
    below(4, 4, 7, 3),
)
row(
    "scatter_add",
    lambda x, at, values: tg.scatter_add(x, 0, at, values),
    lambda x, at, values: x.scatter_add(0, at, values),
    real(4, 6),
    below(4, 9, 5),
    real(9, 5),
)
HYPOT = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double, ctypes.c_void_p)(
    lambda x, _: math.hypot(x, 1)
)
row(
    "map_elements",
    lambda x: tg.map_elements(x, HYPOT, None),
    lambda x: x.hypot(x.new_ones(())),
    constant(real(5, 3)),
)
for a, b in [
    [(33, 17), (17, 21)],
    [(7,), (7, 4)],
    [(5, 7), (7,)],
    [(7,), (7,)],
    [(3, 1, 5, 7), (2, 7, 4)],
    [(7,), (2, 7, 4)],
    [(3, 0), (0, 4)],
]:
    row(f"matmul{a}{b}", tg.matmul, torch.matmul, real(*a), real(*b))
row("linear", tg.linear, F.linear, real(3, 5, 7), real(4, 7), real(4))
row("embedding", tg.embedding, lambda table, ids: table[ids], real(5, 6), below(5, 3, 7))

for settings, channels in [
    ({}, 4),
    ({"stride": (2, 1), "padding": (1, 2), "dilation": (1, 2)}, 4),
    ({"groups": 2}, 2),
]:
    row(
        f"conv2d{settings}",
        with_settings(tg.conv2d, tg.options("conv2d", **settings)),
        partial(F.conv2d, **settings),
        real(3, 4, 7, 8),
        real(6, channels, 3, 2),
        real(6),
    )
for ours, theirs in [(tg.max_pool2d, F.max_pool2d), (tg.average_pool2d, F.avg_pool2d)]:
    row(ours.__name__, with_settings(ours, None), with_settings(theirs, 2), halves(3, 2, 7, 6))
    row(
        f"{ours.__name__}-overlapping",
        with_settings(ours, tg.options("pool2d", 3, stride=(2, 1), padding=(1, 0))),
        with_settings(theirs, 3, (2, 1), (1, 0)),
        real(3, 2, 7, 6),
    )

row(
    "layer_norm",
    with_settings(tg.layer_norm, 1e-3),
    lambda x, weight, bias: F.layer_norm(x, weight.shape, weight, bias, 1e-3),
    real(5, 3, 7),
    real(3, 7),
    real(3, 7),
)
row(
    "rms_norm",
    with_settings(tg.rms_norm, 1e-3),
    lambda x, weight: F.rms_norm(x, weight.shape, weight, 1e-3),
    real(5, 3, 7),
    real(7),
)
for training in (True, False):
    row(
        f"batch_norm-training={training}",
        with_settings(tg.batch_norm, tg.options("batch_norm", training=training)),
        lambda x, w, b, mean, var, training=training: F.batch_norm(x, mean, var, w, b, training),
        real(5, 3, 4),
        real(3),
        real(3),
        constant(real(3)),
        constant(positive(3)),
    )

row("cross_entropy", tg.cross_entropy, F.cross_entropy, real(9, 5), below(5, 9))
row("mean_squared_error", tg.mean_squared_error, F.mse_loss, real(9, 5), real(9, 5))
BCE = F.binary_cross_entropy_with_logits
row("binary_cross_entropy", tg.binary_cross_entropy, BCE, halves(9, 5), positive(9, 5))
for reduction in ("mean", "sum", "none"):
    own = f"REDUCE_{reduction.upper()}"
    options = tg.options("cross_entropy", reduction=own, ignored_label=1, smoothing=0.2)
    loss = partial(F.cross_entropy, reduction=reduction, ignore_index=1, label_smoothing=0.2)
    row(
        f"cross_entropy-{reduction}",
        with_settings(tg.cross_entropy_with, options),
        loss,
        real(9, 5),
        below(5, 9),
    )
    row(
        f"linear_cross_entropy-{reduction}",
        with_settings(tg.linear_cross_entropy, options),
        lambda x, weight, labels, loss=loss: loss(F.linear(x, weight), labels),
        real(9, 6),
        real(5, 6),
        below(5, 9),
    )
    for ours, theirs in [
        (tg.mean_squared_error_with, F.mse_loss),
        (tg.binary_cross_entropy_with, BCE),
    ]:
        row(
            f"{ours.__name__}-{reduction}",
            with_settings(ours, tg.options("loss", reduction=own)),
            partial(theirs, reduction=reduction),
            real(9, 5),
            positive(9, 5),
        )

ATTEND = partial(F.scaled_dot_product_attention, enable_gqa=True)
HEADS = real(2, 4, 7, 6), real(2, 2, 7, 6), real(2, 2, 7, 5)
row("attention", with_settings(tg.attention, None), ATTEND, *HEADS)
row(
    "attention-causal",
    with_settings(tg.attention, tg.options("attention", causal=True, scale=0.3)),
    partial(ATTEND, is_causal=True, scale=0.3),
    *HEADS,
)
row(
    "attention-masked",
    lambda q, k, v, mask: tg.attention(q, k, v, tg.options("attention", mask=mask)),
    ATTEND,
    *HEADS,
    flags(2, 1, 7, 7),
)
row(
    "attention-cached",
    with_settings(tg.attention, tg.options("attention", valid_keys=4)),
    lambda q, k, v: ATTEND(q, k[:, :, :4], v[:, :, :4]),
    *HEADS,
)


def attend_locally(q, k, v, window=0, soft_cap=0.0, valid_keys=None):
    k, v = (x[:, :, :valid_keys].repeat_interleave(q.shape[1] // x.shape[1], 1) for x in (k, v))
    scores = q @ k.mT / q.shape[-1] ** 0.5
    if soft_cap:
        scores = soft_cap * torch.tanh(scores / soft_cap)
    diagonal = k.shape[-2] - q.shape[-2]
    seen = torch.ones(scores.shape[-2:], dtype=torch.bool).tril(diagonal)
    if window:
        seen = seen.triu(diagonal - window + 1)
    return scores.masked_fill(~seen, -torch.inf).softmax(-1) @ v


for name, queries, settings in [
    ("window", 150, {"window": 37}),
    ("soft-cap", 150, {"soft_cap": 0.8}),
    ("window-capped-cached", 3, {"window": 20, "soft_cap": 2.0, "valid_keys": 131}),
]:
    row(
        f"attention-{name}",
        with_settings(tg.attention, tg.options("attention", causal=True, **settings)),
        partial(attend_locally, **settings),
        real(1, 4, queries, 6),
        real(1, 2, 150, 6),
        real(1, 2, 150, 5),
    )


def rotate(x, frequencies, start):
    angles = torch.outer(torch.arange(start, start + x.shape[-2], dtype=x.dtype), frequencies)
    turned = torch.complex(*x.chunk(2, -1)) * torch.polar(torch.ones_like(angles), angles)
    return torch.cat([turned.real, turned.imag], -1)


row("rotary", with_settings(tg.rotary, 3), with_settings(rotate, 3), real(2, 5, 6), positive(3))

# Each row of the batch is packed with examples of these lengths, and PyTorch takes each alone.
EXAMPLES = [[70, 1, 79], [150], [3, 61, 64, 22]]
POSITIONS = torch.stack([torch.cat([torch.arange(n) for n in lengths]) for lengths in EXAMPLES])


def each_alone(function, *tensors):
    rows = []
    for b, lengths in enumerate(EXAMPLES):
        examples = zip(*(x[b : b + 1].split(lengths, -2) for x in tensors), strict=True)
        rows.append(torch.cat([function(*example) for example in examples], -2))
    return torch.cat(rows)


def attend_packed(q, k, v, **settings):
    first_keys = tg.give((torch.arange(150) - POSITIONS).int())
    options = tg.options("attention", causal=True, first_keys=first_keys, **settings)
    return tg.attention(q, k, v, options)


for name, settings in [("packed", {}), ("packed-window-capped", {"window": 37, "soft_cap": 0.8})]:
    row(
        f"attention-{name}",
        partial(attend_packed, **settings),
        partial(each_alone, partial(attend_locally, **settings)),
        real(3, 4, 150, 6),
        real(3, 2, 150, 6),
        real(3, 2, 150, 5),
    )

row(
    "rotary-packed",
    lambda x, speeds: tg.rotary_with(x, speeds, tg.options("rotary", positions=tg.give(POSITIONS))),
    lambda x, speeds: each_alone(lambda example: rotate(example, speeds, 0), x),
    real(3, 3, 150, 6),
    constant(positive(3)),
)


def assigned(assign):
    def run(x, value):
        target = tg.neg(x)
        assign(target, value)
        return target

    return run


row("assign", assigned(tg.assign), lambda x, value: value.expand_as(x), real(4, 5), real(5))
row("assign_add", assigned(tg.assign_add), lambda x, value: value - x, real(4, 5), real(5))
row(
    "assign_slice",
    assigned(lambda target, value: tg.assign_slice(target, 0, 2, value)),
    lambda x, value: (-x).slice_scatter(value, 0, 2, 5),
    real(7, 4),
    real(3, 4),
)


@pytest.mark.parametrize("name", ROWS)
def test_op(name, dtype, tape):
    ours, theirs, makers = ROWS[name]
    inputs = [make(dtype) for make in makers]
    own = [tg.give(x) for x in inputs]
    pairs = list(zip(own, inputs, strict=True))
    leaves = [(tg.tape_watch(tape, leaf), x) for leaf, x in pairs if x.requires_grad]
    result, expected = ours(*own), theirs(*inputs)
    if expected.requires_grad:
        assert_gradients_agree(tape, result, expected, leaves)
    assert_agrees(result, expected)
    for tensor, x in pairs:
        assert_agrees(tensor, x)


def test_dropout_keeps_and_scales_as_pytorch_does(dtype, tape):
    x = real(40, 25)(dtype)
    own = tg.tape_watch(tape, tg.give(x))
    result = tg.dropout(None, own, 0.25)
    kept = tg.take(result) != 0
    assert abs(kept.double().mean() - 0.75) < 0.07
    expected = x * kept * F.dropout(torch.ones_like(x), 0.25).max()
    assert_gradients_agree(tape, result, expected, [(own, x)])
    assert_agrees(result, expected)


@pytest.mark.parametrize("ours", [*UNARY, *UNARY_OF_POSITIVES], ids=lambda f: f.__name__)
def test_special_values(ours, dtype, tape):
    x = torch.tensor([0, -0.0, -1, 1e-30, 30, -200, 1e30, math.nan], dtype=dtype)
    assert_agrees(ours(tg.give(x)), {**UNARY, **UNARY_OF_POSITIVES}[ours](x))


def test_constructors(dtype, tape):
    assert_agrees(tg.full((2, 3), 0.1, dtype), torch.full((2, 3), 0.1, dtype=dtype))
    assert_agrees(tg.zeros((0, 3), dtype), torch.zeros(0, 3, dtype=dtype))
    assert_agrees(tg.ones((), dtype), torch.ones((), dtype=dtype))
    assert_agrees(tg.arange(2, -1, -0.3, dtype), torch.arange(2, -1, -0.3, dtype=dtype))
    assert_agrees(tg.eye(3, 5, dtype), torch.eye(3, 5, dtype=dtype))


def test_every_op_and_layer_is_compared():
    """Those that draw at random have other streams than PyTorch's, so random.h is left out."""
    tests = "".join(path.read_text() for path in (ROOT / "tests/product/parity").glob("*.py"))
    declared = {
        name
        for header in ("ops.h", "functional.h", "transformer.h", "nn.h")
        for _, name, _ in PROTOTYPE.findall(HEADERS[header])
        if not name.endswith("_defaults") and (header != "nn.h" or name.endswith("_layer"))
    }
    assert declared - set(re.findall(r"\btg\.(\w+)", tests)) == set()
