"""Trains the published SmolLM2 on packed conversations, beside transformers on each one alone."""

import json
import random
from pydoc_data.topics import topics

import pytest
import torch
from peft import AutoPeftModelForCausalLM
from test_transformer import SMOL, load, published, tilegrad
from torch.nn import functional
from torch_models import decay_groups
from transformers import AutoTokenizer

WORDS = " ".join(topics[name] for name in ["exceptions", "truth", "with", "types"]).split()
THINGS = (
    "rain chess bread Paris tea owls music trains glass snow maps bees salt clocks rivers kites"
)


def write_records(path, conversations):
    path.write_text(
        "".join(json.dumps({"messages": messages}) + "\n" for messages in conversations)
    )
    return path


def random_conversations(count, longest):
    dice = random.Random(0)

    def turn(role):
        first = dice.randrange(len(WORDS) - longest)
        return {"role": role, "content": " ".join(WORDS[first : first + dice.randint(1, longest)])}

    roles = [["user", "assistant"], ["system", "user", "assistant"], ["user", "assistant"] * 2]
    return [[turn(role) for role in dice.choice(roles)] for _ in range(count)]


def labelled(tokenizer, messages):
    """This template never rewrites a turn, so each answer starts where its prompt ends."""

    def ids_of(turns, **options):
        return tokenizer.apply_chat_template(turns, return_dict=True, **options)["input_ids"]

    ids = ids_of(messages)
    labels = [-100] * len(ids)
    for number in (n for n, message in enumerate(messages) if message["role"] == "assistant"):
        first = len(ids_of(messages[:number], add_generation_prompt=True))
        past = ids.index(tokenizer.eos_token_id, first) + 1
        labels[first:past] = ids[first:past]
    return torch.tensor(ids), torch.tensor(labels)


def mean_loss(model, examples):
    total = sum(
        functional.cross_entropy(model(ids[None, :-1]).logits[0], labels[1:], reduction="sum")
        for ids, labels in examples
    )
    return total / sum((labels >= 0).sum() for _, labels in examples)


@pytest.fixture(scope="module")
def tokenizer():
    return AutoTokenizer.from_pretrained(published(SMOL))


def test_the_packed_loss_is_that_of_each_conversation_alone(tokenizer, tmp_path):
    conversations = random_conversations(24, longest=25)
    examples = [labelled(tokenizer, messages) for messages in conversations]
    flags = [
        "--model",
        published(SMOL),
        "--data",
        write_records(tmp_path / "chats.jsonl", conversations),
    ]
    ours = json.loads(tilegrad("eval", *flags, "--seq", 384, "--batch", 2, "--json"))
    with torch.no_grad():
        theirs = mean_loss(load(published(SMOL)).float(), examples).item()
    print(f"{ours['loss']:.7f} here, in {ours['samples']} rows, and {theirs:.7f} in transformers")
    assert ours["tokens"] == sum((labels >= 0).sum() for _, labels in examples)
    assert ours["samples"] < 10
    assert ours["loss"] == pytest.approx(theirs, abs=1e-4)


def test_ten_steps_follow_transformers(tokenizer, tmp_path):
    """Each step has all the rows, so that the peer need not know how they were packed."""
    conversations = random_conversations(5, longest=10)
    examples = [labelled(tokenizer, messages) for messages in conversations]
    data = write_records(tmp_path / "chats.jsonl", conversations)
    flags = ["--seq", "128", "--batch", "5", "--micro-batch", "1", "--steps", "10", "--lr", "2e-5"]
    tilegrad("train", "--model", published(SMOL), "--data", data, *flags, "--out", tmp_path / "run")
    model = load(published(SMOL)).float().train()
    optimizer = torch.optim.AdamW(decay_groups(model, 0.01), lr=2e-5)
    lines = (tmp_path / "run/metrics.jsonl").read_text().splitlines()
    assert len(lines) == 10
    for line in map(json.loads, lines):
        optimizer.zero_grad()
        loss = mean_loss(model, examples)
        loss.backward()
        norm = torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        print(f"step {line['step']}: {line['loss']:.6f} here, {loss.item():.6f} in transformers")
        assert line["loss"] == pytest.approx(loss.item(), abs=1e-3)
        assert line["grad_norm"] == pytest.approx(norm.item(), rel=1e-2)


def test_a_short_run_teaches_a_style(tokenizer, tmp_path):
    def in_style(thing):
        answer = f"Zorp! I know all about {thing}. Blip blop."
        return [
            {"role": "user", "content": f"Tell me about {thing}."},
            {"role": "assistant", "content": answer},
        ]

    data = write_records(tmp_path / "chats.jsonl", map(in_style, THINGS.split()))
    flags = ["--lora", "16", "--seq", "128", "--batch", "2", "--steps", "20", "--lr", "2e-3"]
    tilegrad("train", "--model", published(SMOL), "--data", data, *flags, "--out", tmp_path / "run")
    question, answer = in_style("volcanoes")
    flags = ["--chat", "--prompt", question["content"], "--temperature", 0]
    assert tilegrad("generate", "--model", tmp_path / "run", *flags) == answer["content"] + "\n"

    model = AutoPeftModelForCausalLM.from_pretrained(tmp_path / "run/adapter", dtype=torch.float32)
    saved = AutoTokenizer.from_pretrained(tmp_path / "run/adapter")
    prompt = saved.apply_chat_template(
        [question], add_generation_prompt=True, return_tensors="pt", return_dict=True
    )
    made = model.generate(**prompt, max_new_tokens=40, do_sample=False)[
        0, prompt["input_ids"].shape[1] :
    ]
    assert tokenizer.decode(made) == answer["content"] + "<|im_end|>"
