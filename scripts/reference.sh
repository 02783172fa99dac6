#!/usr/bin/env bash
# Writes docs/reference.md from the public headers. With --check, fails if that file is out of date.
set -euo pipefail
cd "$(dirname "$(realpath "$0")")/.."
export LC_ALL=C

reference() {
    local header name headers=()
    for header in include/tilegrad/{base,runtime,tensor,ops,random,tape,functional,nn,optim,*}.h; do
        [[ $header == */tilegrad.h || " ${headers[*]} " == *" $header "* ]] || headers+=("$header")
    done
    echo "# The C API"
    echo
    echo "\`scripts/reference.sh\` makes this page from the headers; edit those. \`<tilegrad/tilegrad.h>\`"
    echo "includes all but \`policy.h\`. The [tutorial](tutorial.md) is the place to start."
    echo
    for header in "${headers[@]}"; do
        name=$(basename "$header" .h)
        echo "- [$name.h](#${name}h)"
    done
    awk -f scripts/reference.awk "${headers[@]}"
}

if [[ ${1:-} != --check ]]; then
    reference >docs/reference.md
elif ! reference | diff docs/reference.md -; then
    echo "docs/reference.md is out of date; run scripts/reference.sh" >&2
    exit 1
fi
