#!/usr/bin/env bash
# Runs every linter over the checkout, which must have been configured into build/.
set -euo pipefail

files() {
    git ls-files -z --cached --others --exclude-standard -- "$@"
}

status=0
files '*.c' '*.h' '*.cu' '*.cuh' | xargs -0 clang-format --dry-run --Werror || status=1
files '*.sh' '*.bash' run .ci/run | xargs -0 shellcheck --external-sources || status=1
ruff check --quiet || status=1
ruff format --quiet --check || status=1
files '*.py' ':!tests/' | xargs -0 -r mypy --no-error-summary || status=1

# A source that is compiled several times, as each cpu.c is, need only be read once.
database=$(mktemp -d)
trap 'rm -r "$database"' EXIT
python3 - "$database" <<'PYTHON' | xargs -n 1 -P "$(nproc)" clang-tidy --quiet -p "$database" 2> >(grep -v ' generated\.$' >&2) || status=1
import json, sys
with open("build/compile_commands.json") as source:
    commands = {c["file"]: c for c in reversed(json.load(source)) if c["file"].endswith(".c")}
with open(sys.argv[1] + "/compile_commands.json", "w") as target:
    json.dump(list(commands.values()), target)
print("\n".join(json.dumps(path, ensure_ascii=False) for path in commands))
PYTHON

((status == 0)) && echo "lint: clean"
