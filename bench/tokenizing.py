"""Times `tilegrad tokenize` beside Hugging Face's tokenizers on the same cores, and compares ids.

tilegrad's time is that of the whole command: starting, reading a file and writing the tokens. The
peer's is only that of its fastest call, encode_batch_fast, on documents that are in memory already.
"""

import argparse
import functools
import gzip
import itertools
import json
import os
import statistics
import subprocess
import sysconfig
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer
from transformers import AutoTokenizer

BATCH = 4096
DOCUMENT_SIZE = 4096


def source_documents() -> Iterator[str]:
    """Python's library and the installed packages: much real text, with no download."""
    for folder in (sysconfig.get_path("stdlib"), sysconfig.get_path("purelib")):
        for path in sorted(Path(folder).rglob("*.py")):
            text = path.read_text(errors="replace").replace("\0", "")
            for start in range(0, len(text), DOCUMENT_SIZE):
                yield text[start : start + DOCUMENT_SIZE]


def read_documents(data: Path | None, megabytes: float) -> list[str]:
    given = (json.loads(line)["text"] for line in data.open()) if data else source_documents()
    documents: list[str] = []
    size = 0
    for document in given:
        if size >= megabytes * 1e6:
            break
        documents.append(document)
        size += len(document.encode())
    return documents


def write_corpora(documents: list[str], folder: Path) -> list[Path]:
    records = "".join(json.dumps({"text": text}, ensure_ascii=False) + "\n" for text in documents)
    contents = {
        "corpus.jsonl": records.encode(),
        "corpus.jsonl.gz": gzip.compress(records.encode(), 3),
        "corpus.txt": "".join(documents).encode(),
    }
    for name, content in contents.items():
        (folder / name).write_bytes(content)
    return [folder / name for name in contents]


def batches(documents: list[str]) -> Iterator[list[str]]:
    return (documents[start : start + BATCH] for start in range(0, len(documents), BATCH))


def encode_with_peer(peer: Tokenizer, documents: list[str]) -> None:
    for batch in batches(documents):
        peer.encode_batch_fast(batch)


def check_ids(peer: Tokenizer, documents: list[str], end: int, saved: Path) -> None:
    ours, place = np.load(saved, mmap_mode="r"), 0
    for encoding in itertools.chain.from_iterable(map(peer.encode_batch_fast, batches(documents))):
        ids = encoding.ids
        if place > 0 and ours[place - 1] != end and ours[place] == end:
            place += 1
        if not np.array_equal(ours[place : place + len(ids)], ids):
            raise SystemExit(f"the ids differ in the document that starts at token {place}")
        place += len(ids)
    if place != len(ours):
        raise SystemExit(f"tilegrad has {len(ours)} tokens, and tokenizers {place}")


def seconds_of(work: Callable[[], None]) -> tuple[float, float]:
    """By the clock, and on the processors."""
    before, start = os.times(), time.perf_counter()
    work()
    return time.perf_counter() - start, sum(os.times()[:4]) - sum(before[:4])


def parse_flags() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tilegrad", type=Path, required=True, help="the command in a build")
    parser.add_argument("--tokenizer", default="HuggingFaceTB/SmolLM2-135M", help="folder or name")
    parser.add_argument("--data", type=Path, help='JSON Lines with "text" (default: Python source)')
    parser.add_argument("--megabytes", type=float, default=100, help="how much of it to take")
    parser.add_argument("--rounds", type=int, default=3)
    return parser.parse_args()


def compare(flags: argparse.Namespace, folder: Path) -> None:
    tokenizer = AutoTokenizer.from_pretrained(flags.tokenizer)
    tokenizer.save_pretrained(folder / "tokenizer")
    peer = tokenizer.backend_tokenizer
    documents = read_documents(flags.data, flags.megabytes)
    cores, out = len(os.sched_getaffinity(0)), folder / "tokens.npy"

    def tokenize(corpus: Path) -> None:
        out.unlink(missing_ok=True)
        command: list[Path | str] = [flags.tilegrad, "tokenize", "--data", corpus, "--out", out]
        command += ["--model", "gpt-mini", "--grow-embedding", "--tokenizer", folder / "tokenizer"]
        subprocess.run(command, check=True, capture_output=True)

    corpora = write_corpora(documents, folder)
    tokenize(corpora[0])
    check_ids(peer, documents, tokenizer.eos_token_id, out)
    works: dict[str, Callable[[], None]] = {"tokenizers": lambda: encode_with_peer(peer, documents)}
    works |= {f"tilegrad, {path.name}": functools.partial(tokenize, path) for path in corpora}
    rounds = [[seconds_of(work) for work in works.values()] for _ in range(flags.rounds)]

    megabytes = corpora[-1].stat().st_size / 1e6
    print(
        f"{megabytes:.0f} MB in {len(documents)} documents on {cores} cores; the ids are the same"
    )
    clock = [
        statistics.median(times[0] for times in column) for column in zip(*rounds, strict=True)
    ]
    for index, name in enumerate(works):
        processor = statistics.median(times[index][1] for times in rounds)
        print(
            f"{name:<28}{megabytes / clock[index]:7.1f} MB/s {clock[0] / clock[index]:6.2f} x"
            f"{processor:8.1f} s of processor time"
        )


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        compare(parse_flags(), Path(folder))


if __name__ == "__main__":
    main()
