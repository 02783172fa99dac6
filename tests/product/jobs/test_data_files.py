"""Every file that is given is used as what it is, or named and refused."""

import bz2
import gzip
import json
import lzma
import os
import shutil
import struct
from unittest import mock

import support
from test_inputs import RUN, InputCase, npy, tokens
from test_stored import ON_DOCUMENTS, StoredCase

RECORDS = '{"text": "one line of a corpus"}\n' * 10


def prose(word):
    return f"{word} and so on. " * 4


def record(word):
    return json.dumps({"text": prose(word)}) + "\n"


def megatron_index(count):
    """Of one sequence of so many int32 tokens."""
    return b"MMIDIDX\0\0" + struct.pack("<QBQQiqqq", 1, 4, 1, 2, count, 0, 0, 1)


class DataCase(InputCase):
    def fill(self, folder, *names):
        for name in names:
            content = (record(name) if ".json" in name else prose(name)).encode()
            packed = gzip.compress(content) if name.endswith(".gz") else content
            self.write(f"{folder}/{name}", packed)

    def tokenize(self, data, model="config.json"):
        """The tokens that training would use."""
        out = self.folder / "tokens.npy"
        self.command(f"tokenize --model {model} --data {data} --out tokens.npy")
        stored = out.read_bytes()[128:]
        out.unlink()
        return list(struct.unpack(f"<{len(stored) // 2}H", stored))

    def assert_trains_on(self, folder, *names):
        self.assertEqual(bytes(self.tokenize(folder)).decode(), "".join(map(prose, names)))

    def run_on(self, flags, status=0, run=RUN):
        shutil.rmtree(self.folder / "run", ignore_errors=True)
        return self.train(f"{flags} --steps 1 --out run", status, run=run)


class Folders(DataCase):
    def test_subfolders_and_markdown_are_used_and_the_rest_is_named(self):
        self.fill("d", "10.txt", "9.md", "more/a.txt", "README.md", "LICENSE.txt", ".DS_Store")
        self.write("d/empty.txt", "")
        (self.folder / "d/more/loop").symlink_to("..")
        self.assert_trains_on("d", "9.md", "10.txt", "more/a.txt")
        log = self.run_on("--data d")
        self.assertIn("read as text: 9.md, 10.txt, more/a.txt\n", log)
        self.assertIn("as no part of the data: LICENSE.txt, README.md\n", log)
        self.assertIn("as empty: empty.txt\n", log)

    def test_a_run_within_its_data_resumes(self):
        self.fill("d", "a.txt")
        for steps in (1, 2):
            self.train(f"--data d --out d/run --trace d/trace.json --steps {steps}", run=RUN)

    def test_only_a_plain_name_is_a_split(self):
        rows = [
            (
                ["a.txt", "software-test-handbook.txt", "the-turing-test.txt", "valid-points.txt"],
                [],
            ),
            (["a.txt"], ["val.txt", "test.txt"]),
            (["a.txt"], ["validation-00000-of-00002.txt"]),
            (["wiki.train.txt"], ["wiki.test.txt"]),
            (["book.txt"], ["book_validation.txt"]),
            (["train_a.txt"], ["val_b.txt"]),
            (["train/test.txt"], ["dev/a.txt"]),
        ]
        for number, (trained, held) in enumerate(rows):
            self.fill(number, *trained, *held)
            self.assert_trains_on(number, *trained)

    def test_hugging_faces_layouts_give_their_splits(self):
        def shards(*splits):
            return [f"data/{split}-00000-of-00001-8c7c51afc6d45980.jsonl" for split in splits]

        rows = [
            (["train.jsonl"], ["test.jsonl"], ["load.py", "logo.png"]),
            (["a.txt.gz", "b.txt"], ["val.txt.gz"], []),
            (["c4-train.00000-of-00002.json.gz"], ["c4-validation.00000-of-00001.json.gz"], []),
            (["alpaca_data.json", "more.jsonl"], ["alpaca_eval.json"], []),
            (["default/train/0.jsonl"], ["default/validation/0.jsonl"], ["default/test/0.jsonl"]),
            (shards("train"), shards("test"), shards("unsupervised")),
            (shards("train_sft"), shards("test_sft"), shards("train_gen", "test_gen")),
            (shards("books", "wiki"), shards("test_wiki"), []),
        ]
        for number, (trained, held, others) in enumerate(rows):
            self.fill(number, *trained, *held, *others, "README.md", "dataset_infos.json")
            self.assert_trains_on(number, *trained)
            log = self.run_on(f"--data {number}")
            self.assertRegex(log, f"read as [^:]*: {held[0]}\n")

    def test_each_split_is_read_as_what_it_is(self):
        self.fill("d", "train.txt")
        self.write("d/val.npy", npy("<u2", (50,), tokens(50, 1)))
        log = self.run_on("--data d")
        self.assertIn("read as text: train.txt\n", log)
        self.assertIn("read as tokens: val.npy\n", log)
        self.assertEqual(self.metrics("run")[-1]["val_tokens"], 48)

    def test_what_would_be_dropped_is_refused_by_name(self):
        rows = {
            "train.csv": ("text,label\n" * 9, "LICENSE.txt"),
            "val.csv": ("text,label\n" * 9, "train.txt"),
            "b.jsonl": (RECORDS, "a.txt"),
            "a.json": (RECORDS, "a.jsonl"),
            "a.txt.gz": (gzip.compress(prose("a.txt").encode()), "a.txt"),
            "lost.idx": (megatron_index(9), "a.txt"),
            "notes.log": (prose("notes"), "a.txt"),
            "b.bin": (tokens(50, 1), "a.txt"),
        }
        for number, (name, (content, other)) in enumerate(rows.items()):
            self.fill(number, other)
            self.write(f"{number}/{name}", content)
            self.assertIn(name, self.run_on(f"--data {number}", 1))

    def test_validation_is_never_trained_on(self):
        self.fill("d", "a.txt", "b.txt", "held/c.txt")
        (self.folder / "link.txt").symlink_to("d/b.txt")
        self.write("copy.txt", prose("b.txt"))
        for validation, rest in (
            ("d/b.txt", "a.txt, held/c.txt"),
            ("link.txt", "a.txt, held/c.txt"),
            ("copy.txt", "a.txt, held/c.txt"),
            ("d/held", "a.txt, b.txt"),
        ):
            log = self.run_on(f"--data d --val {validation}")
            self.assertIn(f"data: {sum(len(prose(name)) for name in rest.split(', '))} bytes", log)
            self.assertIn(f"read as text: {rest}\n", log)
        self.command("tokenize --model config.json --data text.txt --out same.npy")
        for flags in ("d --val d", "d/b.txt --val link.txt", "same.npy --val text.txt"):
            self.assertIn("never trained on", self.run_on(f"--data {flags}", 2))

    def test_folders_of_images(self):
        run = "--batch 4 --cpus 1 --gpus 0"
        self.write_images("d", 1)
        self.assertIn("never trained on", self.run_on("--data d --val ./d", 2, run))
        self.write_images("d/held", 2)
        self.assertIn("d/held would not be used", self.run_on("--data d", 1, run))
        self.assertIn("read as labels: y.npy", self.run_on("--data d --val d/held", 0, run))
        shutil.copy(self.folder / "d/held/x.npy", self.folder / "d/x_test.npy")
        self.assertIn("x_test.npy", self.run_on("--data d --val d/held", 1, run))


class Formats(DataCase):
    def test_records_and_compressed_text_are_read_under_any_name(self):
        text, line = prose("words"), record("words")
        rows = {
            "a.jsonl": line,
            "records.bin": line,
            "records.txt": "\ufeff\r\n" + line,
            "wide.txt": line.encode("utf-16"),
            "long": json.dumps([{"other": "long " * 9000, "text": text}], indent=1),
            "a.jsonl.gz": gzip.compress(line.encode()),
            "a.txt.gz": gzip.compress(text.encode()),
            "packed.bin": gzip.compress(text.encode()),
        }
        for name, content in rows.items():
            self.write(name, content)
            self.assertEqual(bytes(self.tokenize(name)).decode(), text)

    def test_other_formats_are_named_for_what_they_are(self):
        text = prose("words").encode()
        rows = [
            ("a.csv", "text,label\n" * 9, "a table"),
            ("a.bin.gz", gzip.compress(tokens(50, 1)), "a binary file compressed with gzip"),
            ("a.xz", lzma.compress(text), "compressed with xz"),
            ("a.bz2", bz2.compress(text), "compressed with bzip2"),
        ]
        for name, content, kind in rows:
            self.write(name, content)
            self.assertIn(f"{name} is {kind}", self.run_on(f"--data {name}", 1))

    def test_parquet_without_its_library_says_what_is_wrong(self):
        whole = b"PAR1\x15\x04" + bytes(40) + b"PAR1"
        rows = [
            ("shard", whole, "libduckdb=1.3"),
            ("cut.parquet", whole[:-1], "truncated"),
            ("pointer.parquet", "version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ]
        for name, content, cause in rows:
            self.write(name, content)
            with mock.patch.dict(os.environ, TILEGRAD_DUCKDB="absent.so"):
                self.assertRegex(self.run_on(f"--data {name}", 1), f"{name}: .*{cause}")

    def test_megatrons_data_set_is_found_by_any_of_its_names(self):
        for prefix, ids in (("web", range(50)), ("web_test", range(100, 140))):
            self.write(f"m/{prefix}_text_document.bin", struct.pack(f"<{len(ids)}i", *ids))
            self.write(f"m/{prefix}_text_document.idx", megatron_index(len(ids)))
        self.write("m/web.jsonl", RECORDS)
        self.write("m/web_train_indexmap_9ns_doc_idx.npy", npy("<u2", (50,), tokens(50, 2)))
        prefix = "m/web_text_document"
        for name in ("m", prefix, f"{prefix}.bin", f"{prefix}.idx"):
            self.assertEqual(self.tokenize(name), list(range(50)))
        self.assertIn("never trained on", self.run_on(f"--data {prefix} --val {prefix}.bin", 2))
        self.run_on(f"--data {prefix} --val m/web_test_text_document")
        self.write(f"{prefix}.bin", bytes(196))
        self.assertIn("truncated", self.run_on(f"--data {prefix}", 1))

    def test_content_counts_for_more_than_a_name(self):
        for name, text in (
            ("words.bin", prose("words")),
            ("cited.txt", "[1] " + prose("a note")),
            ("fronted.md", '{"title": "A"}\n\n' + prose("a page")),
        ):
            self.write(name, text)
            self.assertEqual(bytes(self.tokenize(name)).decode(), text)
        self.write("array.dat", npy("|u1", (3,), b"abc"))
        self.assertEqual(self.tokenize("array.dat"), list(b"abc"))


class Documents(DataCase, StoredCase):
    def test_the_end_token_stands_between_documents(self):
        first, second = (
            self.tokenize(f"documents/{name}.txt", "tokenizer/config.json") for name in "12"
        )
        self.assertEqual(self.tokenize("documents", "tokenizer/config.json"), [*first, 0, *second])

    def test_an_old_run_whose_data_means_something_else_says_so(self):
        run = "stopped-on-documents"
        before = (self.folder / run / "run.json").read_text()

        def check(cause, status):
            log = self.train(f"--out {run}", status, run=ON_DOCUMENTS)
            self.assertIn(cause, log)
            self.assertIn(f"--model {run}", log)

        check("end token", 2)
        shutil.copy(self.folder / "documents/1.txt", self.folder / "documents/3.md")
        check("documents/3.md is now trained on", 2)
        self.write("documents/4.jsonl", RECORDS)
        check("JSON Lines, in 4.jsonl", 1)
        self.assertEqual((self.folder / run / "run.json").read_text(), before)

        flags = f"--model {run} --tokenizer tokenizer --data documents/1.txt --seq 4"
        self.assertIn("saved weights", self.run_on(flags))

    def test_an_old_runs_sampled_checksum_is_still_checked(self):
        text = (self.folder / "text.txt").read_text()
        self.write("text.txt", "#" + text[1:])
        log = self.train("--data text.txt --batch 4 --steps 6 --out stopped", 2, run=RUN)
        self.assertIn("--data was", log)


if __name__ == "__main__":
    support.main()
