#!/usr/bin/env bash
# Tests and times the CUDA path, and writes one report. It also runs from a bundle, on nodes that may
# have no program but bash, so it calls none there except our own.
set -uo pipefail

parts=(kernels chains training ops transformers core attention classifiers gpt2)

usage() {
    echo "usage: gpu-check [--emulated] [--report FILE] [PART...]" >&2
    echo "The parts, all of which run if none is named: ${parts[*]}" >&2
    exit 2
}

here=$(cd "$([[ $0 == */* ]] && echo "${0%/*}" || echo .)" && pwd)
if [[ -e $here/COMMIT ]]; then
    programs=$here
    commit=$(<"$here/COMMIT")
    report_folder=.
    export LD_LIBRARY_PATH=$here/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
else
    programs=$here/../build
    commit=$(git -C "$here" describe --always --dirty --abbrev=12 2>/dev/null || echo unknown)
    report_folder=$(realpath -m "$programs")
fi
printf -v report '%s/gpu-check-%(%Y%m%d-%H%M%S)T.txt' "$report_folder" -1

command=$programs/bin/tilegrad suffix='' patience=1 chosen=()
kind="a real GPU"
while (($#)); do
    case $1 in
    --emulated)
        command=$programs/tools/tilegrad-emulated suffix=-emulated patience=10
        kind="an EMULATED GPU: a rehearsal that says nothing of a card, and whose times mean nothing"
        export STARPU_WORKERS_NOBIND=1 STARPU_SUBALLOCATOR=0
        ;;
    --report)
        (($# >= 2)) || usage
        report=$2
        shift
        ;;
    *)
        [[ $1 != *" "* && " ${parts[*]} " == *" $1 "* ]] || usage
        chosen+=("$1")
        ;;
    esac
    shift
done
if [[ -n $suffix && ! -x $command ]]; then
    echo "gpu-check: there is no emulator here; it needs a checkout built with the CUDA toolkit" >&2
    exit 1
fi
if [[ -e $report && ! -f $report ]]; then
    echo "gpu-check: the report must be a plain file, since it is read back" >&2
    exit 2
fi
: >"$report" || exit 1

say() {
    printf '%s\n' "$@"
    printf '%s\n' "$@" >>"$report"
}

is_chosen() {
    [[ ${#chosen[@]} == 0 || " ${chosen[*]} " == *" $1 "* ]]
}

# Shows what is left of a program's output without the tests that passed: its start, which has the
# first failure, and its end, which says where a program that crashed or hung had got to.
show_failure() {
    local line kept=() test_start=0 shown=25
    for line in "${output[@]}"; do
        case $line in
        "[ RUN      ]"*) test_start=${#kept[@]} kept+=("$line") ;;
        "[       OK ]"*) kept=("${kept[@]:0:test_start}") ;;
        "[==========]"* | "[  PASSED  ]"* | "") ;;
        *) kept+=("$line") ;;
        esac
    done
    ((${#kept[@]} <= 2 * shown)) ||
        kept=("${kept[@]:0:shown}" "... the report has the rest ..." "${kept[@]: -shown}")
    ((${#kept[@]} == 0)) || printf '    %.300s\n' "${kept[@]}"
}

# check PART SECONDS PROGRAM [ARGUMENTS]: runs one part, whose lines go to the report and to
# `output`. The part has SECONDS, and whatever time the earlier parts left unused.
results=() output=() failures=0 running='' deadline=0
check() {
    local name=$1 started=$SECONDS verdict=passed earlier
    output=()
    is_chosen "$name" || return 0
    deadline=$(((deadline > SECONDS ? deadline : SECONDS) + $2 * patience))
    say "" "== $name"
    mapfile earlier <"$report"
    "${@:3}" >>"$report" 2>&1 </dev/null &
    running=$!
    while kill -0 "$running" 2>/dev/null && ((SECONDS < deadline)); do read -rt 0.2 <> <(:); done
    if kill -KILL "$running" 2>/dev/null; then verdict="FAILED: out of time"; fi
    wait "$running" 2>/dev/null
    local status=$?
    running=''
    mapfile -t -s "${#earlier[@]}" output <"$report"
    if [[ $verdict == passed ]] && ((status != 0)); then verdict="FAILED: exit status $status"; fi
    if [[ $verdict != passed ]]; then
        ((++failures))
        show_failure
    fi
    results+=("$name: $verdict ($((SECONDS - started)) s)")
    say "${results[-1]}"
}
trap '[[ -z $running ]] || kill -KILL "$running"' EXIT

info=$("$command" info 2>&1)
gpus=0
while read -r line; do
    [[ $line != *"driver for CUDA"* ]] || ((++gpus))
done <<<"$info"
driver=unknown
[[ -n $suffix || ! -r /proc/driver/nvidia/version ]] || read -r driver </proc/driver/nvidia/version
printf -v date '%(%F %T %z)T' -1
((gpus > 0)) || kind="no GPU"

say "tilegrad's GPU check, on $kind" "commit: $commit" "host: $HOSTNAME" "date: $date" \
    "kernel driver: $driver" "" "$info"
if ((gpus == 0)); then
    say "" "NOT PASSED: no GPU is usable, so nothing was checked. The report is $report"
    exit 1
fi

# The limits add up to under 10 minutes.
export TILEGRAD_TEST_DEVICES=gpu
check kernels 30 "$programs/tests/test_gpu_kernels$suffix"
check chains 15 "$programs/tests/test_gpu_chains$suffix"
check training 70 "$programs/tests/test_gpu_training" "$command" "$gpus"
check ops 110 "$programs/tests/test_ops$suffix"
check transformers 80 "$programs/tests/test_models_architectures" "$command" "$gpus"
check core 70 "$programs/tests/test_core$suffix"
check attention 60 "$programs/tests/test_gpu_attention$suffix"
check classifiers 40 "$programs/tests/test_gpu_benchmark" "$command" classifiers
check gpt2 70 "$programs/tests/test_gpu_benchmark" "$command" gpt2

# The last program's figures run from their headline to the next line of its test runner.
figures=()
for line in "${output[@]}"; do
    [[ ${#figures[@]} == 0 || $line != "["* ]] || break
    [[ ${#figures[@]} == 0 && $line != "A step of "* ]] || figures+=("$line")
done

outcome=PASSED
((failures == 0)) || outcome="NOT PASSED"
((${#chosen[@]} == 0)) || outcome+=" (only ${chosen[*]})"
say "" "== summary" "${results[@]}" "$outcome on $kind. The report is $report"
((${#figures[@]} == 0)) || say "" "${figures[@]}"
((failures == 0))
