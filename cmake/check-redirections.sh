#!/usr/bin/env bash
# Fails unless each of the named functions is called by one of the objects or archives.
#
#   check-redirections.sh NM FUNCTION... -- FILE...
#
# The linker's --wrap redirects only calls from one object file to another, and says nothing if there
# are none. So if StarPU or the runtime renamed a function, or moved it beside its only caller, the
# simulator would still link, and would quietly give other figures.
set -euo pipefail

nm=$1
shift
functions=()
while [[ $1 != -- ]]; do
    functions+=("$1")
    shift
done
shift

called=$("$nm" --undefined-only --portability "$@" | cut -d' ' -f1 | sort -u)
status=0
for name in "${functions[@]}"; do
    grep -qxF "$name" <<<"$called" && continue
    echo "error: the simulator redirects $name, but no other file calls a function of that name" >&2
    status=1
done
exit $status
