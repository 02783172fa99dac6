#!/usr/bin/env bash
# docs/starpu.md promises to list every change that we make to StarPU. So it must name each patch, each
# function that the simulator redirects, and each of StarPU's variables that the library mentions.
set -euo pipefail
cd "$(dirname "$(realpath "$0")")/../.."

patches=$(basename --suffix .patch cmake/starpu/patches/*.patch)
functions=$(grep -rhoP '^REDIRECT\(\K\w+' simulation | sed -E 's/^(sg_(mutex|cond)_).*/\1*/')
variables=$(grep -rhoP '"\KSTARPU_\w+(?=")' runtime scheduler simulation startup)

status=0
while read -r name; do
    grep -qF -e "\`$name\`" -e "\`$name=" docs/starpu.md && continue
    echo "docs/starpu.md does not mention $name" >&2
    status=1
done <<<"$patches"$'\n'"$functions"$'\n'"$variables"
exit $status
