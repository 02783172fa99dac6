"""The rows of scheduling.py in which the cores work beside GPUs, or memory is short."""

import json
from collections.abc import Iterator
from pathlib import Path

from simulations import LLAMA, TWO_STEPS, Line, Tilegrad, llama, on_gpus, other

BESIDE_GPUS = (
    "Model",
    "Flags",
    "Step",
    "GPUs busy",
    "Cores busy",
    "Copied",
    "Recomputation",
    "Over `--cpus 0`",
)
# A weight, its gradient and Adam's two moments, all in f32.
STATE_BYTES_PER_PARAMETER = 16
QWEN_7B = LLAMA | {
    "hidden_size": 3584,
    "intermediate_size": 18944,
    "num_attention_heads": 28,
    "num_key_value_heads": 4,
    "vocab_size": 152064,
    "num_hidden_layers": 28,
}
CASES = [
    ("gpt2-xl", "workstation --dtype bf16 --batch 4"),
    ("gpt2", "workstation --batch 32"),
    ("Qwen2.5-7B's sizes", "8xh100 --gpus 1 --dtype bf16 --batch 32 --seq 1024"),
    ("Llama-8B", "8xh100 --dtype bf16 --batch 32 --seq 4096"),
]
MACHINES_WITH_GPUS = ["8xh100", "4xa100-pcie", "mixed", "workstation"]
CLASSIFIERS = ["mlp", "cnn"]
TRANSFORMERS = ["gpt-mini", "gpt2", "gpt2-medium", "gpt2-large", "gpt2-xl"]


def cases(tilegrad: Tilegrad) -> Iterator[Line]:
    qwen = tilegrad.folder / "qwen-7b.json"
    qwen.write_text(json.dumps(QWEN_7B))
    configs = {"Qwen2.5-7B's sizes": str(qwen), "Llama-8B": llama(tilegrad.folder, 32)}
    for model, words in CASES:
        flags = ["--machine", *words.split(), "--model", configs.get(model, model), *TWO_STEPS]
        run = tilegrad.simulate(*flags)
        *gpus, cores = (device["busy_share"] for device in run["devices"])
        cells = [
            f"{run['step_ms']:.0f}",
            f"{sum(gpus) / len(gpus):.1%}",
            f"{cores:.1%}",
            f"{run['transferred_bytes'] / 1e9:.1f} GB",
            run["strategy"]["activation_checkpointing"],
            f"{tilegrad.step_ms(*flags, '--cpus', '0') / run['step_ms']:.2f} x",
        ]
        yield Line(BESIDE_GPUS, [model, f"`{words}`", *cells])


def never_slower(tilegrad: Tilegrad) -> Iterator[Line]:
    """Every preset at its default batch, on every shipped machine that has a GPU."""
    workloads = [[model] for model in CLASSIFIERS + TRANSFORMERS]
    workloads += [[model, "--dtype", "bf16"] for model in TRANSFORMERS]
    found = []
    for machine in MACHINES_WITH_GPUS:
        for workload in workloads:
            flags = ["--machine", machine, "--model", *workload]
            speed = tilegrad.step_ms(*flags, "--cpus", "0") / tilegrad.step_ms(*flags)
            found.append((speed, f"`{' '.join(workload)}` on `{machine}`"))
    yield other(
        f"Speed over `--cpus 0`, in {len(found)} pairs of a machine and a preset, simulated",
        "From "
        + " to ".join(f"{speed:.3f} x ({case})" for speed, case in (min(found), max(found))),
    )


def wide_model(folder: Path, state_bytes: float) -> str:
    """GPT-2 at the width of GPT-3, with as many layers as it takes to have that much state."""
    width = 12288
    layers = -int(-state_bytes // (12 * width**2 * STATE_BYTES_PER_PARAMETER))
    config = {"model_type": "gpt2", "n_embd": width, "n_head": 96, "n_layer": layers}
    path = folder / f"{layers}-layers.json"
    path.write_text(json.dumps(config | {"attn_pdrop": 0, "embd_pdrop": 0, "resid_pdrop": 0}))
    return str(path)


def offloading(tilegrad: Tilegrad) -> Iterator[Line]:
    memory = 8 * 79.2 * 2**30
    small, large = (
        tilegrad.simulate(
            *on_gpus("8xh100", 8, wide_model(tilegrad.folder, share * memory)), "--measure", "1"
        )["gflops"]
        for share in (0.1, 2)
    )
    yield other(
        "FLOP rate with state twice the memory of `8xh100`, over a model's that fits, simulated",
        f"{large / small:.1%}: {large / 1e3:.0f} and {small / 1e3:.0f} TFLOP/s",
    )
