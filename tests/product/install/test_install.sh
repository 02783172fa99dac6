#!/usr/bin/env bash
# Installs a build, moves the result, and uses it as a stranger would.
#
#   test_install.sh BUILD_FOLDER
set -euo pipefail
here=$(dirname "$(realpath "$0")")
build=$(realpath "$1")
cmake=${CMAKE:-cmake}
read -ra cc <<<"${CC:-cc} ${CFLAGS:-}"
# shellcheck source=tests/product/install/support.sh
source "$here/support.sh"

"$cmake" --install "$build" --prefix "$work/first" >/dev/null
prefix="$work/moved prefix"
mv first "$prefix"
library=$(find "$prefix" -name libtilegrad.so)
libdir=$(dirname "$library")
examples=$prefix/share/doc/tilegrad/examples
export PATH=$prefix/bin:$PATH PKG_CONFIG_PATH=$libdir/pkgconfig

needs_no_checkout_or_cache() {
    local file
    search_paths "$prefix" >paths
    while IFS= read -rd '' file; do ldd "$file"; done < <(binaries "$prefix") >>paths
    grep -q libstarpu paths
    cat "$libdir"/{cmake/tilegrad,pkgconfig}/* >>paths
    names_nothing_of_the_build <paths
    { grep -F 'not found' paths || true; } | none
}

exports_what_the_headers_declare() {
    readelf -d "$library" | grep -F 'soname: [libtilegrad.so.1]' >/dev/null
    diff <(nm -D --defined-only --format=just-symbols "$library" | sort) \
        <(sed -s '/^#/d' "$prefix"/include/tilegrad/*.h | tr '\n' ' ' | grep -o 'TG_API [^;(=]*(' |
            grep -o '[a-z0-9_]*($' | tr -d '(' | sort -u)
}

each_header_stands_alone_in_c_and_cpp() {
    local header flags
    for header in "$prefix"/include/tilegrad/*.h; do
        header=$(basename "$header")
        flags=("-I$prefix/include" -Wpedantic)
        # Without -r, so that a space that pkg-config has escaped stays in its word.
        # shellcheck disable=SC2162
        [[ $header != policy.h ]] || read -a flags < <(pkg-config --cflags tilegrad-policy)
        flags+=(-Wall -Wextra -Werror -fsyntax-only -)
        "${cc[@]}" -x c -std=c11 "${flags[@]}" <<<"#include <tilegrad/$header>"
        "${cc[@]}" -x c++ -std=c++11 "${flags[@]}" <<<"#include <tilegrad/$header>"
    done
}

programs_and_policies_build_against_it() {
    local flags loss
    loss=$(train)
    "$cmake" -S "$here/consumer" -B consumer -DCMAKE_PREFIX_PATH="$prefix" -DEXAMPLES="$examples" >/dev/null
    "$cmake" --build consumer >/dev/null
    consumer/program >by-cmake
    [[ -s by-cmake && $(train --sched consumer/libpolicy.so --out second) == "$loss" ]]

    # shellcheck disable=SC2162
    read -a flags < <(pkg-config --cflags --libs tilegrad)
    "${cc[@]}" "$examples/tensors.c" "${flags[@]}" -o program
    LD_LIBRARY_PATH=$libdir ./program | diff - by-cmake
    # shellcheck disable=SC2162
    read -a flags < <(pkg-config --cflags tilegrad-policy)
    "${cc[@]}" -shared -fPIC "${flags[@]}" "$examples/policies/earliest_end.c" -o mine.so
    [[ $(train --sched mine.so --out third) == "$loss" ]]
    [[ $(tilegrad --version) == "tilegrad $(pkg-config --modversion tilegrad)" ]]
}

simulates_with_a_users_policy() {
    [[ -e $build/bin/tilegrad-simulate ]] || return 0
    simulate --sched mine.so
}

simulates_a_users_program() {
    [[ -e $build/bin/tilegrad-simulate ]] || return 0
    local flags
    # shellcheck disable=SC2162
    read -a flags < <(pkg-config --cflags --libs tilegrad-simulated)
    "${cc[@]}" "$examples/cholesky.c" "${flags[@]}" -lm -o cholesky.so
    tilegrad simulate --machine mixed --program cholesky.so --args '3 2048' --sched mine.so |
        grep '^Lower bound' >/dev/null
    tilegrad plan --machine mixed --program consumer/libsimulated.so --args '3 2048' | grep potrf >/dev/null
    # Any public function must be there for a program to call.
    comm -23 <(nm -D --defined-only --format=just-symbols "$library" | sort) \
        <(nm -D --defined-only --format=just-symbols "$prefix/bin/tilegrad-simulate" | sort) | none
}

# Prints what bash offers for the last of these words.
offered() {
    local COMP_WORDS=(tilegrad "$@") COMP_CWORD=$# COMPREPLY
    _tilegrad tilegrad "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
    echo "${COMPREPLY[*]}"
}

completion_offers_what_the_command_takes() {
    # shellcheck source=cli/completion.bash
    source "$prefix/share/bash-completion/completions/tilegrad"
    [[ $(offered tr) == train ]]
    [[ $(offered train --sche) == '--sched --schedule' || $(offered train --sche) == '--schedule --sched' ]]
    [[ $(offered train --sched dmdas) == 'dmdas dmdasd' ]]
    [[ $(offered train --dtype = b) == bf16 && $(offered train --dtype =) == 'f32 bf16' ]]
    [[ $(offered train --no-fusion '') == *--steps* ]]
    [[ -z $(offered train --out '') && -z $(offered report '') ]]
    local flag choices
    for flag in --dtype --optimizer --schedule; do
        choices=$(tilegrad train "$flag" '?' 2>&1 | sed 's/.* takes //; s/, not .*//; s/,\| or//g' || true)
        [[ $(offered train "$flag" '') == "$choices" ]]
    done
    choices=$(tilegrad train --data synthetic --model '?' 2>&1 | sed 's/.*(//; s/).*//; s/,//g' || true)
    [[ $(offered train --model '') == "$choices" ]]
}

the_man_page_has_every_flag() {
    local page=$prefix/share/man/man1/tilegrad.1 name flag
    for name in $(offered ''); do
        [[ $name == -* ]] && continue
        sed -n "/^.SS \"tilegrad $name\"/,/^.S[SH] /p" "$page" >section
        for flag in $(offered "$name" --); do
            [[ $flag == --help || $flag == --usage ]] || grep -qF "\\fB${flag//-/\\-}\\f" section
        done
    done
}

never_searches_the_working_folder "$build"/{bin,lib,tests} "$prefix"
ignores_libraries_in_the_working_folder "$build/bin/tilegrad" tilegrad
needs_no_checkout_or_cache
exports_what_the_headers_declare
each_header_stands_alone_in_c_and_cpp
programs_and_policies_build_against_it
simulates_with_a_users_policy
simulates_a_users_program
completion_offers_what_the_command_takes
the_man_page_has_every_flag
