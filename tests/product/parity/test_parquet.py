"""Parquet files that Arrow wrote, as Hugging Face's are, give the rows that Arrow reads."""

import json
import random
import subprocess

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from binding import ROOT


def conversations(count):
    draw = random.Random(0)

    def text():
        return "".join(draw.choices('ab "\\\n\t\x00é漢🙂', k=draw.choice([0, 5, 12, 13, 400])))

    def message():
        calls = [{"name": text(), "arguments": {"n": draw.randint(-9, 9), "x": draw.random()}}]
        return {"role": "user", "content": text(), "tool_calls": draw.choice([None, [], calls])}

    return [
        {
            "id": row,
            "messages": [message() for _ in range(draw.randrange(5))] if row % 7 else None,
            "source": draw.choice(["web", "books", None]),
            "is_kept": draw.choice([True, False, None]),
        }
        for row in range(count)
    ]


@pytest.mark.parametrize(
    "options",
    [
        {"compression": "snappy", "row_group_size": 100},
        {"compression": "zstd", "data_page_size": 2000, "data_page_version": "2.0"},
        {"compression": "gzip", "use_dictionary": False, "row_group_size": 3000},
        {"compression": "none", "use_compliant_nested_type": False, "version": "1.0"},
    ],
    ids=lambda options: options["compression"],
)
def test_rows_are_arrows(tmp_path, options):
    path = tmp_path / "train-00000-of-00001.parquet"
    pq.write_table(pa.Table.from_pylist(conversations(5000)), path, **options)
    result = subprocess.run(
        [ROOT / "build/tests/print_records", path], capture_output=True, text=True, check=False
    )
    if "which is missing" in result.stderr:
        pytest.skip(result.stderr)
    assert result.returncode == 0, result.stderr
    rows = [json.loads(line.split("\t")[1]) for line in result.stdout.split("\n")[:-1]]
    assert rows == pq.read_table(path).to_pylist()
