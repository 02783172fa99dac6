"""Compares LoRA with PEFT: the losses of training, and adapters that travel both ways."""

import json
import shutil
import subprocess
from pydoc_data.topics import topics

import numpy as np
import pytest
import torch
from peft import AutoPeftModelForCausalLM, LoraConfig, PeftModel, get_peft_model
from safetensors.torch import load_file
from test_families import CASES, VOCABULARY, make_model
from test_families import load as load_eager
from test_transformer import BATCH, GPT2, ROOT, SEQ, SMOL, STEPS, load, loss_of, published, tilegrad
from torch_models import decay_groups
from transformers import AutoTokenizer

FAMILIES = sorted({case.split("-")[0]: case for case in reversed(CASES)}.values())
TEXT = topics["exceptions"] + topics["truth"] + topics["with"]


def our_loss(model, samples, scratch):
    np.save(scratch / "sample.npy", samples[0].numpy())
    flags = ["--data", scratch / "sample.npy", "--seq", SEQ, "--json"]
    return json.loads(tilegrad("eval", "--model", model, *flags))["loss"]


def random_adapter(base, **options):
    config = LoraConfig(task_type="CAUSAL_LM", init_lora_weights=False, **options)
    return get_peft_model(base, config).eval()


def test_smollm2_follows_peft(tmp_path):
    """Both start from PEFT's new adapter, since the two draw A differently."""
    torch.manual_seed(0)
    folder, run = published(SMOL), tmp_path / "run"
    config = LoraConfig(task_type="CAUSAL_LM", r=16, lora_alpha=32, target_modules="all-linear")
    model = get_peft_model(load(folder).float(), config).train()
    model.save_pretrained(tmp_path / "start")
    (tmp_path / "text.txt").write_text(TEXT, encoding="utf-8")
    flags = f"--no-shuffle --batch {BATCH} --seq {SEQ} --steps {STEPS} --lr 1e-3".split()
    tilegrad(
        "train",
        "--model",
        tmp_path / "start",
        "--data",
        tmp_path / "text.txt",
        "--out",
        run,
        *flags,
    )
    ours = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]

    optimizer = torch.optim.AdamW(decay_groups(model, 0.01), lr=1e-3)
    tokens = AutoTokenizer.from_pretrained(folder)(TEXT).input_ids
    samples = torch.tensor(tokens).unfold(0, SEQ + 1, SEQ)
    for line, batch in zip(ours, samples.split(BATCH)[:STEPS], strict=True):
        optimizer.zero_grad()
        loss = loss_of(model, batch)
        loss.backward()
        norm = torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        print(f"step {line['step']}: {line['loss']:.6f} here, {loss.item():.6f} in PEFT")
        assert line["loss"] == pytest.approx(loss.item(), abs=1e-3), line
        assert line["grad_norm"] == pytest.approx(norm.item(), rel=1e-2), line

    saved = AutoPeftModelForCausalLM.from_pretrained(run / "adapter", dtype=torch.float32)
    with torch.no_grad():
        theirs = loss_of(model, samples[-1:]).item()
        assert loss_of(saved, samples[-1:]).item() == pytest.approx(theirs, abs=1e-3)
    tilegrad("export", "--model", run, "--out", tmp_path / "merged")
    assert load(tmp_path / "merged").dtype == torch.bfloat16


@pytest.mark.filterwarnings("ignore:fan_in_fan_out")
@pytest.mark.parametrize("case", FAMILIES)
def test_an_adapter_from_peft_loads_and_merges(case, tmp_path):
    base = make_model(tmp_path / "base", case, keeps_config=False)
    model = random_adapter(load_eager(base), r=3, lora_alpha=5, target_modules="all-linear")
    model.save_pretrained(tmp_path / "adapter")
    samples = torch.randint(VOCABULARY, (1, SEQ + 1))
    theirs = loss_of(model, samples).item()
    assert our_loss(tmp_path / "adapter", samples, tmp_path) == pytest.approx(theirs, abs=1e-4)

    tilegrad(
        "export",
        "--model",
        tmp_path / "adapter",
        "--max-shard-size",
        "30K",
        "--out",
        tmp_path / "merged",
    )
    assert len(list((tmp_path / "merged").glob("*.safetensors"))) > 1
    merged = load_eager(tmp_path / "merged").state_dict()
    torch.testing.assert_close(merged, model.merge_and_unload().state_dict())


@pytest.mark.filterwarnings("error::UserWarning:peft")
@pytest.mark.parametrize("case", FAMILIES)
def test_our_adapter_loads_in_peft(case, tmp_path):
    base, run = make_model(tmp_path / "base", case, keeps_config=False), tmp_path / "run"
    flags = f"--lora 3 --lora-alpha 4.5 --data synthetic --batch 2 --seq {SEQ} --steps 3 --lr 0.03"
    tilegrad("train", "--model", base, "--out", run, *flags.split())
    samples = torch.randint(VOCABULARY, (1, SEQ + 1))
    before = loss_of(load_eager(base), samples).item()
    theirs = loss_of(PeftModel.from_pretrained(load_eager(base), run / "adapter"), samples).item()
    assert our_loss(run, samples, tmp_path) == pytest.approx(theirs, abs=1e-4)
    assert abs(theirs - before) > 1e-3


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"use_rslora": True, "target_modules": ["o_proj"]},
        {"target_modules": r".*\.[02]\.mlp\.(up|down)_proj"},
        {"target_modules": ["q_proj", "k_proj"], "layers_to_transform": [1]},
        {"target_modules": "all-linear", "exclude_modules": ["gate_proj"]},
    ],
    ids=["defaults", "rslora", "pattern", "layers", "excluded"],
)
def test_each_way_to_choose_layers(options, tmp_path):
    base = make_model(tmp_path / "base", "qwen3", keeps_config=False)
    model = random_adapter(load_eager(base), **options)
    model.to(torch.bfloat16).save_pretrained(tmp_path / "adapter")
    model = PeftModel.from_pretrained(load_eager(base), tmp_path / "adapter")
    samples = torch.randint(VOCABULARY, (1, SEQ + 1))
    theirs = loss_of(model, samples).item()
    assert our_loss(tmp_path / "adapter", samples, tmp_path) == pytest.approx(theirs, abs=1e-4)


def test_a_new_adapter_starts_as_in_peft(tmp_path):
    base = make_model(tmp_path / "base", "qwen3", keeps_config=False)
    flags = ["--lora", 64, "--data", "synthetic", "--seq", 4, "--steps", 1, "--lr", 0]
    tilegrad("train", "--model", base, *flags, "--out", tmp_path / "run")
    config = LoraConfig(task_type="CAUSAL_LM", r=64, target_modules="all-linear")
    get_peft_model(load_eager(base), config).save_pretrained(tmp_path / "theirs")
    ours = load_file(tmp_path / "run/adapter/adapter_model.safetensors")
    theirs = load_file(tmp_path / "theirs/adapter_model.safetensors")
    assert ours.keys() == theirs.keys()
    for name, weight in theirs.items():
        assert ours[name].std().item() == pytest.approx(weight.std().item(), rel=0.1), name


def test_the_example_trains_gpt2_for_peft(tmp_path):
    """The base is named as in Hugging Face's cache once the adapter has left this machine."""
    (tmp_path / "text.txt").write_text(TEXT[:400], encoding="utf-8")
    adapter = tmp_path / "adapter"
    command = [
        ROOT / "build/bin/examples/fine_tune",
        published(GPT2),
        tmp_path / "text.txt",
        adapter,
    ]
    subprocess.run(command, check=True, capture_output=True)
    samples = torch.tensor([AutoTokenizer.from_pretrained(adapter)(TEXT).input_ids[: SEQ + 1]])
    theirs = loss_of(AutoPeftModelForCausalLM.from_pretrained(adapter), samples).item()
    assert theirs < loss_of(load(published(GPT2)), samples).item() / 2

    copy = shutil.copytree(adapter, tmp_path / "copy")
    config = json.loads((copy / "adapter_config.json").read_text())
    (copy / "adapter_config.json").write_text(
        json.dumps(config | {"base_model_name_or_path": GPT2})
    )
    assert our_loss(copy, samples, tmp_path) == pytest.approx(theirs, abs=1e-3)
