#!/usr/bin/env bash
# docs/planner.md and its picture quote the planner's output for one small step, and must stay true.
# Usage: test_planner_example.sh SOURCE_TREE TILEGRAD_EXPLAIN
#
# In the page, a line `build/tools/tilegrad-explain ARGS` is a command. The lines of each ```text block
# must be consecutive lines of the output of the last command before it.
set -euo pipefail
root=$1 explain=$2

if [[ ! -d /usr/share/datasets/fashion-mnist ]]; then
    echo "needs the package dataset-fashion-mnist"
    exit 77
fi

failures=0
complain() {
    printf '%s quotes what the program does not print:\n%s\n' "$1" "$2"
    failures=$((failures + 1))
}

output='' all_output='' block='' in_block=false blocks=0
while IFS= read -r line; do
    if $in_block && [[ $line == '```' ]]; then
        in_block=false blocks=$((blocks + 1))
        [[ $'\n'$output$'\n' == *$'\n'"$block"* ]] || complain docs/planner.md "$block"
    elif $in_block; then
        block+=$line$'\n'
    elif [[ $line == '```text' ]]; then
        in_block=true block=''
    elif [[ $line == 'build/tools/tilegrad-explain '* ]]; then
        read -ra words <<<"$line"
        output=$("$explain" "${words[@]:1}" </dev/null)
        all_output+=$output
    fi
done <"$root/docs/planner.md"

figures=0
while IFS= read -r figure; do
    figures=$((figures + 1))
    [[ $all_output == *" $figure"* ]] || complain docs/images/planner.svg "$figure"
done < <(sed -n 's/^<text.* quoted"[^>]*>\(.*\)<\/text>$/\1/p' "$root/docs/images/planner.svg")

echo "Checked $blocks blocks of the page and $figures figures of the picture."
((failures == 0 && blocks > 0 && figures > 0))
