#!/usr/bin/env bash
# Fuzzes each parser for some seconds of processor time, as many at once as there are cores.
#
#   fuzz.sh [SECONDS] [TARGET...]
#   fuzz.sh TARGET FILE             runs one input, such as a finding
#
# A target's files stay in build-fuzz/fuzz/TARGET, and the next run goes on from its corpus.
set -euo pipefail
checkout=$(dirname "$(dirname "$(realpath "$0")")")
fuzzer=$checkout/build-fuzz/bin/fuzzer

# The sources whose coverage counts, and whose words make the dictionary.
declare -A sources=(
    [idx]='io/(idx|gzip|array)\.c'
    [npy]='io/(npy|array)\.c'
    [safetensors]='io/(safetensors|array)\.c'
    [tokens]='io/(tokens|bare_tokens|text)\.c'
    [records]='io/(records/(unpacker|byte_source|json_records)|data_format|text)\.c'
    [megatron]='io/megatron\.c'
    [tokenizer]='io/tokenizer/.*\.c'
    [sentencepiece]='io/tokenizer/(from_)?sentencepiece\.c'
    [jinja]='io/jinja/.*\.c'
    [document]='nn/documents/.*\.c'
    [config]='nn/models/(config|model|language|rope|families/.*)\.c'
    [checkpoint]='(nn/checkpoint/(load|manifest|state|part_reader)|runtime/api/pieces)\.c'
    [trace]='scheduler/report/.*\.c'
    [placement]='scheduler/(placement/.*|planner/placed_plan|planner/schedule/fixed_order)\.c'
    [machine]='simulation/hardware\.c'
)

write_dictionary() {
    find "$checkout"/{io,nn,runtime,scheduler,simulation} -regextype posix-extended \
        -regex ".*/${sources[$1]}" -exec cat {} + |
        grep -oE '"[][:alnum:]_{}()<>|:,./#[-]{1,40}"' | sort -u
}

# run_fuzzer TARGET ARGUMENT...
run_fuzzer() (
    scratch=$(mktemp -d -p /dev/shm)
    trap 'rm -r "$scratch"' EXIT
    cd "$scratch"
    FUZZ_TARGET=$1 HWLOC_PLUGINS_BLACKLIST=hwloc_pci UBSAN_OPTIONS=print_stacktrace=1 \
        LSAN_OPTIONS="suppressions='$checkout/tests/support/leaks.supp':print_suppressions=0" \
        "$fuzzer" -timeout=60 -rss_limit_mb=2048 -malloc_limit_mb=1024 "${@:2}"
)

# coverage TARGET FOLDER: lists what the corpus reaches, line by line, and prints the share.
coverage() {
    LLVM_PROFILE_FILE=$2/counts run_fuzzer "$1" -runs=0 "$2/corpus" &>/dev/null
    llvm-profdata merge -o "$2/profile" "$2/counts"
    llvm-cov show "$fuzzer" -instr-profile "$2/profile" |
        sed -nE "\#^/.*/${sources[$1]}:\$#,/^\$/p" >"$2/coverage"
    awk -F'|' '$2 ~ /[0-9]/ { all++; reached += $2 !~ /^ *0$/ }
               END { print reached " of " all " lines" }' "$2/coverage"
}

fuzz() {
    local folder=$checkout/build-fuzz/fuzz/$1 TIMEFORMAT='%U %S'
    mkdir -p "$folder/corpus"
    write_dictionary "$1" >"$folder/words"
    if ! {
        time FUZZ_CORPUS=$folder/corpus FUZZ_WORDS=$folder/words FUZZ_SECONDS=$seconds \
            run_fuzzer "$1" -dict="$folder/words" -max_len=8192 -artifact_prefix="$folder/" \
            -print_final_stats=1 -print_funcs=0 "$folder/corpus"
    } &>"$folder/log"; then
        echo "$1: FAILED, see $folder/log"
        return 1
    fi
    echo "$1: no finding in $(awk 'END { print int($1 + $2) }' "$folder/log") s and" \
        "$(sed -n 's/^stat::number_of_executed_units: *//p' "$folder/log") inputs," \
        "which reach $(coverage "$1" "$folder")"
}

if (($# == 2)) && [[ -v sources[$1] && -f $2 ]]; then
    run_fuzzer "$1" "$(realpath "$2")"
    exit
fi
seconds=300
if [[ ${1:-} =~ ^[1-9][0-9]*$ ]]; then
    seconds=$1
    shift
fi
(($# > 0)) || set -- "${!sources[@]}"
for target; do
    [[ -v sources[$target] ]] || {
        echo "fuzz: $target is not a target, which are: ${!sources[*]}" >&2
        exit 2
    }
done

status=0 running=0
for target; do
    if ((++running > $(nproc))); then
        wait -n || status=1
        running=$((running - 1))
    fi
    fuzz "$target" &
done
for (( ; running > 0; running--)); do wait -n || status=1; done
exit $status
