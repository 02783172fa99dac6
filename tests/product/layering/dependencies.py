"""Finds which source files depend on which, from their includes and from their objects' symbols.

Files are named by their paths from the root of the tree.
"""

import os
import re
import subprocess
from pathlib import Path
from typing import NamedTuple

SUFFIXES = (".c", ".h", ".cu", ".cuh")
INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*["<]([^">]+)[">]', re.MULTILINE)


class Dependency(NamedTuple):
    user: str
    used: str
    symbol: str | None = None  # None for an include

    def __str__(self):
        if self.symbol:
            return f"{self.user} uses {self.symbol} of {self.used}"
        return f"{self.user} includes {self.used}"


def find_sources(root, ignored_folders):
    """Leaves out hidden folders and build trees too, whatever their names."""
    sources = []
    for folder, subfolders, files in os.walk(root):
        relative = Path(folder).relative_to(root)
        subfolders[:] = [
            name
            for name in subfolders
            if not name.startswith(".")
            and str(relative / name) not in ignored_folders
            and not Path(folder, name, "CMakeCache.txt").exists()
        ]
        sources += [str(relative / name) for name in files if name.endswith(SUFFIXES)]
    return sorted(sources)


def find_includes(root, sources):
    """A header that is neither beside its user nor under the root is a public or a system one."""
    for source in sources:
        for header in INCLUDE.findall((root / source).read_text()):
            for path in (Path(source).parent / header, header):
                if (root / path).is_file():
                    yield Dependency(source, os.path.normpath(path))
                    break


def find_symbol_uses(objects):
    """CMake puts the object of SOURCE at TARGET.dir/SOURCE.o, which tells us its source."""
    if not objects:
        return []
    command = [os.environ.get("NM", "nm"), "--extern-only", "--portability", "--print-file-name"]
    listing = subprocess.run([*command, *objects], capture_output=True, text=True, check=False)
    if listing.returncode != 0:
        raise RuntimeError(f"the library must be built first: {listing.stderr}")
    definers, uses = {}, []
    for source, symbol, kind in re.findall(
        r"^.*\.dir/(.*)\.o: (\S+) (\w)", listing.stdout, re.MULTILINE
    ):
        if kind in "Uvw":
            uses.append((os.path.normpath(source), symbol))
        else:
            definers[symbol] = os.path.normpath(source)
    return [Dependency(user, definers[name], name) for user, name in uses if name in definers]


def module_of(path):
    """A module is a source and the header of the same name, or either one alone."""
    return os.path.splitext(path)[0]


def find_cycles(dependencies):
    """Returns the largest sets of modules in which each depends, in some steps, on every other."""
    uses = {}
    for user, used, _ in dependencies:
        uses.setdefault(module_of(user), set()).add(module_of(used))

    def reachable_from(start):
        reached, pending = {start}, [start]
        while pending:
            new = uses.get(pending.pop(), set()) - reached
            reached |= new
            pending += new
        return reached

    reaches = {module: reachable_from(module) for module in uses}
    return {
        frozenset(other for other in reached if module in reaches.get(other, ()))
        for module, reached in reaches.items()
    }
