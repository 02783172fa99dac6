"""Layers and optimizers, started from PyTorch's weights under PyTorch's names."""

from functools import partial

import pytest
import torch
from binding import assert_agrees, assert_gradients_agree, tg
from torch import nn, optim


class BiasAdd(nn.Module):
    def __init__(self, features):
        super().__init__()
        self.bias = nn.Parameter(torch.zeros(features))

    def forward(self, x):
        return x + self.bias


class CausalAttention(nn.Module):
    def __init__(self, width, heads):
        super().__init__()
        self.heads = heads
        self.query, self.key, self.value, self.output = (nn.Linear(width, width) for _ in range(4))

    def forward(self, x):
        parts = [
            project(x).unflatten(-1, (self.heads, -1)).transpose(-2, -3)
            for project in (self.query, self.key, self.value)
        ]
        mixed = nn.functional.scaled_dot_product_attention(*parts, is_causal=True)
        return self.output(mixed.transpose(-2, -3).flatten(-2))


def perceptron(options):
    layers = [
        tg.linear_layer(6, 9, options),
        tg.function_layer(tg.raw.tg_tanh),
        tg.linear_layer(9, 4, options),
    ]
    return tg.sequential(layers, len(layers))


def their_perceptron():
    return nn.Sequential(nn.Linear(6, 9), nn.Tanh(), nn.Linear(9, 4))


IMAGES = (3, 4, 7, 6)
GEOMETRY = {"stride": (2, 1), "padding": (1, 0), "groups": 2}

# Ours from layer options, PyTorch's, and the input's shape.
LAYERS = {
    "linear": (partial(tg.linear_layer, 6, 5), partial(nn.Linear, 6, 5), IMAGES),
    "bias": (partial(tg.bias_layer, 6), partial(BiasAdd, 6), IMAGES),
    "conv2d": (
        partial(tg.conv2d_layer, 4, 6, (3, 2), tg.options("conv2d", **GEOMETRY)),
        partial(nn.Conv2d, 4, 6, (3, 2), **GEOMETRY),
        IMAGES,
    ),
    "max_pool2d": (lambda _: tg.max_pool2d_layer(None), partial(nn.MaxPool2d, 2), IMAGES),
    "average_pool2d": (lambda _: tg.average_pool2d_layer(None), partial(nn.AvgPool2d, 2), IMAGES),
    "flatten": (lambda _: tg.flatten_layer(1), nn.Flatten, IMAGES),
    "embedding": (partial(tg.embedding_layer, 5, 3), partial(nn.Embedding, 5, 3), (4, 6)),
    "layer_norm": (
        partial(tg.layer_norm_layer, (7, 6), 1e-5),
        partial(nn.LayerNorm, (7, 6)),
        IMAGES,
    ),
    "rms_norm": (partial(tg.rms_norm_layer, (6,), 1e-5), partial(nn.RMSNorm, 6, 1e-5), IMAGES),
    "batch_norm": (partial(tg.batch_norm_layer, 4, None), partial(nn.BatchNorm2d, 4), IMAGES),
    "dropout": (lambda _: tg.dropout_layer(1), partial(nn.Dropout, 1), IMAGES),
    "attention": (
        partial(tg.attention_layer, 6, 2, tg.options("attention_layer", causal=True)),
        partial(CausalAttention, 6, 2),
        (3, 7, 6),
    ),
    "sequential": (perceptron, their_perceptron, (5, 6)),
}


def state_of(module):
    return {name: x for name, x in module.state_dict().items() if x.is_floating_point()}


def assert_states_agree(ours, theirs):
    tensors = tg.module_tensors(ours, None)
    names = [tg.dict_name(tensors, i).decode() for i in range(tg.dict_size(tensors))]
    tg.dict_free(tensors)
    assert names == list(state_of(theirs))
    for name, expected in state_of(theirs).items():
        assert_agrees(tg.module_tensor(ours, name), expected)


@pytest.fixture
def twins(dtype, tape):
    """Builds a module on both sides, with the same random weights."""
    built = []

    def build(make_ours, make_theirs):
        ours, theirs = make_ours(tg.options("layer", dtype=dtype)), make_theirs().to(dtype)
        built.append(ours)
        for name, parameter in theirs.named_parameters():
            tg.assign(tg.module_tensor(ours, name), tg.give(nn.init.normal_(parameter, std=0.5)))
        return ours, theirs

    yield build
    for module in built:
        tg.module_free(module)


@pytest.mark.parametrize("name", LAYERS)
def test_layer(name, twins, dtype, tape):
    *makers, shape = LAYERS[name]
    ours, theirs = twins(*makers)
    for training in (True, True, False):
        tg.tape_reset(tape)
        tg.module_set_training(ours, training)
        theirs.train(training)
        leaves = [(tg.module_tensor(ours, key), x) for key, x in theirs.named_parameters()]
        x = torch.randint(5, shape) if name == "embedding" else torch.randn(shape, dtype=dtype)
        own = tg.give(x)
        if x.is_floating_point():
            leaves.append((tg.tape_watch(tape, own), x.requires_grad_()))
        result, expected = tg.forward(ours, own), theirs(x)
        assert_gradients_agree(tape, result, expected, leaves)
        assert_agrees(result, expected)
        assert_states_agree(ours, theirs)


def test_gradients_of_gradients(twins, dtype, tape):
    ours, theirs = twins(perceptron, their_perceptron)
    x = torch.randn(5, 6, dtype=dtype, requires_grad=True)
    own = tg.tape_watch(tape, tg.give(x))
    slope = tg.gradient(tg.backward(tape, tg.sum(tg.gelu(tg.forward(ours, own)))), own)
    (expected,) = torch.autograd.grad(nn.functional.gelu(theirs(x)).sum(), x, create_graph=True)
    leaves = [(tg.module_tensor(ours, key), p) for key, p in theirs.named_parameters()]
    assert_gradients_agree(tape, slope, expected, [*leaves, (own, x)])


BETAS = {"beta1": 0.8, "beta2": 0.9, "eps": 1e-3}

# Our kind and settings, and PyTorch's optimizer.
OPTIMIZERS = {
    "sgd": ("SGD", {}, optim.SGD),
    "sgd-clipped": ("SGD", {"clip": 0.5}, optim.SGD),
    "momentum": ("SGD", {"momentum": 0.9}, partial(optim.SGD, momentum=0.9)),
    "nesterov": (
        "SGD",
        {"momentum": 0.8, "nesterov": True, "weight_decay": 0.1},
        partial(optim.SGD, momentum=0.8, nesterov=True, weight_decay=0.1),
    ),
    "adam": ("ADAM", {}, optim.Adam),
    "adam-decay": ("ADAM", {"weight_decay": 0.1}, partial(optim.Adam, weight_decay=0.1)),
    "adamw": ("ADAMW", {}, optim.AdamW),
    "adamw-tuned": (
        "ADAMW",
        {**BETAS, "clip": 0.5},
        partial(optim.AdamW, betas=(0.8, 0.9), eps=1e-3),
    ),
}


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_optimizer(name, twins, dtype, tape):
    kind, settings, make_theirs = OPTIMIZERS[name]
    ours, theirs = twins(perceptron, their_perceptron)
    steps, lr = 8, 0.05
    optimizer = tg.optimizer_new(ours, tg.options("optimizer", kind, lr, **settings))
    schedule = tg.options("schedule", "SCHEDULE_COSINE", lr, steps)
    their_optimizer = make_theirs(theirs.parameters(), lr=lr)
    their_schedule = optim.lr_scheduler.CosineAnnealingLR(their_optimizer, steps)
    for step in range(1, steps + 1):
        x, labels = torch.randn(7, 6, dtype=dtype), torch.randint(4, (7,))
        tg.tape_reset(tape)
        loss = tg.cross_entropy(tg.forward(ours, tg.give(x)), tg.give(labels))
        tg.optimizer_set_lr(optimizer, tg.schedule_lr(schedule, step))
        tg.optimizer_step(optimizer, tg.backward(tape, loss))

        their_optimizer.zero_grad()
        nn.functional.cross_entropy(theirs(x), labels).backward()
        if "clip" in settings:
            norm = nn.utils.clip_grad_norm_(theirs.parameters(), settings["clip"])
            assert_agrees(tg.optimizer_gradient_norm(optimizer), norm)
        their_optimizer.step()
        their_schedule.step()
    tg.optimizer_free(optimizer)
    assert_states_agree(ours, theirs)


def test_updates_by_hand_scale_their_gradient(dtype, tape):
    p, gradient = torch.randn(5, 7, dtype=dtype), torch.randn(5, 7, dtype=dtype)
    own, first, second = tg.give(p), tg.zeros(p.shape, dtype), tg.zeros(p.shape, dtype)
    half = tg.scalar(0.5, dtype)
    tg.sgd_update(own, tg.give(gradient), None, half, tg.options("sgd", 0.1))
    tg.adam_update(own, tg.give(gradient), first, second, half, 1, tg.options("adamw", 0.1))
    p.grad = gradient / 2
    optim.SGD([p], 0.1).step()
    optim.AdamW([p], 0.1).step()
    assert_agrees(own, p)


def test_counted_steps_leave_out_those_whose_gate_is_not_finite(dtype, tape):
    """PyTorch's loop skips such a step by not calling the optimizer."""
    counted = -(2**63)  # TG_COUNTED_STEP
    p = torch.randn(5, 7, dtype=dtype)
    own, first, second = tg.give(p.clone()), tg.zeros(p.shape, dtype), tg.zeros(p.shape, dtype)
    steps, total = tg.scalar(0, torch.int64), tg.zeros(p.shape, dtype)
    options, theirs = tg.options("adamw", 0.1), optim.AdamW([p], 0.1)
    their_total = torch.zeros_like(p)
    for scale in (0.5, float("nan"), 2.0, float("inf"), 1.0):
        gradient = torch.randn(5, 7, dtype=dtype)
        tg.tape_reset(tape)
        gate = tg.scalar(scale, dtype)
        factors = tg.count_step(steps, gate, options)
        tg.adam_update(own, tg.give(gradient), first, second, factors, counted, options)
        tg.assign(total, tg.add(total, tg.give(gradient)))
        tg.submit_step(gate, None, 0)
        if torch.tensor(scale).isfinite():
            p.grad = gradient * scale
            theirs.step()
            their_total += gradient
        assert_agrees(own, p)
        assert_agrees(total, their_total)
        assert_agrees(steps, theirs.state[p]["step"].long())
    assert_agrees(first, theirs.state[p]["exp_avg"])
    assert_agrees(second, theirs.state[p]["exp_avg_sq"])
