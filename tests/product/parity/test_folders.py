"""Compares our reading of a model's configs and tokenizer files with that of transformers."""

import json
import random
import shutil
import sys
import unicodedata

import numpy as np
import pytest
import torch
from test_transformer import GPT2, SENTENCES, SMOL, load, mixed_text, published, tilegrad
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, GenerationConfig

EXTRA = [
    "<s>",
    "</s>",
    "<x>",
    "<x> y",
    "y<",
    "<pad>",
    "<|endoftext|>",
    "<|padding|>",
    "ar",
    "e\u0301!",
]
TEXT = "\n".join([*SENTENCES, *EXTRA, "a".join(EXTRA), "Hi!\n\nprint(x.y)\n\n1  2 é! are"])
CLASSES = [
    "GPT2Tokenizer",
    "GPT2TokenizerFast",
    "GPTNeoXTokenizer",
    "Qwen2Tokenizer",
    "PreTrainedTokenizerFast",
    "LlamaTokenizerFast",
]
SIZES = {"hidden_size": 8, "num_attention_heads": 2, "num_hidden_layers": 1}


def write(path, value):
    path.write_text(json.dumps(value), encoding="utf-8")


def our_ids(text, scratch, *model):
    (scratch / "text.txt").write_text(text, encoding="utf-8")
    (scratch / "ids.npy").unlink(missing_ok=True)
    tilegrad("tokenize", *model, "--data", scratch / "text.txt", "--out", scratch / "ids.npy")
    return np.load(scratch / "ids.npy").tolist()


def trained_tokenizer(chance):
    tokenizer = Tokenizer(models.BPE())
    bytes_last = pre_tokenizers.ByteLevel(add_prefix_space=chance.random() < 0.3)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Digits(), bytes_last])
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=400,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        special_tokens=["<s>"],
        show_progress=False,
    )
    tokenizer.train_from_iterator([TEXT], trainer)
    tokenizer.add_tokens(chance.sample(EXTRA, chance.randrange(3)))
    if chance.random() < 0.5:
        start = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 0)])
        tokenizer.post_processor = start
    return tokenizer


def some_of(chance, values):
    return {key: value for key, value in values.items() if chance.random() < 0.4}


def special_tokens(chance, marks):
    def token():
        # transformers cannot put a token that has a space into a template.
        text = chance.choice(EXTRA).replace(" ", "")
        options = {key: chance.random() < 0.5 for key in ["normalized", "rstrip"]}
        spelled_out = {"content": text} | options | marks
        return chance.choice([text, spelled_out])

    roles = {f"{role}_token": token() for role in ["bos", "eos", "unk", "pad", "mask", "image"]}
    return some_of(chance, roles | {"additional_special_tokens": chance.sample(EXTRA, 2)})


def write_random_folder(folder, chance):
    """Files that disagree with each other in every way that transformers has a rule for."""
    folder.mkdir()
    tokenizer, name = trained_tokenizer(chance), chance.choice([*CLASSES, None])
    is_pair = name in CLASSES[:4] and chance.random() < 0.4
    if is_pair:
        tokenizer.model.save(str(folder))
    else:
        tokenizer.save(str(folder / "tokenizer.json"))

    def listed():
        first = tokenizer.get_vocab_size() + chance.randrange(3)
        return reversed(list(enumerate(chance.sample(EXTRA, 3), first)))

    def options():
        keys = ["normalized", "special", "lstrip", "rstrip", "single_word"]
        return some_of(chance, {key: chance.random() < 0.5 for key in keys})

    switches = dict.fromkeys(["add_prefix_space", "add_bos_token", "add_eos_token"], True)
    decoder = {number: {"content": text} | options() for number, text in listed()}
    settings = some_of(chance, switches | {"added_tokens_decoder": decoder})
    settings |= special_tokens(chance, {"__type": "AddedToken"})
    config = {"model_type": chance.choice(["gpt2", "llama"]), "vocab_size": 420} | SIZES
    if name:
        chance.choice([settings, settings, config])["tokenizer_class"] = name
    write(folder / "tokenizer_config.json", settings)
    write(folder / "config.json", config)
    older = {
        "added_tokens.json": {text: number for number, text in listed()},
        "special_tokens_map.json": special_tokens(chance, {}),
    }
    for file, value in some_of(chance, older).items():
        write(folder / file, value)


@pytest.mark.parametrize("seed", range(120))
def test_a_tokenizers_files_give_the_same_ids(seed, tmp_path):
    folder = tmp_path / "source"
    write_random_folder(folder, random.Random(seed))
    theirs = AutoTokenizer.from_pretrained(folder)(TEXT).input_ids
    assert our_ids(TEXT, tmp_path, "--model", folder / "config.json") == theirs


@pytest.mark.parametrize("seed", range(20))
def test_a_chosen_tokenizer_is_saved_with_its_meaning(seed, tmp_path):
    folder, chance = tmp_path / "source", random.Random(1000 + seed)
    write_random_folder(folder, chance)
    (folder / "additional_chat_templates").mkdir()
    (folder / "chat_template.jinja").write_text("{{ messages }}")
    (folder / "additional_chat_templates/tools.jinja").write_text("{{ tools }}")
    family = ["gpt2", "llama", "mistral", "olmo2"][seed % 4]
    config = {"model_type": family, "vocab_size": 420, "num_key_value_heads": 2} | SIZES
    write(tmp_path / "fresh.json", config | {"intermediate_size": 8})
    model = ["--model", tmp_path / "fresh.json", "--tokenizer", folder]
    flags = ["--data", "synthetic", "--seq", 4, "--steps", 1, "--out", tmp_path / "run"]
    tilegrad("train", *model, *flags)

    source = AutoTokenizer.from_pretrained(folder)
    saved = AutoTokenizer.from_pretrained(tmp_path / "run/model")
    assert our_ids(TEXT, tmp_path, *model) == source(TEXT).input_ids == saved(TEXT).input_ids
    assert saved.chat_template == source.chat_template
    generation = load(tmp_path / "run/model").generation_config
    assert generation.eos_token_id == source.eos_token_id
    assert generation.bos_token_id == source.bos_token_id


def every_character():
    """Each between letters and digits, where its category decides the cuts, and between marks."""
    codes = [*range(0x20, 0xD800), *range(0xF900, 0x323B0), sys.maxunicode]
    return "".join(
        f"{c}'s {c}가{c}x\u0345{c}\u0334{unicodedata.normalize('NFD', c)}\n"
        for c in map(chr, codes)
    )


@pytest.mark.parametrize("name", ["GPT2Tokenizer", "GPTNeoXTokenizer", "Qwen2Tokenizer"])
def test_each_class_of_tokenizer_cuts_and_normalizes_all_of_unicode(name, tmp_path):
    for file in ["vocab.json", "merges.txt"]:
        shutil.copy(published(GPT2) / file, tmp_path)
    write(tmp_path / "tokenizer_config.json", {"tokenizer_class": name, "pad_token": None})
    text = every_character() + mixed_text()
    ours = our_ids(text, tmp_path, "--model", "gpt2", "--tokenizer", tmp_path)
    np.testing.assert_array_equal(ours, AutoTokenizer.from_pretrained(tmp_path)(text).input_ids)


@pytest.mark.parametrize(
    "settings",
    [
        {"do_sample": False, "repetition_penalty": 1.7, "max_new_tokens": 24},
        {"do_sample": True, "top_p": 0.001, "max_length": 19},
        {"do_sample": True, "min_p": 1.0, "temperature": 3.0, "max_new_tokens": 9},
        {"do_sample": True, "top_k": 1, "eos_token_id": list(range(0, 49152, 5)), "max_length": 60},
    ],
)
def test_a_generation_config_gives_the_same_tokens(settings, tmp_path):
    torch.manual_seed(0)
    config = AutoConfig.for_model("gpt2", **SIZES, vocab_size=49152, initializer_range=0.5)
    AutoModelForCausalLM.from_config(config).save_pretrained(tmp_path)
    GenerationConfig(**settings).save_pretrained(tmp_path)
    tokenizer = AutoTokenizer.from_pretrained(published(SMOL))
    tokenizer.save_pretrained(tmp_path)
    ours = json.loads(tilegrad("generate", "--model", tmp_path, "--prompt", "One two", "--json"))
    made = load(tmp_path).generate(**tokenizer("One two", return_tensors="pt"))
    assert ours["prompt_tokens"] + ours["tokens"] == made[0].tolist()
