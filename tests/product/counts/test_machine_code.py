"""Reads the sm_90 machine code of the kernels that take a counted step's time.

A count of bytes is a floor only for a kernel that its instructions do not hold back. The counter is
in COUNTER, the real command in TILEGRAD and NVIDIA's compiler library in NVRTC.
"""

import ctypes
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import unittest
from dataclasses import dataclass
from pathlib import Path

SKIPPED = 77
WARP, WARP_INSTRUCTIONS_PER_MS = 32, 132 * 4 * 1.755e6

# A kernel is hot if it makes this much of a step's floor. One with a tenth of that is read too,
# since instructions that its account leaves out could make it hot.
HOT_SHARE = 0.005
# Counting instructions assumes that every lane of a warp is busy. At the end of a short row some
# are not, so the comparison is loose.
TOLERANCE = 1.5

LLAMA = {
    "model_type": "llama",
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "num_hidden_layers": 4,
    "vocab_size": 32000,
    "max_position_embeddings": 4096,
}
STEPS = [
    "--model gpt2 --batch 32",
    "--model gpt2 --batch 32 --dropout 0.1",
    "--model llama.json --batch 4 --seq 4096",
]


def output_of(*words, **options):
    return subprocess.run(words, stdout=subprocess.PIPE, text=True, check=True, **options).stdout


@dataclass
class Instruction:
    is_conditional: bool
    parts: list  # LDG.E.128 is ["LDG", "E", "128"]
    target: int | None  # of a branch, as an index

    @property
    def global_bytes(self):
        if self.parts[0] not in ("LDG", "STG", "LD", "ST", "LDGSTS"):
            return 0
        sizes = {"128": 16, "64": 8, "U16": 2, "S16": 2, "U8": 1, "S8": 1}
        return next((sizes[part] for part in self.parts if part in sizes), 4)

    @property
    def product_flops(self):
        """Of one warp. The shape 16816 is 16 x 8 x 16, and a group of four warps shares 64x64x16."""
        if self.parts[0] == "HMMA":
            return 2 * 16 * 8 * int(self.parts[1][3:])
        if self.parts[0] == "HGMMA":
            m, n, k = map(int, self.parts[1].split("x"))
            return 2 * m * n * k // 4
        return 0


def parse(listing):
    code = []
    for guard, opcode, operands in re.findall(r"\*/\s+(@\S+ )?([A-Z][\w.]*)([^;\n]*);", listing):
        parts = opcode.split(".")
        is_branch = parts[0] == "BRA"
        target = int(operands.split(",")[-1], 16) // 16 if is_branch else None
        code.append(Instruction(bool(guard) or (is_branch and "," in operands), parts, target))
    return code


def fast_path(code, work, length):
    """The indices on a way through the kernel that does the most work, going round each loop once.

    That leaves out the code for ragged edges. Of such ways it is the longest if `length` is 1, and
    the shortest if it is -1.
    """
    best = {}
    for index in reversed(range(len(code))):
        own = code[index]
        ways = [own.target] if (own.target or 0) > index else []
        if own.is_conditional or not (ways or own.parts[0] in ("EXIT", "RET")):
            ways.append(index + 1)
        choices = [(*best[way][:2], way) for way in ways if way in best]
        if own.parts[0] == "EXIT":
            choices.append((0, 0, -1))
        if choices:
            done, steps, following = max(choices)
            best[index] = (done + work(own), steps + length, following)
    path = [0]
    while best[path[-1]][2] >= 0:
        path.append(best[path[-1]][2])
    return path


def leanest_round(code, work):
    """The instructions of the working loops on the shortest fast path, or the whole path if it has
    none.
    """
    path = fast_path(code, work, -1)
    loops = [
        range(code[end].target, end + 1)
        for end in path
        if code[end].target is not None and code[end].target <= end
    ]
    working = [loop for loop in loops if any(work(code[i]) for i in path if i in loop)]
    return [code[i] for i in path if not working or any(i in loop for loop in working)]


def longest_round(code, work):
    """The longest fast path: with the prologue, and each branch for a mask, a rare value or an
    option.
    """
    return [code[i] for i in fast_path(code, work, 1)]


def compile_with_nvrtc(folder):
    """Compiles what the emulator kept of a kernel's source, and returns the cubin's path."""

    def strings(values):
        return (ctypes.c_char_p * len(values))(*values)

    nvrtc, program, size = ctypes.CDLL(os.environ["NVRTC"]), ctypes.c_void_p(), ctypes.c_size_t()
    files = {bytes(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}
    options = [*files.pop(b"options").splitlines(), b"-DEMU_ENTRY(name)="]
    source = files.pop(b"kernel.cu")
    texts, names = strings(list(files.values())), strings(list(files))
    assert not nvrtc.nvrtcCreateProgram(
        ctypes.byref(program), source, None, len(files), texts, names
    )
    assert not nvrtc.nvrtcCompileProgram(program, len(options), strings(options))
    assert not nvrtc.nvrtcGetCUBINSize(program, ctypes.byref(size))
    cubin = ctypes.create_string_buffer(size.value)
    assert not nvrtc.nvrtcGetCUBIN(program, cubin)
    folder.with_suffix(".cubin").write_bytes(cubin.raw)
    return folder.with_suffix(".cubin")


def demangled(symbols):
    return output_of("c++filt", input="\n".join(symbols)).splitlines()


def kernels_built(folder):
    """The cubin and symbol of each sm_90 kernel of the command, by its demangled name."""
    output_of("cuobjdump", "-xelf", "all", os.environ["TILEGRAD"], cwd=folder)
    found = {}
    for cubin in folder.glob("*sm_90*.cubin"):
        symbols = re.findall(r"Function (\S+):", output_of("cuobjdump", "-res-usage", cubin))
        found |= {name: (cubin, s) for name, s in zip(demangled(symbols), symbols, strict=True)}
    return found


def hot_rows(folder):
    """For each kernel of ours that is worth reading, its row in the first step that has it."""
    (folder / "llama.json").write_text(json.dumps(LLAMA))
    settings = {"COUNTS_ONLY": "1", "GPUS": "1", "SOURCES": str(folder)}
    environment = os.environ | {f"TILEGRAD_EMULATED_{key}": settings[key] for key in settings}
    rows = {}
    for flags in STEPS:
        words = [os.environ["COUNTER"], "train", "--dtype", "bf16", *flags.split()]
        step = json.loads(output_of(*words, cwd=folder, env=environment))
        for row in step["kernels"]:
            is_ours = row["symbol"].startswith(("_Z", "compiled-"))
            hot_ms = HOT_SHARE * step["floor_ms"]
            if is_ours and row["floor_ms"] >= hot_ms / 10 and row["limit"] != "launches":
                rows.setdefault(row["symbol"], row | {"hot_ms": hot_ms})
    return list(rows.values())


class Reader(unittest.TestCase):
    def test_the_fast_path_skips_the_ragged_edge_and_the_prologue(self):
        lines = [
            "S2R R0, SR_TID.X",
            "@P0 BRA 0x50",
            "LDG.E.U16 R1, [R2.64]",
            "STG.E.U16 [R2.64], R1",
            "BRA 0x80",
            "LDG.E.128 R4, [R2.64]",
            "FADD R4, R4, R5",
            "STG.E.128 [R2.64], R4",
            "@P1 BRA 0x10",
            "EXIT",
            "BRA 0xa0",
        ]
        code = parse("".join(f"/*{16 * i:04x}*/ {line} ;\n" for i, line in enumerate(lines)))
        loop = leanest_round(code, lambda i: i.global_bytes == 16)
        self.assertEqual([i.parts[0] for i in loop], ["BRA", "LDG", "FADD", "STG", "BRA"])
        self.assertEqual(sum(i.global_bytes for i in loop), 32)


class HotKernels(unittest.TestCase):
    def check(self, row, code):
        widest = max(i.global_bytes for i in code)

        def work(instruction):
            is_wide = 2 * instruction.global_bytes >= widest
            return instruction.product_flops + is_wide * instruction.global_bytes

        def issuing_ms(one_round):
            if row["flops"]:
                rounds = row["flops"] / sum(i.product_flops for i in one_round)
            else:
                rounds = row["bytes"] / (WARP * sum(i.global_bytes for i in one_round))
            return rounds * len(one_round) / WARP_INSTRUCTIONS_PER_MS

        loop = leanest_round(code, work)
        least, most = sorted([issuing_ms(loop), issuing_ms(longest_round(code, work))])
        stated = row["instructions"] / WARP_INSTRUCTIONS_PER_MS
        print(
            f"{row['op']}, {row['name']}: a floor of {row['floor_ms']:.2f} ms, and instructions"
            f" for {least:.2f} to {most:.2f}, where its account states {stated:.2f}"
        )
        if max(most, row["floor_ms"]) < row["hot_ms"]:
            return
        self.assertFalse([i for i in code if i.parts[0] in ("LDL", "STL")], "local memory")
        sizes = [i.global_bytes for i in loop if i.global_bytes]
        self.assertIn(16, sizes)
        self.assertGreaterEqual(sum(size for size in sizes if size >= 8), 0.8 * sum(sizes))
        if stated:
            self.assertGreater(stated * TOLERANCE, least)
            # Loads that the cache serves, as a norm's weights are, pass here for bytes of the row,
            # so a kernel with such choices may need more than it seems to.
            if least == most or row["limit"] == "instructions":
                self.assertLess(stated, most * TOLERANCE)
        else:
            # Attention's longest way is that of the few tiles that a mask cuts.
            self.assertLess(least if row["flops"] else most, row["floor_ms"])

    def test_each_is_as_lean_as_its_floor_assumes(self):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            built = kernels_built(folder)
            if not built:
                self.skipTest("this build has no code for sm_90")
            rows = hot_rows(folder)
            self.assertGreater(len(rows), 5)
            for row in rows:
                with self.subTest(op=row["op"], name=row["name"]):
                    if row["symbol"].startswith("compiled-"):
                        place = [compile_with_nvrtc(folder / row["symbol"])]
                    else:
                        cubin, symbol = built[demangled([row["symbol"]])[0]]
                        place = ["-fun", symbol, cubin]
                    listing = output_of("cuobjdump", "-sass", *place)
                    # Rounding to bf16 in software adds 0x7fff to a float's bits.
                    self.assertNotRegex(listing, r"IADD.*, 0x7fff[, ]")
                    self.check(row, parse(listing))


if __name__ == "__main__":
    if not (shutil.which("cuobjdump") and shutil.which("nvdisasm")):
        print("needs cuobjdump and nvdisasm, which ./run test installs")
        sys.exit(SKIPPED)
    result = unittest.main(exit=False).result
    sys.exit(1 if not result.wasSuccessful() else SKIPPED if result.skipped else 0)
