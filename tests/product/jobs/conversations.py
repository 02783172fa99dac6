"""A small model with a chat template, and conversations for it. Each byte is one token."""

import json
import random

END = 256
TEMPLATE = (
    "{% for m in messages %}{{ m.role[0] }}:{{ m.content }}<|end|>\n{% endfor %}"
    "{% if add_generation_prompt %}a:{% endif %}"
)
CONFIG = {
    "model_type": "llama",
    "vocab_size": 257,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_attention_heads": 2,
    "num_hidden_layers": 2,
    "max_position_embeddings": 2048,
    "initializer_range": 0.1,
    "attention_dropout": 0.1,
}


def byte_alphabet():
    """Byte-level tokenizers spell each byte as a printable character."""
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    others = [byte for byte in range(256) if byte not in printable]
    return {chr(b): b for b in printable} | {chr(256 + n): b for n, b in enumerate(others)}


def write_model(folder, template=TEMPLATE):
    folder.mkdir(exist_ok=True)
    tokenizer = {
        "model": {"type": "BPE", "vocab": byte_alphabet(), "merges": []},
        "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": False},
        "decoder": {"type": "ByteLevel"},
        "added_tokens": [{"id": END, "content": "<|end|>", "special": True}],
    }
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "<|end|>"}
    (folder / "config.json").write_text(json.dumps(CONFIG | {"eos_token_id": END}))
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "tokenizer_config.json").write_text(
        json.dumps(settings | {"chat_template": template})
    )


def conversation(*turns):
    roles = ["user", "assistant"] * len(turns)
    return {"messages": [{"role": r, "content": t} for r, t in zip(roles, turns, strict=False)]}


def random_conversations(count, seed=0, longest=8):
    dice = random.Random(seed)

    def words():
        return "".join(dice.choices("tile grad", k=dice.randint(1, longest)))

    return [conversation(*(words() for _ in range(dice.choice([2, 2, 4])))) for _ in range(count)]


def rendered(record):
    """The ids that TEMPLATE gives, and which of them are trained."""
    ids, trained = [], []
    for message in record["messages"]:
        content = [*message["content"].encode(), END]
        ids += [*f"{message['role'][0]}:".encode(), *content, ord("\n")]
        trained += [False, False, *[message["role"] == "assistant"] * len(content), False]
    return {"ids": ids, "trained": trained}


def write_records(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))


MIXED_RUN = (
    "--model chat/config.json --data chats.jsonl --data pairs.jsonl --data text.txt --mix 5,3,2 "
    "--hold-out 10% --seq 56 --batch 4 --lr 0.01 --cpus 2"
)


def write_mixed_inputs(folder):
    """With text.txt, these make about six batches."""
    write_model(folder / "chat")
    write_records(folder / "chats.jsonl", random_conversations(20))
    pairs = [{"prompt": f"{n} + {n} =", "completion": f" {2 * n}"} for n in range(1, 300, 17)]
    write_records(folder / "pairs.jsonl", pairs)
