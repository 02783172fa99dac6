#!/usr/bin/env bash
# The simulator's build must stop if a function that it redirects has no call that the linker can redirect.
set -euo pipefail
check=$(dirname "$(realpath "$0")")/../../cmake/check-redirections.sh
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'echo "failed at line $LINENO" >&2' ERR
cd "$work"

echo 'void elsewhere(void); void beside(void) {} void caller(void) { elsewhere(); beside(); }' >caller.c
"${CC:-cc}" -c caller.c

"$check" "${NM:-nm}" elsewhere -- caller.o
for name in beside renamed else; do
    if "$check" "${NM:-nm}" elsewhere $name -- caller.o 2>errors; then false; fi
    grep -q "redirects $name," errors
    [[ $(wc -l <errors) == 1 ]]
done
