"""Compares each family of decoders with transformers, on small random models and on Pythia."""

import json
from pydoc_data.topics import topics

import numpy as np
import pytest
import torch
from huggingface_hub import snapshot_download
from test_transformer import BATCH, PYTHIA, SEQ, STEPS, compare_training, loss_of, tilegrad
from torch_models import decay_groups
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

VOCABULARY, PROMPT, NEW_TOKENS = 131, "Hi, x", 24
SIZES = {
    "vocab_size": VOCABULARY,
    "hidden_size": 36,
    "intermediate_size": 37,
    "num_attention_heads": 3,
    "num_hidden_layers": 3,
    "max_position_embeddings": 64,
    "initializer_range": 0.15,
    "bos_token_id": None,
    "eos_token_id": None,
}
GROUPED = {"num_attention_heads": 6, "num_key_value_heads": 2}
SLIDING, FULL = "sliding_attention", "full_attention"
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 16}


def longrope(pairs, **more):
    short, long = [1 + i / 4 for i in range(pairs)], [2.0 + 3 * i for i in range(pairs)]
    return {"short_factor": short, "long_factor": long} | more


# The keys are those of transformers 4 where it has its own. Every window, and every original context
# but one, is shorter than a sample and than the generated text. Each cap is below the values that it
# meets.
CASES = {
    "gpt2": {},
    "llama-yarn": GROUPED | {"head_dim": 14, "rope_theta": 30.0, "rope_scaling": YARN},
    "llama-yarn-varied": {
        "rope_parameters": YARN
        | {"rope_theta": 9.0, "beta_fast": 2, "beta_slow": 0.5, "truncate": False}
        | {"mscale": 2.0, "mscale_all_dim": 0.5},
    },
    "llama-longrope": {
        "rope_scaling": longrope(6, rope_type="longrope", original_max_position_embeddings=11)
        | {"attention_factor": 1.3},
    },
    "mistral": GROUPED | {"num_attention_heads": 10, "head_dim": 6, "sliding_window": 7},
    "mistral-layer-types": GROUPED
    | {"head_dim": 6, "sliding_window": 5, "layer_types": [SLIDING, FULL, SLIDING]},
    "qwen2": GROUPED | {"sliding_window": 5, "max_window_layers": 0, "tie_word_embeddings": True},
    "qwen2-windows-yarn": GROUPED
    | {"use_sliding_window": True, "sliding_window": 5, "max_window_layers": 1}
    | {"rope_scaling": {"type": "yarn", "factor": 4.0, "original_max_position_embeddings": 16}},
    "qwen3": GROUPED | {"head_dim": 10, "rope_theta": 100.0, "pad_token_id": 3},
    "qwen3-windows": GROUPED
    | {"head_dim": 8, "attention_bias": True, "use_sliding_window": True, "sliding_window": 9}
    | {"layer_types": [SLIDING, FULL, FULL]},
    "gemma2": GROUPED
    | {"head_dim": 10, "query_pre_attn_scalar": 3, "sliding_window": 6}
    | {"attn_logit_softcapping": 1.5, "final_logit_softcapping": 2.0},
    "gemma2-defaults": {"num_key_value_heads": 1, "tie_word_embeddings": False},
    "gemma3_text": GROUPED
    | {"head_dim": 10, "query_pre_attn_scalar": 7, "sliding_window": 6, "sliding_window_pattern": 2}
    | {"rope_theta": 300.0, "rope_local_base_freq": 10.0, "final_logit_softcapping": 2.0}
    | {"rope_scaling": {"rope_type": "linear", "factor": 8.0}},
    "gemma3_text-yarn": {"num_key_value_heads": 1, "head_dim": 8, "query_pre_attn_scalar": 8}
    | {"sliding_window": 6, "layer_types": [FULL, SLIDING, FULL], "attention_bias": True}
    | {"rope_parameters": {FULL: {"rope_type": "default"}, SLIDING: YARN}},
    "phi3": GROUPED
    | {"pad_token_id": 3, "sliding_window": 7}
    | {"auto_map": {"AutoModelForCausalLM": "modeling_phi3.Phi3ForCausalLM"}},
    "phi3-longrope": {"pad_token_id": None, "original_max_position_embeddings": 12}
    | {"partial_rotary_factor": 0.67, "rope_scaling": longrope(4, type="longrope")},
    "phi3-short-of-longrope": {"pad_token_id": 3, "original_max_position_embeddings": SEQ}
    | {"rope_scaling": longrope(6, type="su")},
    "smollm3": GROUPED
    | {"pad_token_id": 3, "no_rope_layer_interval": 2}
    | {"use_sliding_window": True, "sliding_window": 5},
    "smollm3-listed": GROUPED
    | {"pad_token_id": None, "no_rope_layers": [0, 1, 1], "mlp_bias": True, "rope_theta": 50.0},
    "olmo2": GROUPED,
    "gpt_neox": {},
    "gpt_neox-serial": {"use_parallel_residual": False, "attention_bias": False}
    | {"rotary_pct": 0.5, "rotary_emb_base": 20, "tie_word_embeddings": True}
    | {"hidden_act": "gelu_fast", "rope_scaling": YARN},
}


def load(folder):
    """Of transformers' kinds of attention, only the plain one has every feature."""
    model, info = AutoModelForCausalLM.from_pretrained(
        folder, attn_implementation="eager", output_loading_info=True
    )
    assert not any(info.values()), info
    return model


def make_model(folder, case, keeps_config):
    config = json.dumps({"model_type": case.split("-")[0]} | SIZES | CASES[case])
    folder.mkdir()
    (folder / "config.json").write_text(config)
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(folder))
    # Fresh biases and norms are constants, which would hide a mix-up among them.
    with torch.no_grad():
        for vector in (p for p in model.parameters() if p.dim() == 1):
            vector += 0.2 * torch.randn_like(vector)
    model.save_pretrained(folder)
    if keeps_config:
        (folder / "config.json").write_text(config)
    return folder


def greedy_tokens(folder, prompt):
    made = load(folder).generate(
        torch.tensor([prompt]),
        attention_mask=torch.ones(1, len(prompt), dtype=torch.long),
        max_new_tokens=NEW_TOKENS,
        do_sample=False,
    )
    return made[0, len(prompt) :].tolist()


@pytest.mark.parametrize("keeps_config", [True, False], ids=["as-given", "as-saved"])
@pytest.mark.parametrize("case", CASES)
def test_a_family_trains_and_generates_as_in_transformers(case, keeps_config, tmp_path):
    start, run = make_model(tmp_path / "start", case, keeps_config), tmp_path / "run"
    tokens = torch.randint(VOCABULARY, (BATCH * SEQ * (STEPS + 1) + 1,))
    tokens[::7], tokens[3::11], tokens[5::13] = 0, 1, 3  # the families' padding tokens
    tokens.numpy().astype(np.uint16).tofile(tmp_path / "tokens.bin")
    flags = f"--dropout 0 --no-shuffle --batch {BATCH} --seq {SEQ} --steps {STEPS} --lr 1e-3"
    data = ["--data", tmp_path / "tokens.bin"]
    tilegrad("train", "--model", start, *data, "--out", run, *flags.split())
    ours = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]

    model = load(start)
    optimizer = torch.optim.AdamW(decay_groups(model, 0.01), lr=1e-3)
    *batches, unseen = tokens.unfold(0, SEQ + 1, SEQ).split(BATCH)
    for line, batch in zip(ours, batches, strict=True):
        optimizer.zero_grad()
        loss = loss_of(model, batch)
        loss.backward()
        norm = torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        assert line["loss"] == pytest.approx(loss.item(), abs=1e-4), line
        assert line["grad_norm"] == pytest.approx(norm.item(), rel=1e-3), line
    reloaded = loss_of(load(run / "model"), unseen).item()
    assert reloaded == pytest.approx(loss_of(model, unseen).item(), abs=1e-4)

    flags = ["--prompt", PROMPT, "--tokens", NEW_TOKENS, "--temperature", 0, "--json"]
    made = json.loads(tilegrad("generate", "--model", run, "--tokenizer", "bytes", *flags))
    assert made["tokens"] == greedy_tokens(run / "model", made["prompt_tokens"])


@pytest.mark.parametrize("family", sorted({case.split("-")[0] for case in CASES}))
def test_an_absent_key_has_the_default_of_transformers(family, tmp_path):
    config = {"model_type": family, "num_hidden_layers": 1, "hidden_size": 64, "vocab_size": 2**17}
    config |= {"head_dim": 2} if family == "qwen3" else {}
    config |= {"num_attention_heads": 8} if family in ("gpt2", "gpt_neox") else {}
    (tmp_path / "config.json").write_text(json.dumps(config))
    flags = ["--data", "synthetic", "--batch", 1, "--seq", 2, "--steps", 1]
    tilegrad("train", "--model", tmp_path / "config.json", *flags, "--out", tmp_path / "run")
    theirs = AutoConfig.from_pretrained(tmp_path).to_dict()
    ours = load(tmp_path / "run/model").config.to_dict()
    for key in theirs.keys() - {"_name_or_path", "architectures", "dtype", "transformers_version"}:
        assert ours[key] == theirs[key], key


def test_pythia_follows_pytorch(tmp_path):
    folder = snapshot_download(PYTHIA, allow_patterns=["*.json", "model.safetensors"])
    text = topics["exceptions"] + topics["truth"] + topics["with"]
    (tmp_path / "text.txt").write_text(text, encoding="utf-8")
    tokens = AutoTokenizer.from_pretrained(folder)(text).input_ids
    # This model magnifies rounding errors. At a rate of 1e-4, PyTorch's own losses in f32 and in f64
    # are 0.1 apart within ten steps.
    compare_training(
        folder, tmp_path / "text.txt", tokens, tmp_path / "run", lr=1e-6, rounding=1e-3
    )

    flags = ["--prompt", PROMPT, "--tokens", NEW_TOKENS, "--temperature", 0, "--json"]
    made = json.loads(tilegrad("generate", "--model", tmp_path / "run", *flags))
    assert made["tokens"] == greedy_tokens(tmp_path / "run/model", made["prompt_tokens"])
