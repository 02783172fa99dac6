"""Holds a source tree to the rules of layers.py."""

import re
from collections import Counter
from pathlib import Path

from dependencies import find_cycles, find_includes, find_sources, find_symbol_uses, module_of
from layers import (
    CORE,
    LAYERS,
    MAX_MODULES_IN_CYCLE,
    MAX_MODULES_IN_FOLDER,
    NOT_THE_PRODUCT,
    OP_AGNOSTIC,
    OWN_FILES,
    PRIVATE,
    UNLAYERED,
)

COMMENT = re.compile(r"/\*.*?\*/|//[^\n]*", re.DOTALL)
FOREIGN_NAME = re.compile(
    r"\b(starpu|STARPU|cuda|cublas|cudnn|curand|CU[a-z]|dnnl|hwloc)\w*|tilegrad/policy\.h"
)
DESCRIPTOR = re.compile(r'\bconst tg_op \w+ = \{\s*\.name = "(\w+)"')
OP_IN_TABLE = re.compile(r"^\s+X\((\w+)\)", re.MULTILINE)


def top_folder(path):
    return Path(path).parts[0]


def steps_to(path):
    """Yields each folder on the way from the root to a file, with its part that holds the file."""
    folders = Path(path).parent.parts
    for depth, part in enumerate((*folders, OWN_FILES)):
        folder = "/".join(folders[:depth])
        if folder in UNLAYERED:
            return
        yield folder, part


def parts_of(folder):
    return LAYERS.get(folder, {OWN_FILES: ()})


def unlisted_folders(sources):
    for source in sources:
        if any(part not in parts_of(folder) for folder, part in steps_to(source)):
            yield f"{Path(source).parent}/ has sources, and is not in layers.py"


def is_allowed(dependency):
    """The decision lies with the deepest folder that holds both files."""
    user, used, symbol = dependency
    if symbol and top_folder(user) not in (*CORE, top_folder(used)):
        return True
    if top_folder(user) not in PRIVATE.get(str(Path(used).parent), (top_folder(user),)):
        return False
    for (folder, user_part), (_, used_part) in zip(steps_to(user), steps_to(used), strict=False):
        if user_part != used_part:
            allowed = parts_of(folder).get(user_part, ())
            return used_part in allowed or used in allowed
    return True


def large_cycles(dependencies):
    in_core = [d for d in dependencies if top_folder(d.user) in CORE]
    for cycle in find_cycles(in_core):
        if len(cycle) > MAX_MODULES_IN_CYCLE:
            # One reason for each link is enough to show where the cycle could be cut.
            links = {(module_of(d.user), module_of(d.used)): d for d in in_core}
            reasons = [str(d) for (a, b), d in links.items() if a != b and {a, b} <= cycle]
            yield "\n    ".join([f"{len(cycle)} modules form a cycle:", *sorted(reasons)])


def crowded_folders(sources):
    modules = {module_of(source) for source in sources if top_folder(source) in CORE}
    for folder, count in Counter(Path(module).parent for module in modules).items():
        if count > MAX_MODULES_IN_FOLDER:
            yield f"{folder}/ has {count} modules"


def exposed_libraries(root, sources):
    """A user needs no header but ours. The exception is policy.h, since a policy is StarPU's."""
    for source in sources:
        if top_folder(source) != "include" or source == "include/tilegrad/policy.h":
            continue
        if found := FOREIGN_NAME.search(COMMENT.sub("", (root / source).read_text())):
            yield f"{source} exposes {found[0]}"


def find_op_names(root, sources):
    """The table lists the ops that a macro defines, and lacks those that wrap a user's kernel."""
    names = set()
    for source in sources:
        pattern = OP_IN_TABLE if source == "startup/op_table.c" else DESCRIPTOR
        names.update(pattern.findall((root / source).read_text()))
    return names


def named_ops(root, sources):
    names = find_op_names(root, sources)
    for source in sources:
        if top_folder(source) not in OP_AGNOSTIC:
            continue
        code = COMMENT.sub("", (root / source).read_text())
        for name in names.intersection(re.findall(r'(?<=")\w+(?=")|(?<=\btg_op_)\w+', code)):
            yield f"{source} names the op {name}"


def find_faults(root, objects):
    sources = find_sources(root, NOT_THE_PRODUCT)
    # The build also makes sources of its own, which hold embedded files and are in no folder.
    symbol_uses = [use for use in find_symbol_uses(objects) if use.used in sources]
    dependencies = [*find_includes(root, sources), *symbol_uses]
    return sorted(
        {
            *unlisted_folders(sources),
            *(f"{d}, against layers.py" for d in dependencies if not is_allowed(d)),
            *large_cycles(dependencies),
            *crowded_folders(sources),
            *exposed_libraries(root, sources),
            *named_ops(root, sources),
        }
    )
