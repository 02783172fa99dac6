#!/usr/bin/env bash
# Makes a bundle of a build, and uses it as on a node.
#
#   test_bundle.sh BUILD_FOLDER
set -euo pipefail
here=$(dirname "$(realpath "$0")")
build=$(realpath "$1")
# shellcheck source=tests/product/install/support.sh
source "$here/support.sh"

"$here/../../../scripts/bundle.sh" --from "$build" --out bundle.tar >/dev/null
bundle="$work/on a node"
mkdir "$bundle"
tar -xf bundle.tar -C "$bundle" --strip-components=1

never_searches_the_working_folder "$bundle"
ignores_libraries_in_the_working_folder "$bundle/tilegrad"
search_paths "$bundle" | names_nothing_of_the_build
for notice in /usr/share/doc/libutf8proc[0-9]*/copyright; do
    [[ ! -e $notice ]] || cmp "$notice" "$bundle/licences/$(basename "$(dirname "$notice")")"
done

loss=$(PATH=$build/bin:$PATH train --out built)
export PATH=$bundle:$PATH
[[ $(train --out bundled) == "$loss" ]]
if [[ -e $build/bin/tilegrad-simulate && ! -e $bundle/gpu-check ]]; then simulate --seed 1; fi
if [[ -e $bundle/gpu-check ]]; then
    # Each program that gpu-check runs must be there. The suites are links to one file, which must
    # know each of their names.
    grep -o 'tests/test_[a-z_]*' "$bundle/gpu-check" | (cd "$bundle" && xargs ls >/dev/null)
    for suite in "$bundle"/tests/test_*; do
        [[ $suite -ef $bundle/tests/test_gpu_suites && $suite != */test_gpu_suites ]] || continue
        answer=$(TILEGRAD_TEST_CONFIGURATION=none LD_LIBRARY_PATH=$bundle/lib "$suite" 2>&1 || true)
        [[ $answer == *"no known configuration"* ]]
    done
fi
"$bundle/bench" --help >/dev/null
diff -r "$here/../../../bench/models" "$bundle/share/bench/models"
