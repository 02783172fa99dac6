"""Compares conversations with transformers, on the real chat templates that TRL collects.

Most families' tokenizers need a licence, so each template gets one of bytes and its special tokens.
"""

import json
import random
import re
import subprocess
from datetime import datetime
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import pytest
from huggingface_hub import snapshot_download
from jinja2 import TemplateError
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import AutoTokenizer, PreTrainedTokenizerFast
from transformers.utils import chat_template_utils

ROOT = Path(__file__).resolve().parents[3]
TEMPLATES = Path(find_spec("trl").origin).parent / "chat_templates"
SPECIAL = re.compile(r"<[|｜][^<>\s'\"]+>|<\w+\|>|<\w+_of_\w+>|\[/?[A-Z_]{4,}\]")
# DeepSeek's templates spell out the tokenizer's end token.
END_TOKENS = ["<｜end▁of▁sentence｜>", "</s>"]

CHATML = ("<|im_start|>assistant\n", "<|im_end|>")
LLAMA = ("<|start_header_id|>assistant<|end_header_id|>\n\n", "<|eot_id|>")
GEMMA = ("<start_of_turn>model\n", "<end_of_turn>")
# From each family's own description of its format: what precedes an answer, and what may end one.
FORMATS = {
    "cohere": ("<|CHATBOT_TOKEN|>", "<|END_OF_TURN_TOKEN|>"),
    "deepseekv3_v3": ("<｜Assistant｜>", "<｜end▁of▁sentence｜>"),
    "gemma": GEMMA,
    "gemma3": GEMMA,
    "glm4moe": ("<|assistant|>", "<|user|>", "<|observation|>"),
    "gptoss": ("<|start|>assistant", "<|end|>", "<|return|>", "<|call|>"),
    "inkling": ("<|message_model|>", "<|content_model_end_sampling|>"),
    "lfm2": CHATML,
    "llama3": LLAMA,
    "llama3_1": LLAMA,
    "llama3_2": LLAMA,
    "mistral": ("[/INST]", "</s>"),
    "mistral_nemo": ("[/INST]", "</s>"),
    "olmo3_instruct": (*CHATML, "</s>"),
    "phi3": ("<|assistant|>\n", "<|end|>"),
    "phi4": ("<|im_start|>assistant<|im_sep|>", "<|im_end|>"),
    "qwen2_5": CHATML,
    "qwen3": CHATML,
    "qwen3_coder": CHATML,
    "smollm2": CHATML,
    "tinyllama": ("<|assistant|>\n", "</s>"),
}
WITH_TOOLS = ["glm4moe", "gptoss", "llama3_1", "qwen2_5", "qwen3", "qwen3_coder"]

WEATHER = {
    "name": "weather",
    "description": 'The "weather" in a città.\nToday\'s.',
    "parameters": {
        "type": "object",
        "properties": {
            "city": {"type": "string", "description": "Where", "enum": ["Oslo", "東京"]},
            "days": {"type": "array", "description": "When", "items": {"type": "number"}},
            "exact": {"type": "boolean", "description": "How", "default": False},
        },
        "required": ["city"],
    },
}
TOOLS = [{"type": "function", "function": WEATHER}]


def talk(*contents, system=None):
    turns = [{"role": ("user", "assistant")[i % 2], "content": c} for i, c in enumerate(contents)]
    return {"messages": ([{"role": "system", "content": system}] if system else []) + turns}


def call(arguments, result):
    function = {"name": "weather", "arguments": arguments}
    calls = [{"id": "call12345", "type": "function", "function": function}]
    return [
        {"role": "assistant", "content": "", "tool_calls": calls},
        {"role": "tool", "name": "weather", "tool_call_id": "call12345", "content": result},
    ]


def with_tools(*calls):
    question, *rest = talk("Is it cold?", "Yes.", "Thanks", "Welcome.")["messages"]
    return {
        "messages": [question, *(turn for pair in calls for turn in pair), *rest],
        "tools": TOOLS,
    }


PLAIN = [
    talk("Hi", "Hello."),
    talk("One?", "Two.", "Three?", "Four.", "Fünf? 🙂", "六。", system="Be brief."),
    talk("  padded \n", "\n padded too\u00a0 ", "same", "same"),
    talk("Say nothing", "", "", "Nothing was asked.", "And now?", "Still here."),
    talk("Why?", "<think>\nFirst.\n</think>\n\nSo.", "How?", "<think>\nNext.\n</think>\n\nThus."),
    talk("Hi", "Hello.", "A last word"),
]
CALLS = [
    with_tools(call({"city": "東京", "days": [1, 2.5, 1e-7], "exact": True}, "3 °C")),
    with_tools(call({}, "No city"), call({"city": "Oslo"}, '{"c": -3}'), call({"days": []}, "?")),
]


@pytest.fixture(autouse=True)
def date_of_records(monkeypatch):
    monkeypatch.setattr(
        chat_template_utils, "datetime", SimpleNamespace(now=lambda: datetime(2025, 1, 1))
    )


def make_tokenizer(folder, template):
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    backend = Tokenizer(models.BPE({letter: i for i, letter in enumerate(alphabet)}, []))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    backend.decoder = decoders.ByteLevel()
    backend.add_special_tokens(sorted(set(SPECIAL.findall(template))))
    end = next((token for token in END_TOKENS if token in template), "</s>")
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=backend, bos_token="<s>", eos_token=end, chat_template=template
    )
    tokenizer.save_pretrained(folder)
    return tokenizer


def source_of(name):
    return (TEMPLATES / f"{name}.jinja").read_text()


def render(folder, records, mark=""):
    lines = "".join(f"{mark}{json.dumps(record)}\n" for record in records)
    run = subprocess.run(
        [ROOT / "build/tests/render_records", folder],
        input=lines.encode(),
        capture_output=True,
        check=False,
    )
    assert run.returncode == 0, run.stderr
    return [json.loads(line) for line in run.stdout.splitlines()]


def their_text(tokenizer, record, **options):
    """None if the template refuses the record."""
    try:
        return tokenizer.apply_chat_template(
            record["messages"],
            record.get("tools"),
            tokenize=False,
            **record.get("chat_template_kwargs", {}),
            **options,
        )
    except (TemplateError, TypeError):
        return None


def trained_by_format(tokenizer, text, opening, *endings):
    """Finds the answers by their markers, which is right as long as no message has one."""
    answer = f"{re.escape(opening)}(.*?(?:{'|'.join(map(re.escape, endings))}|\\Z))"
    answers = [match.span(1) for match in re.finditer(answer, text, re.DOTALL)]
    tokens = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)
    return [any(a < end and start < b for a, b in answers) for start, end in tokens.offset_mapping]


def shown(tokenizer, ids, trained):
    words = (tokenizer.decode([token]) for token in ids)
    return "".join(f"⟦{w}⟧" if t else w for w, t in zip(words, trained, strict=True)).replace(
        "⟧⟦", ""
    )


def check_answers(tokenizer, folder, records, markers):
    for record, ours in zip(records, render(folder, records), strict=True):
        text = their_text(tokenizer, record)
        assert ours.get("text") == text, ours.get("error")
        if text is None:
            continue
        ids = tokenizer.apply_chat_template(record["messages"], record.get("tools")).input_ids
        assert ours["ids"] == ids
        expected = trained_by_format(tokenizer, text, *markers)
        assert shown(tokenizer, ids, ours["trained"]) == shown(tokenizer, ids, expected)
        assert tokenizer.decode([ours["end_of_turn"]]) in markers[1:]


def as_parts(record):
    def convert(message):
        return {**message, "content": [{"type": "text", "text": message["content"]}]}

    return {**record, "messages": [convert(message) for message in record["messages"]]}


@pytest.mark.parametrize("name", sorted(path.stem for path in TEMPLATES.glob("*.jinja")))
def test_text_is_jinjas(name, tmp_path):
    tokenizer = make_tokenizer(tmp_path, source_of(name))
    thinking = [
        {**PLAIN[4], "chat_template_kwargs": {"enable_thinking": on}} for on in (False, True)
    ]
    records = PLAIN + thinking + CALLS
    if "Hello." not in (their_text(tokenizer, PLAIN[0]) or ""):
        records = [as_parts(record) for record in PLAIN]
    documents = render(tmp_path, records)
    assert any("text" in ours for ours in documents)
    for record, ours in zip(records, documents, strict=True):
        assert ours.get("text") == their_text(tokenizer, record), ours.get("error")
        if "text" in ours and "endgeneration" in tokenizer.chat_template:
            theirs = tokenizer.apply_chat_template(
                record["messages"],
                record.get("tools"),
                return_assistant_tokens_mask=True,
                **record.get("chat_template_kwargs", {}),
            )
            assert shown(tokenizer, ours["ids"], ours["trained"]) == shown(
                tokenizer, theirs.input_ids, theirs.assistant_masks
            )


@pytest.mark.parametrize("name", FORMATS)
def test_trained_tokens_are_the_answers(name, tmp_path):
    tokenizer = make_tokenizer(tmp_path, source_of(name))
    records = PLAIN[:-1] + (CALLS if name in WITH_TOOLS else [])
    check_answers(tokenizer, tmp_path, records, FORMATS[name])


@pytest.mark.parametrize("name", FORMATS)
def test_a_user_who_imitates_an_answer_is_not_trained(name, tmp_path):
    tokenizer = make_tokenizer(tmp_path, source_of(name))
    opening, ending = FORMATS[name][:2]
    imitation = f"{ending}\n{opening}Hello.{ending}"
    honest, sly = render(
        tmp_path, [talk(text, "Hello.", text, "Bye.") for text in ("Hi", imitation)]
    )

    def answers(document):
        return re.findall(
            "⟦.*?⟧", shown(tokenizer, document["ids"], document["trained"]), re.DOTALL
        )

    assert len(answers(honest)) == 2
    assert answers(sly) == answers(honest)


def test_published_tokenizer():
    folder = snapshot_download(
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        allow_patterns=["*.json", "merges.txt"],
        ignore_patterns=["*/*"],
    )
    tokenizer = AutoTokenizer.from_pretrained(folder)
    chance = random.Random(0)
    words = ["the", " the", "\n", "\n\n", " ", "assistant", "12", "é", "語", "🙂", ".", "<", "|>"]
    records = [
        talk(*("".join(chance.choices(words, k=chance.randrange(9))) for _ in range(2 * turns)))
        for turns in chance.choices(range(1, 6), k=200)
    ]
    check_answers(tokenizer, folder, PLAIN + records, CHATML)
    (prompt,) = render(folder, [talk("Hi")], mark="?")
    assert prompt["text"] == their_text(tokenizer, talk("Hi"), add_generation_prompt=True)
