"""Compares GPT-2 and Llama with transformers, on published models that it downloads."""

import json
import random
import shutil
import subprocess
import sys
import unicodedata
from functools import cache
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import pytest
import torch
from huggingface_hub import snapshot_download
from tokenizers import Regex, Tokenizer, pre_tokenizers, processors
from torch.nn import functional
from torch_models import decay_groups
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

ROOT = Path(__file__).resolve().parents[3]
GPT2, SMOL = "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"
PYTHIA = "EleutherAI/pythia-70m"
BATCH, SEQ, STEPS, LR = 2, 32, 10, 1e-4
NO_DROPOUT = {"attn_pdrop": 0, "embd_pdrop": 0, "resid_pdrop": 0, "attention_dropout": 0}

SENTENCES = [
    "Привет, мир! Сегодня 25-е число.",
    "今日は晴れです。汉字和かなが混ざる。한국어도 조금.",
    "مرحبا بالعالم ١٢٣ שלום עולם",
    "नमस्ते दुनिया १२३ สวัสดีชาวโลก",
    "Ελληνικά, naïve café, Straße, İstanbul, e\u0301, ½ Ⅻ x²",
    "🙂 👩‍👩‍👧‍👦 🇫🇷 👍🏽 1️⃣",
    "I'LL don't we've 'S it’s 'ſ 1234567.89e-10",
    "a\u00a0b\u2003\u2003c\u180e!\u0085\u2028\x1c\x04\x0b  \n \n\n\t\tx  ",
    "<|endoftext|> <|im_start|>user<|im_end|>\n<|endoftext <|<|endoftext|>",
]
LLAMA3_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def tilegrad(*arguments):
    command = [ROOT / "build/bin/tilegrad", *map(str, arguments)]
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stderr
    return run.stdout


@cache
def published(name):
    wanted = ["*.json", "merges.txt"] + ([] if name == PYTHIA else ["model.safetensors"])
    return Path(snapshot_download(name, allow_patterns=wanted, ignore_patterns=["*/*"]))


def load(folder):
    """As a user would, so a saved config must name the type of its weights."""
    config = AutoConfig.from_pretrained(folder)
    config.update(NO_DROPOUT)
    model, info = AutoModelForCausalLM.from_pretrained(
        folder, config=config, output_loading_info=True
    )
    assert not any(info.values()), info
    return model


def loss_of(model, samples):
    logits = model(samples[:, :-1]).logits
    return functional.cross_entropy(logits.flatten(0, 1), samples[:, 1:].flatten())


def compare_training(folder, data, tokens, run, lr, rounding=1e-4):
    flags = f"--dropout 0 --no-shuffle --batch {BATCH} --seq {SEQ} --steps {STEPS} --lr {lr}"
    tilegrad("train", "--model", folder, "--data", data, "--out", run, *flags.split())
    ours = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]

    model = load(folder).float().train()
    optimizer = torch.optim.AdamW(decay_groups(model, 0.01), lr=lr)
    samples = torch.tensor(tokens).unfold(0, SEQ + 1, SEQ)
    for line, batch in zip(ours, samples.split(BATCH)[:STEPS], strict=True):
        optimizer.zero_grad()
        loss = loss_of(model, batch)
        loss.backward()
        norm = torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        assert line["loss"] == pytest.approx(loss.item(), abs=1e-3), line
        assert line["grad_norm"] == pytest.approx(norm.item(), rel=1e-2), line

    np.save(run / "last.npy", samples[-1].numpy())
    printed = tilegrad("eval", "--model", run, "--data", run / "last.npy", "--seq", SEQ, "--json")
    saved = load(run / "model")
    with torch.no_grad():
        reloaded, theirs = loss_of(saved, samples[-1:]).item(), loss_of(model, samples[-1:]).item()
    assert saved.dtype == torch.float32
    assert json.loads(printed)["loss"] == pytest.approx(reloaded, abs=rounding)
    assert reloaded == pytest.approx(theirs, abs=1e-3)


@pytest.mark.parametrize("name", [GPT2, SMOL])
def test_fine_tuning_follows_pytorch(name, tmp_path):
    # SmolLM2 pads with <|im_end|>, so looking it up must not train its embedding.
    text = topics["exceptions"].replace("\n\n", "<|im_end|>\n") + topics["truth"] + topics["with"]
    (tmp_path / "text.txt").write_text(text, encoding="utf-8")
    tokens = AutoTokenizer.from_pretrained(published(name))(text).input_ids
    compare_training(published(name), tmp_path / "text.txt", tokens, tmp_path / "run", LR)
    assert AutoTokenizer.from_pretrained(tmp_path / "run/model")(text).input_ids == tokens
    shutil.rmtree(tmp_path / "run")


LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 500.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 40,
}
LLAMA = {"model_type": "llama", "intermediate_size": 37, "num_key_value_heads": 2}


@pytest.mark.parametrize(
    ("settings", "dtype"),
    [
        (LLAMA | {"head_dim": 14, "rope_parameters": LLAMA3_ROPE}, torch.bfloat16),
        (
            LLAMA | {"attention_bias": True, "rope_scaling": {"type": "linear", "factor": 3.0}},
            torch.float32,
        ),
        (
            {
                "model_type": "gpt2",
                "tie_word_embeddings": False,
                "scale_attn_weights": False,
                "scale_attn_by_inverse_layer_idx": True,
                "activation_function": "gelu",
            },
            torch.float16,
        ),
    ],
)
def test_shards_that_transformers_makes(settings, dtype, tmp_path):
    torch.manual_seed(0)
    sizes = {"hidden_size": 36, "num_attention_heads": 6, "num_hidden_layers": 3}
    config = AutoConfig.for_model(**settings, **sizes, vocab_size=101, initializer_range=0.15)
    model = AutoModelForCausalLM.from_config(config, dtype=dtype)
    model.save_pretrained(tmp_path / "start", max_shard_size="20KB")
    assert (tmp_path / "start/model.safetensors.index.json").exists()
    tokens = torch.randint(101, (BATCH * SEQ * STEPS + SEQ + 1,)).tolist()
    np.array(tokens, np.uint16).tofile(tmp_path / "tokens.bin")
    compare_training(tmp_path / "start", tmp_path / "tokens.bin", tokens, tmp_path / "run", 1e-3)


@pytest.mark.parametrize("name", [GPT2, SMOL])
@pytest.mark.parametrize(
    "prompt",
    ["日本語で、", "<|im_start|>user\nName a planet.<|im_end|>\n<|im_start|>assistant\n"],
)
def test_greedy_generation_gives_the_same_tokens(name, prompt):
    flags = ["--prompt", prompt, "--tokens", 32, "--temperature", 0, "--json"]
    ours = json.loads(tilegrad("generate", "--model", published(name), *flags))
    tokenizer = AutoTokenizer.from_pretrained(published(name))
    inputs = tokenizer(prompt, return_tensors="pt")
    made = load(published(name)).float().generate(**inputs, max_new_tokens=32, do_sample=False)
    assert ours["prompt_tokens"] + ours["tokens"] == made[0].tolist()
    assert ours["text"] == tokenizer.decode(ours["tokens"], skip_special_tokens=True)


def test_transformers_reads_a_model_of_bytes(tmp_path):
    text = "\n".join(SENTENCES)
    (tmp_path / "text.txt").write_text(text, encoding="utf-8")
    (tmp_path / "other.txt").write_text(text[::-1], encoding="utf-8")
    data = ["--data", tmp_path / "other.txt", "--val", tmp_path / "text.txt", "--seq", SEQ]
    tilegrad("train", "--model", "gpt-mini", *data, "--steps", 2, "--out", tmp_path / "run")
    tokenizer = AutoTokenizer.from_pretrained(tmp_path / "run/model")
    tokens = tokenizer(text).input_ids
    assert bytes(tokens).decode() == tokenizer.decode(tokens) == text
    ours = json.loads((tmp_path / "run/metrics.jsonl").read_text().splitlines()[-1])
    loss = loss_of(load(tmp_path / "run/model"), torch.tensor(tokens).unfold(0, SEQ + 1, SEQ))
    assert ours["val_loss"] == pytest.approx(loss.item(), abs=1e-4)


@cache
def mixed_text():
    """Prose, code, sentences in other scripts, and characters from all over Unicode 3.2."""
    chance = random.Random(0)
    old = unicodedata.ucd_3_2_0
    characters = [chr(code) for code in range(0x20, sys.maxunicode)]
    characters = [c for c in characters if old.category(c) not in ("Cn", "Co", "Cs")]
    characters += map(chr, range(0x1F300, 0x1F650))
    pieces = [part for text in topics.values() for part in text.split("\n\n")]
    pieces += [path.read_text() for path in sorted(ROOT.glob("io/**/*.c"))]
    pieces += SENTENCES * 300
    for _ in range(4000):
        start = chance.randrange(len(characters))
        pieces.append("".join(chance.choices([*characters[start : start + 200], *" '1\n"], k=20)))
    pieces += ["a" * 20000, " " * 20000, "7" * 20000]
    chance.shuffle(pieces)
    text = "".join(piece + chance.choice(["", " ", "\n", "\n\n"]) for piece in pieces)
    assert len(text.encode()) > 2**20
    return text


def as_pair_of_files(folder):
    for name in ["config.json", "vocab.json", "merges.txt"]:
        shutil.copy(published(GPT2) / name, folder)
    return folder


def with_llama3_rules(folder):
    """Llama 3's own files need a licence, so its rules are given GPT-2's vocabulary."""
    tokenizer = Tokenizer.from_file(str(published(GPT2) / "tokenizer.json"))
    tokenizer.model.ignore_merges = True
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(LLAMA3_WORDS), "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    start = processors.TemplateProcessing("S $A", special_tokens=[("S", 50256)])
    tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), start])
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text('{"tokenizer_class": "PreTrainedTokenizerFast"}')
    return folder


@pytest.mark.parametrize("source", [GPT2, SMOL, PYTHIA, as_pair_of_files, with_llama3_rules])
def test_the_tokenizer_gives_the_same_ids(source, tmp_path):
    folder = source(tmp_path) if callable(source) else published(source)
    (tmp_path / "text.txt").write_text(mixed_text(), encoding="utf-8")
    files = ["--data", tmp_path / "text.txt", "--out", tmp_path / "ids.npy"]
    config = {"model_type": "gpt2", "vocab_size": 2**16, "n_embd": 12, "n_layer": 1}
    (tmp_path / "model.json").write_text(json.dumps(config))
    tilegrad("tokenize", "--model", tmp_path / "model.json", "--tokenizer", folder, *files)
    theirs = AutoTokenizer.from_pretrained(folder)(mixed_text()).input_ids
    np.testing.assert_array_equal(np.load(tmp_path / "ids.npy"), theirs)
