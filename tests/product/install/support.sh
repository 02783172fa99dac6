# shellcheck shell=bash
# What the tests of a prefix and of a bundle share. It expects $here and $build, and moves to an
# empty folder.

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap '((BASH_SUBSHELL)) || echo "failed at ${BASH_SOURCE[0]##*/}:$LINENO: $BASH_COMMAND" >&2' ERR
set -E
cd "$work" || exit

# Fails if its standard input has any lines, and shows them.
none() {
    ! grep .
}

# The programs and shared libraries in these folders, each with a NUL behind it.
binaries() {
    local file magic
    while IFS= read -rd '' file; do
        LC_ALL=C IFS= read -rd '' -n4 magic <"$file" || true
        [[ $magic != $'\x7fELF' ]] || printf '%s\0' "$file"
    done < <(find "$@" -type f \( -perm -u+x -o -name '*.so*' \) -print0)
}

# A line "[ENTRY] in FILE" for each entry of their search paths.
search_paths() {
    binaries "$@" | xargs -0 readelf --dynamic --wide | awk '
        /^File: / { file = substr($0, 7); sub(/.*\//, "", file) }
        /\((RPATH|RUNPATH)\)/ {
            sub(/^[^[]*\[/, "")
            sub(/\]$/, "")
            for (n = split($0, entries, ":"); n > 0; n--) print "[" entries[n] "] in " file
        }'
}

# An entry that is empty or relative starts from the working folder.
never_searches_the_working_folder() {
    search_paths "$@" >entries
    grep -q ORIGIN entries
    { grep -v '^\[\(/\|[$]ORIGIN\)' entries || true; } | none
}

ignores_libraries_in_the_working_folder() {
    local command
    mkdir -p downloads
    echo 'not a library' >downloads/libm.so.6
    for command; do (cd downloads && "$command" --version >/dev/null); done
}

names_nothing_of_the_build() {
    local cache=${TILEGRAD_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/tilegrad}
    # shellcheck disable=SC2154
    { grep -F -e "$cache" -e "$build" -e "${here%/tests/product/install}/" || true; } | none
}

train() {
    tilegrad train --data synthetic --steps 3 --gpus 0 "$@" 2>errors | grep 'last loss'
}

simulate() {
    tilegrad simulate --machine 64-cores --cpus 2 --model mlp --measure 1 --json "$@" |
        grep '"tilegrad-simulation"' >/dev/null
}
