"""libtilegrad.so through ctypes, with the types and signatures read from the public headers.

`tg.add(a, b)` calls tg_add, and raises `Error` if that fails. Tensors cross by DLPack.
"""

import ctypes
import re
import subprocess
import tempfile
from pathlib import Path

import torch

ROOT = Path(__file__).resolve().parents[3]
HEADERS = {
    path.name: re.sub(r"/\*.*?\*/", "", path.read_text(), flags=re.DOTALL)
    for path in sorted((ROOT / "include/tilegrad").glob("*.h"))
    if path.name != "policy.h"
}
CODE = "\n".join(HEADERS.values())
PROTOTYPE = re.compile(
    r"^(?:TG_API|static inline) ([\w *]+?)\btg_(\w+)\(([^;{]*)\)\s*[;{]", re.MULTILINE
)
CONSTANTS = {
    name: int(value)
    for name, value in re.findall(r"\bTG_(\w+)(?: = | \(?)(-?\d+)\)?(?=\s*[,}\n])", CODE)
}
DTYPES = {
    torch.float32: "F32",
    torch.float64: "F64",
    torch.bfloat16: "BF16",
    torch.float16: "F16",
    torch.int32: "I32",
    torch.int64: "I64",
    torch.uint8: "U8",
    torch.bool: "BOOL",
}
PLAIN_TYPES = {
    "void": None,
    "bool": ctypes.c_bool,
    "char": ctypes.c_char,
    "int": ctypes.c_int,
    "int64_t": ctypes.c_int64,
    "uint64_t": ctypes.c_uint64,
    "size_t": ctypes.c_size_t,
    "double": ctypes.c_double,
    **dict.fromkeys(re.findall(r"typedef enum \{[^}]*\} (\w+);", CODE), ctypes.c_int),
}
STRUCTS = {name: body for body, name in re.findall(r"typedef struct \{([^}]*)\} (\w+);", CODE)}
STRUCT_TYPES = {}


class Error(Exception):
    pass


def type_of(declaration):
    """The ctypes type of a declaration such as `int stride[2]` or `const char *`."""
    if "*" in declaration:
        return (
            ctypes.c_char_p if declaration.strip().startswith("const char *") else ctypes.c_void_p
        )
    name = declaration.split()[0]
    if name in STRUCTS and name not in STRUCT_TYPES:
        fields = [
            (re.search(r"(\w+)(\[.*\])?$", field)[1], type_of(field))
            for field in STRUCTS[name].split(";")[:-1]
        ]
        STRUCT_TYPES[name] = type(name, (ctypes.Structure,), {"_fields_": fields})
    element = {**PLAIN_TYPES, **STRUCT_TYPES}.get(name, ctypes.c_void_p)
    if length := re.search(r"\[(?:TG_)?(\w+)\]", declaration):
        return element * int(CONSTANTS.get(length[1], length[1]))
    return element


def convert(value, wanted):
    if isinstance(value, torch.dtype):
        return CONSTANTS[DTYPES[value]]
    if isinstance(value, str):
        return value.encode() if wanted is ctypes.c_char_p else CONSTANTS[value]
    if isinstance(value, ctypes.Structure) and wanted is ctypes.c_void_p:
        return ctypes.byref(value)
    if isinstance(value, (tuple, list)) and wanted is ctypes.c_void_p:
        return (ctypes.c_void_p * len(value))(*value)
    if isinstance(value, (tuple, list)) and wanted is type_of("tg_shape"):
        return wanted(len(value), tuple(value))
    return value


def load_defaults():
    """The headers' inline functions are not in the library, so they are compiled here."""
    system = "".join(set(re.findall(r"#include <\w+\.h>\n", CODE)))
    source = system + "#define static\n#define inline\n#include <tilegrad/tilegrad.h>\n"
    with tempfile.TemporaryDirectory() as folder:
        command = ["cc", "-shared", "-fPIC", f"-I{ROOT}/include", "-xc", "-", f"-o{folder}/a.so"]
        subprocess.run(command, input=source, text=True, check=True)
        return ctypes.CDLL(f"{folder}/a.so")


def python_function(name, result, *arguments):
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


CAPSULE_NAME, USED_CAPSULE_NAME = b"dltensor", b"used_dltensor"
open_capsule = python_function(
    "PyCapsule_GetPointer", ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p
)
rename_capsule = python_function(
    "PyCapsule_SetName", ctypes.c_int, ctypes.py_object, ctypes.c_char_p
)
new_capsule = python_function(
    "PyCapsule_New", ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p
)


class Library:
    def __init__(self):
        self.raw = ctypes.CDLL(str(ROOT / "build/lib/libtilegrad.so"))
        self.raw.tg_error_message.restype = ctypes.c_char_p
        self.defaults = load_defaults()
        self.prototypes = {
            name: (result, [] if parameters == "void" else parameters.split(","))
            for result, name, parameters in PROTOTYPE.findall(CODE)
        }

    def __getattr__(self, name):
        if name not in self.prototypes:
            raise AttributeError(name)
        result, parameters = self.prototypes[name]
        function = (self.defaults if name.endswith("_defaults") else self.raw)[f"tg_{name}"]
        function.restype = type_of(result)
        function.argtypes = [type_of(parameter) for parameter in parameters]

        def call(*arguments):
            pairs = zip(arguments, function.argtypes, strict=True)
            value = function(*(convert(*pair) for pair in pairs))
            if self.raw.tg_error():
                message = self.raw.tg_error_message().decode()
                self.raw.tg_error_clear()
                raise Error(message)
            return value

        call.__name__ = name
        setattr(self, name, call)
        return call

    def options(self, kind, *arguments, **changes):
        options = getattr(self, f"{kind}_defaults")(*arguments)
        for field, value in changes.items():
            setattr(options, field, convert(value, dict(options._fields_)[field]))
        return options

    def give(self, array):
        """A tilegrad tensor from PyTorch's or NumPy's."""
        capsule = (array.detach() if isinstance(array, torch.Tensor) else array).__dlpack__()
        managed = open_capsule(capsule, CAPSULE_NAME)
        rename_capsule(capsule, USED_CAPSULE_NAME)
        return self.from_dlpack(managed)

    def capsule(self, tensor):
        return new_capsule(self.to_dlpack(tensor), CAPSULE_NAME, None)

    def take(self, tensor):
        return torch.from_dlpack(self.capsule(tensor))


tg = Library()


def assert_agrees(tensor, expected):
    """Shape and type are equal, and values to within a few hundred roundings of f32 or f64."""
    tolerance = {torch.float64: 1e-11, torch.float32: 2e-5}.get(expected.dtype)
    torch.testing.assert_close(
        tg.take(tensor), expected.detach(), rtol=tolerance, atol=tolerance, equal_nan=True
    )


def assert_gradients_agree(tape, ours, theirs, leaves):
    """`leaves` pairs our leaves with PyTorch's. The gradient from above is random."""
    seed = torch.randn(theirs.shape, dtype=theirs.dtype)
    gradients = tg.backward_seeded(tape, ours, tg.give(seed))
    expected = torch.autograd.grad(
        theirs, [leaf for _, leaf in leaves], seed, materialize_grads=True
    )
    for (leaf, _), gradient in zip(leaves, expected, strict=True):
        assert_agrees(tg.gradient(gradients, leaf), gradient)
