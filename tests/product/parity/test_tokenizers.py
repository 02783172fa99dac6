"""Compares ids, offsets, decoding and speed with transformers, on real and on random tokenizers.

Most real ones need a licence. TILEGRAD_TOKENIZERS may name a folder that has a folder for each.
"""

import io
import json
import os
import random
import subprocess
import time
import unicodedata
from itertools import accumulate, pairwise
from pathlib import Path
from pydoc_data.topics import topics

import pytest
import sentencepiece
from test_folders import EXTRA, TEXT, some_of, write, write_random_folder
from test_transformer import (
    GPT2,
    LLAMA3_WORDS,
    PYTHIA,
    ROOT,
    SENTENCES,
    SMOL,
    mixed_text,
    published,
)
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, trainers
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre
from transformers import AutoTokenizer

OWN = os.environ.get("TILEGRAD_TOKENIZERS")
REAL = [
    GPT2,
    SMOL,
    PYTHIA,
    "HuggingFaceTB/SmolLM3-3B",
    *(sorted(Path(OWN).iterdir()) if OWN else []),
]
FAMILIES = ["gpt2", "llama", "qwen2", "qwen3", "mistral", "phi3", "smollm3", "olmo2", "gpt_neox"]
FRAGMENTS = [
    *" \n\t\r\0_▁▁aeA1'.İΣßﬁ½Ⅻ㌀한語🙂\u00a0\u3000\u0301\u0323\u0345\u1100\u1161\u11a8\u200d\ufeff\ufffd",
    *["  ", "    ", "\r\n", "\n\n", " \n ", "the", " the", "The ", "are", "12345", "'s", "<0x41>"],
    *["\U0010ffff", "\U00031350", "<unk>", "<", ">"],
]


def apply(folder, texts, ids=()):
    run = subprocess.run(
        [ROOT / "build/tests/apply_tokenizer", folder],
        input=json.dumps({"texts": texts, "ids": ids}),
        capture_output=True,
        text=True,
        check=False,
    )
    assert run.returncode == 0, run.stderr
    return json.loads(run.stdout)


def nasty_texts(chance, added, count):
    """Short ones, since most rules are about the edges of a text and of an added token."""
    added = chance.sample(sorted(added), min(len(added), 16))
    return [
        "".join(chance.choices(FRAGMENTS + added, k=chance.randrange(12))) for _ in range(count)
    ]


def compare(folder, texts, chance):
    theirs = AutoTokenizer.from_pretrained(folder)
    texts = texts + nasty_texts(chance, theirs.get_added_vocab(), 300)
    ids, bare = theirs(texts).input_ids, theirs(texts, add_special_tokens=False).input_ids
    size = max(theirs.get_vocab().values()) + 1
    # The first few hundred ids hold the bytes, which at random make broken characters.
    drawn = [chance.choices(range(chance.choice([size, min(size, 500)])), k=5) for _ in range(200)]
    ours = apply(folder, texts, ids + bare + drawn)

    assert ours["size"] == size
    assert ours["named_tokens"] == theirs.special_tokens_map
    for index, text in enumerate(texts):
        assert ours["ids"][index] == ids[index], ascii(text[:200])
        assert [token for token, _, _ in ours["spans"][index]] == bare[index]
        edges = [0, *(at for _, *span in ours["spans"][index] for at in span), len(text.encode())]
        assert edges == sorted(edges)
    for tokens, text in zip(ids + bare + drawn, ours["decoded"], strict=True):
        assert text == theirs.backend_tokenizer.decode(tokens, skip_special_tokens=False), tokens
    return theirs, texts, ours


def folder_of(source):
    return source if isinstance(source, Path) else published(source)


def name_of(source):
    return Path(source).name


def compare_spans(text, ours, theirs):
    """Theirs count characters, so a token that has part of one covers all of it."""
    owners = [place for place, c in enumerate(text) for _ in c.encode()]
    for (_, start, end), offsets in zip(ours, theirs, strict=True):
        if start < end:
            assert (owners[start], owners[end - 1] + 1) == offsets, ascii(text[:200])
        else:
            assert offsets[1] - offsets[0] <= 1, ascii(text[:200])


@pytest.mark.parametrize("source", REAL, ids=name_of)
def test_a_real_tokenizer(source):
    chance, text = random.Random(0), mixed_text()
    cuts = [0, *accumulate(chance.choices([3, 40, 500, 30000], [30, 30, 30, 1], k=600))]
    texts = [text[start:end] for start, end in pairwise(cuts)]
    theirs, texts, ours = compare(folder_of(source), texts + SENTENCES, chance)

    added = theirs.added_tokens_decoder
    assert ours["special_ids"] == sorted(id for id, token in added.items() if token.special)
    # A post-processor may trim the spaces from the offsets.
    theirs.backend_tokenizer.post_processor = None
    for text, spans in zip(texts, ours["spans"], strict=True):
        if unicodedata.is_normalized("NFC", text):
            compare_spans(text, spans, theirs.backend_tokenizer.encode(text).offsets)


@pytest.mark.parametrize("source", REAL, ids=name_of)
def test_one_core_is_as_fast_as_in_the_tokenizers_library(source):
    """In processor time, on documents that come once each, so that no cache is flattered."""
    texts = [*topics.values(), *(path.read_text() for path in sorted(ROOT.glob("docs/*.md")))]
    theirs = AutoTokenizer.from_pretrained(folder_of(source)).backend_tokenizer
    start = time.process_time()
    for text in texts:
        theirs.encode_batch_fast([text])
    seconds, ours = time.process_time() - start, apply(folder_of(source), texts)
    megabytes = len("".join(texts).encode()) / 1e6
    speeds = [megabytes / s for s in (seconds, ours["seconds"], ours["seconds_with_spans"])]
    print("MB/s: theirs {:.1f}, ours {:.1f}, with spans {:.1f}".format(*speeds))
    assert speeds[0] <= min(speeds[1:])


def random_steps(chance):
    """Normalizers, and the pre-tokenizers that may come before the last."""
    behaviors = ["isolated", "removed", "merged_with_previous", "merged_with_next", "contiguous"]
    patterns = [" ", "e", "▁", Regex(r"\s+"), Regex(r"\p{N}{1,3}"), Regex(LLAMA3_WORDS)]
    normalizers = [
        *(kind() for kind in [norm.NFC, norm.NFD, norm.NFKC, norm.NFKD, norm.Lowercase]),
        norm.Strip(chance.random() < 0.5, chance.random() < 0.5),
        norm.Prepend("▁"),
        norm.Replace(" ", "▁"),
        norm.Replace(Regex(" {2,}"), " "),
        norm.Replace("'", ""),
    ]
    cuts = [
        pre.Digits(chance.random() < 0.5),
        pre.Split(chance.choice(patterns), chance.choice(behaviors), chance.random() < 0.3),
    ]
    return chance.sample(normalizers, chance.randrange(4)), chance.sample(cuts, chance.randrange(3))


def marks_decoder(chance, scheme):
    first = chance.choice([decoders.Replace("▁", " "), decoders.Metaspace(prepend_scheme=scheme)])
    rest = [decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1)]
    return decoders.Sequence([first, *rest[: chance.randrange(4)]])


def random_tokenizer(chance):
    switches = dict.fromkeys(["byte_fallback", "fuse_unk", "ignore_merges"], True)
    tokenizer = Tokenizer(models.BPE(**some_of(chance, switches | {"unk_token": "<unk>"})))
    normalizers, cuts = random_steps(chance)
    scheme = chance.choice(["always", "first", "never"])
    if chance.random() < 0.3:
        cuts.append(pre.ByteLevel(chance.random() < 0.5, use_regex=chance.random() < 0.5))
        tokenizer.decoder = decoders.ByteLevel()
    else:
        if chance.random() < 0.7:
            marks = pre.Metaspace(prepend_scheme=scheme, split=chance.random() < 0.5)
            cuts.insert(chance.randrange(len(cuts) + 1), marks)
        tokenizer.decoder = marks_decoder(chance, scheme)
    tokenizer.normalizer, tokenizer.pre_tokenizer = norm.Sequence(normalizers), pre.Sequence(cuts)

    specials = ["<unk>", *(f"<0x{byte:02X}>" for byte in range(chance.choice([256, 200])))]
    trainer = trainers.BpeTrainer(vocab_size=600, special_tokens=specials, show_progress=False)
    tokenizer.train_from_iterator([TEXT, topics["truth"]], trainer)
    tokenizer = Tokenizer.from_str(
        json.dumps(json.loads(tokenizer.to_str()) | {"added_tokens": []})
    )
    flags = ["single_word", "lstrip", "rstrip", "normalized", "special"]
    tokenizer.add_tokens(
        [
            AddedToken(text, **{flag: chance.random() < 0.4 for flag in flags})
            for text in chance.sample([*EXTRA, "The"], 4)
        ]
    )
    # With the other options, tokens of white space make the library panic.
    spaces = AddedToken(chance.choice(["\n", "  "]), normalized=False, rstrip=chance.random() < 0.5)
    tokenizer.add_tokens([spaces])
    return tokenizer


@pytest.mark.parametrize("seed", range(150))
def test_a_random_pipeline(seed, tmp_path):
    chance = random.Random(seed)
    random_tokenizer(chance).save(str(tmp_path / "tokenizer.json"))
    write(tmp_path / "tokenizer_config.json", {"tokenizer_class": "TokenizersBackend"})
    compare(tmp_path, [TEXT, topics["with"]], chance)


def train_sentencepiece(chance):
    switches = ["byte_fallback", "add_dummy_prefix", "remove_extra_whitespaces", "split_digits"]
    symbols = {"user_defined_symbols": ["<x>", "\n", "(a)"], "control_symbols": ["[INST]"]}
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([*SENTENCES, *topics["with"].splitlines()]),
        model_writer=model,
        model_type="bpe",
        vocab_size=600,
        normalization_rule_name="identity",
        allow_whitespace_only_pieces=True,
        num_threads=1,
        minloglevel=2,
        **{switch: chance.random() < 0.6 for switch in switches},
        **some_of(chance, symbols),
    )
    return model.getvalue()


@pytest.mark.parametrize("seed", range(80))
def test_a_random_sentencepiece_model(seed, tmp_path):
    chance = random.Random(seed)
    (tmp_path / "tokenizer.model").write_bytes(train_sentencepiece(chance))
    switches = ["legacy", "add_prefix_space", "add_bos_token", "add_eos_token"]
    listed = {
        number: {"content": text, "special": True, "rstrip": chance.random() < 0.5}
        for number, text in some_of(chance, {1: "<s>", 2: "<|end|>", 600: "<|user|>"}).items()
    }
    settings = {switch: chance.random() < 0.5 for switch in switches}
    settings = some_of(chance, settings | {"added_tokens_decoder": listed, "pad_token": "<pad>"})
    family, name = chance.choice(
        [(family, "LlamaTokenizer") for family in ["llama", "mistral", "phi3"]]
        + [("gemma2", "GemmaTokenizer"), ("llama", "PreTrainedTokenizerFast")]
    )
    write(tmp_path / "tokenizer_config.json", settings | {"tokenizer_class": name})
    write(tmp_path / "config.json", {"model_type": family})
    theirs, _, _ = compare(tmp_path, [TEXT, topics["truth"], "(a)[INST] <x>(a"], chance)
    theirs.save_pretrained(tmp_path)
    assert (tmp_path / "tokenizer.json").exists()
    compare(tmp_path, [TEXT], chance)


@pytest.mark.parametrize("seed", range(90))
def test_random_files_beside_each_familys_config(seed, tmp_path):
    folder, chance = tmp_path / "source", random.Random(seed)
    write_random_folder(folder, chance)
    config = json.loads((folder / "config.json").read_text())
    config = {key: config[key] for key in config.keys() & {"tokenizer_class"}}
    write(folder / "config.json", config | {"model_type": FAMILIES[seed % len(FAMILIES)]})
    try:
        theirs = AutoTokenizer.from_pretrained(folder)
    except ValueError:
        pytest.skip("transformers cannot load these files")
    texts = [TEXT, *nasty_texts(chance, EXTRA, 100)]
    ours = apply(folder, texts)
    assert ours["ids"] == theirs(texts).input_ids
    assert ours["named_tokens"] == theirs.special_tokens_map
