#!/usr/bin/env bash
# Rehearses gpu-check's last part as in a bundle, on a node that has no program but bash.
#
#   test_gpu_check.sh BUILD_FOLDER
set -euo pipefail
here=$(dirname "$(realpath "$0")")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
ln -s "$(realpath "$1")"/{tests,tools} "$work"
cp "$here/../../../scripts/gpu-check.sh" "$work/gpu-check"
echo rehearsal >"$work/COMMIT"
cd "$work"

gpu_check() {
    PATH=/nowhere "$BASH" ./gpu-check --emulated --report report "$@" >screen 2>&1
}

expect() {
    grep -Eq "$1" screen || { cat screen && echo "the screen lacks: $1" && exit 1; }
}

gpu_check gpt2
expect '^PASSED \(only gpt2\) on an EMULATED GPU'
expect '^A step of .* takes [0-9.]+ ms \(emulated\)'
expect 'times its floor'
[[ $(tail -n 12 screen | grep -Ec '^ +[0-9.]+ +[0-9.]+ +[0-9]+  (forward|backward|optimizer) ') == 10 ]]
[[ $(grep -c '^== ' screen) == 2 ]]
# No kernel's floor is under the 2 us that a launch takes.
awk '$4 == "all" { is_met = $2 + 0.005 >= $3 * 0.002 && $3 > 0 } END { exit !is_met }' screen

if TILEGRAD_EMULATED_MEMORY_MIB=1 gpu_check classifiers; then exit 1; fi
expect '^    tilegrad train: not enough memory'
expect '^classifiers: FAILED: exit status 1'

if gpu_check nonsense; then exit 1; fi
expect 'The parts.* gpt2'
