"""The product keeps the rules of layers.py, and each check finds its fault in a small planted tree.

OBJECT_LIST names a file that lists the library's objects. CC and NM name the compiler and nm.
"""

import os
import subprocess
import tempfile
import unittest
from pathlib import Path

from checks import find_faults, find_op_names
from dependencies import find_sources, find_symbol_uses
from layers import NOT_THE_PRODUCT

ROOT = Path(__file__).resolve().parents[3]


class Product(unittest.TestCase):
    objects = Path(os.environ["OBJECT_LIST"]).read_text().splitlines()

    def test_it_has_no_fault(self):
        if faults := find_faults(ROOT, self.objects):
            self.fail("\n" + "\n".join(faults))

    def test_the_symbols_of_its_objects_are_traced_to_its_sources(self):
        """If they were not, the checks by symbol would pass without having seen anything."""
        traced = {use.used for use in find_symbol_uses(self.objects)}
        sources = find_sources(ROOT, NOT_THE_PRODUCT)
        self.assertGreater(len(traced.intersection(sources)), len(self.objects) / 2)

    def test_its_ops_are_found(self):
        """One that is defined plainly, one by a macro, and one that is not in the table."""
        names = find_op_names(ROOT, find_sources(ROOT, NOT_THE_PRODUCT))
        self.assertLessEqual({"matmul", "max", "custom"}, names)


def includes(header):
    return f'#include "{header}"\n'


def calls(caller, callee):
    """The callee is declared in place, as if by a public header, so that no include shows it."""
    return f"void {callee}(void);\nvoid {caller}(void) {{ {callee}(); }}\n"


def faults_of(files):
    """Plants the files in an empty tree, and puts their objects where CMake would."""
    with tempfile.TemporaryDirectory() as folder:
        root, objects = Path(folder), []
        for name, text in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text)
        for name in files:
            if name.endswith(".c"):
                objects.append(root / f"CMakeFiles/library.dir/{name}.o")
                objects[-1].parent.mkdir(parents=True, exist_ok=True)
                command = [os.environ["CC"], "-I.", "-c", name, "-o", objects[-1]]
                subprocess.run(command, cwd=root, check=True)
        return find_faults(root, objects)


def ring_of_headers(length):
    names = [f"runtime/exec/m{i}.h" for i in range(length)]
    return {name: includes(names[i - 1]) for i, name in enumerate(names)}


def ring_of_calls(length):
    return {
        f"scheduler/trace/m{i}.c": calls(f"f{i}", f"f{(i + 1) % length}") for i in range(length)
    }


class PlantedTrees(unittest.TestCase):
    def assert_fault(self, files, text):
        faults = faults_of(files)
        self.assertEqual(len(faults), 1, faults)
        self.assertIn(text, faults[0])

    def assert_sound(self, files):
        self.assertEqual(faults_of(files), [])

    def test_an_include_may_point_only_downwards(self):
        for lower, upper in [
            ("runtime/api/a.h", "scheduler/trace/b.h"),
            ("runtime/memory/a.h", "runtime/graph/b.h"),
            ("runtime/platform/gpu/a.h", "runtime/exec/ranks/b.h"),
            ("scheduler/planner/core/a.h", "scheduler/planner/lower/b.h"),
            ("scheduler/planner/memory/a.h", "scheduler/planner/b.h"),
            ("scheduler/trace/a.h", "scheduler/report/b.h"),
            ("nn/modules/a.h", "nn/models/families/b.h"),
        ]:
            with self.subTest(lower=lower, upper=upper):
                self.assert_sound({lower: "", upper: includes(lower)})
                self.assert_fault({lower: includes(upper), upper: ""}, f"{lower} includes {upper}")

    def test_a_pass_may_not_include_another(self):
        first, second = "scheduler/planner/rewrite/a.h", "scheduler/planner/lower/b.h"
        self.assert_fault({first: includes(second), second: ""}, "against layers.py")
        self.assert_fault({first: "", second: includes(first)}, "against layers.py")

    def test_the_spelling_of_an_include_hides_nothing(self):
        for text in (includes("../exec/b.h"), " # include <runtime/exec/b.h>\n"):
            files = {"runtime/ir/a.h": text, "runtime/exec/b.h": ""}
            self.assert_fault(files, "includes runtime/exec/b.h")

    def test_an_allowed_header_does_not_open_its_folder(self):
        allowed, other = "scheduler/report/report.h", "scheduler/report/sizing.h"
        self.assert_sound({"cli/a.h": includes(allowed), allowed: ""})
        self.assert_fault({"cli/a.h": includes(other), other: ""}, other)

    def test_the_product_may_not_include_tests_or_tools(self):
        for header in ("tests/support/b.h", "tools/emulator/b.h"):
            self.assert_fault({"ops/copy/a.h": includes(header), header: ""}, header)

    def test_a_call_may_not_point_upwards(self):
        for lower, upper in [
            ("runtime/base/a.c", "runtime/api/b.c"),
            ("runtime/api/a.c", "ops/copy/b.c"),
            ("nn/modules/a.c", "nn/optim/b.c"),
        ]:
            files = {lower: calls("f", "g"), upper: calls("g", "outside")}
            self.assert_fault(files, f"{lower} uses g of {upper}")

    def test_folders_outside_the_core_may_call_the_public_api(self):
        self.assert_sound({"io/a.c": calls("f", "g"), "runtime/api/b.c": calls("g", "outside")})

    def test_a_cycle_may_have_three_modules_and_no_more(self):
        for ring in (ring_of_headers, ring_of_calls):
            self.assert_sound(ring(3))
            self.assert_fault(ring(4), "4 modules form a cycle")

    def test_includes_and_calls_make_one_cycle_together(self):
        files = ring_of_calls(4)
        files["scheduler/trace/m0.c"] = includes("m1.h") + calls("f0", "outside")
        files["scheduler/trace/m1.h"] = ""
        self.assert_fault(files, "4 modules form a cycle")

    def test_a_folder_may_have_twenty_modules_and_no_more(self):
        files = {f"runtime/ir/m{i}.h": "" for i in range(20)} | {"runtime/ir/m0.c": ""}
        self.assert_sound(files)
        self.assert_fault(files | {"runtime/ir/last.h": ""}, "runtime/ir/ has 21 modules")

    def test_each_folder_must_be_listed_but_for_an_op(self):
        for folder in ("extra", "runtime", "runtime/extra", "runtime/base/extra", "cli/extra"):
            self.assert_fault({f"{folder}/a.h": ""}, f"{folder}/ has sources")
        self.assert_sound({"ops/extra/a.h": ""})

    def test_generic_code_may_not_name_an_op(self):
        op = {"ops/blur/op.h": 'const tg_op tg_op_blur = {.name = "blur"};'}
        for file in ("runtime/ir/a.h", "scheduler/trace/a.h", "autodiff/a.h", "simulation/a.h"):
            self.assert_sound(op | {file: '/* "blur" */ f("a blur", tg_op_table);'})
            for code in ('strcmp(name, "blur")', "op == &tg_op_blur"):
                self.assert_fault(op | {file: code}, f"{file} names the op blur")
        self.assert_sound(op | {"startup/a.h": "&tg_op_blur"})

    def test_a_public_header_may_not_expose_another_library(self):
        header = "include/tilegrad/a.h"
        self.assert_sound({header: "/* cudaStream_t */"})
        self.assert_fault({header: "cudaStream_t f(void);"}, "exposes cudaStream_t")
        self.assert_fault({header: "#include <tilegrad/policy.h>"}, "exposes tilegrad/policy.h")


if __name__ == "__main__":
    unittest.main()
