#!/usr/bin/env bash
# Tests cmake/starpu/build.sh on a copy whose pin and patches are those of a tiny stand-in for StarPU.
# The release's site and the Debian mirror are local folders, so nothing reaches the network.
set -Eeuo pipefail
recipe=$(dirname "$(realpath "$0")")/../../cmake/starpu
for program in curl patch make; do
    command -v $program >/dev/null || { echo "needs $program" && exit 77; }
done
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap '((BASH_SUBSHELL)) || { echo "failed at line $LINENO, in ${FUNCNAME[*]}" && cat errors; } >&2' ERR
unset CFLAGS CPPFLAGS LDFLAGS

sha256_of() {
    sha256sum <"$1" | cut -d' ' -f1
}

# make_archive FILE VERSION ORIGIN: building it installs the files `origin` and `code`.
make_archive() {
    rm -rf source && mkdir -p source "$(dirname "$1")"
    cat >source/configure <<SCRIPT
#!/bin/sh
[ "\$1" != --version ] || exec echo "StarPU configure $2"
prefix=\${1#--prefix=}
printf 'all:\n\ttest ! -e $PWD/broken\ninstall:\n\tmkdir %s && cp origin code %s\n' \$prefix \$prefix >Makefile
SCRIPT
    chmod +x source/configure
    echo "$3" >source/origin
    printf '%s\n' one two three four five >source/code
    tar -czf "$1" source
}

# write_patch REASON FIRST_LINE REPLACEMENT: replaces the line "three", where the file starts with FIRST_LINE.
write_patch() {
    printf '%s\n' "$1" '' '--- a/code' '+++ b/code' '@@ -1,5 +1,5 @@' " $2" ' two' -three "+$3" ' four' ' five' \
        >recipe/patches/only.patch
}

# make_tool FILE TEXT: a compiler or a wrapper that answers every question with that text.
make_tool() {
    mkdir -p "$(dirname "$1")"
    printf '#!/bin/sh\necho "%s"\n' "$2" >"$1"
    chmod +x "$1"
}

set_up() {
    mkdir "$work/$1" && cd "$work/$1"
    mkdir -p recipe/patches apt/parts apt/lists
    cp "$recipe"/{build,source}.sh recipe
    write_patch 'A reason.' one patched
    make_archive site/release.tar.gz 1.4.10 release
    make_archive debian/pool/repacked.tar.gz 1.4.10 debian
    cat >recipe/pin.sh <<PIN
pinned_version=1.4.10
release_url=file://$PWD/site/release.tar.gz
release_sha256=$(sha256_of site/release.tar.gz)
debian_path=pool/repacked.tar.gz
debian_sha256=$(sha256_of debian/pool/repacked.tar.gz)
PIN
    : >apt/sources.list
    printf '%s "%s";\n' Dir::Etc "$PWD/apt" Dir::Etc::SourceList sources.list Dir::Etc::SourceParts parts \
        Dir::State::Lists "$PWD/apt/lists" Dir::Cache "$PWD/apt" >apt/config
    export APT_CONFIG=$PWD/apt/config TILEGRAD_CACHE=$PWD/cache
    make_tool tools/cc 'cc 1'
}

add_mirror() {
    echo "deb copy:$PWD/$1 stable main" >>apt/sources.list
}

build() {
    recipe/build.sh --cc "$PWD/tools/cc" "$@" 2>errors
}

# builds_from ORIGIN [OPTION...]
builds_from() {
    local prefix
    prefix=$(build "${@:2}")
    [[ -e $prefix/complete && $(<"$prefix/origin") == "$1" ]]
    grep -qx patched "$prefix/code"
}

# fails_with PATTERN [OPTION...]
fails_with() {
    if build "${@:2}" >output; then false; fi
    grep -q -e "$1" errors
    [[ ! -s output && -z $(find . -name complete) ]]
}

no_archive_is_cached() {
    [[ -z $(find cache -type f -size +0) ]]
}

the_release_is_fetched_patched_and_built_once() {
    builds_from release
    rm -r site && touch broken
    builds_from release
    # Other options need another build, but no other download.
    rm broken
    CFLAGS=-O1 builds_from release
}

a_wrong_download_is_not_cached() {
    make_archive site/release.tar.gz 1.5.0 other
    fails_with "discarded .*release.tar.gz: its SHA-256 is $(sha256_of site/release.tar.gz)"
    no_archive_is_cached
    rm -r site
    fails_with 'found no source of StarPU 1.4.10.*TILEGRAD_STARPU_TARBALL'
    no_archive_is_cached
}

a_damaged_archive_in_the_cache_is_replaced() {
    mkdir cache
    head -c 100 site/release.tar.gz >cache/starpu-1.4.10.tar.gz
    builds_from release
    grep -q 'replacing .* damaged' errors
    cmp site/release.tar.gz cache/starpu-1.4.10.tar.gz
}

a_users_tarball_is_pinned_or_comes_with_its_checksum() {
    make_archive later.tar.gz 1.4.11 later
    make_archive next.tar.gz 1.5.0 next
    make_archive earlier.tar.gz 1.4.9 earlier
    fails_with 'cannot read the tarball' --tarball absent.tar.gz
    fails_with 'is not StarPU 1.4.10.*TILEGRAD_STARPU_SHA256' --tarball later.tar.gz
    fails_with 'but TILEGRAD_STARPU_SHA256 is' --tarball site/release.tar.gz --sha256 "$(sha256_of later.tar.gz)"
    fails_with 'without TILEGRAD_STARPU_TARBALL' --sha256 "$(sha256_of later.tar.gz)"
    fails_with 'holds StarPU 1.5.0' --tarball next.tar.gz --sha256 "$(sha256_of next.tar.gz)"
    fails_with 'holds StarPU 1.4.9' --tarball earlier.tar.gz --sha256 "$(sha256_of earlier.tar.gz)"
    builds_from debian --tarball debian/pool/repacked.tar.gz
    builds_from later --tarball later.tar.gz --sha256 "$(sha256_of later.tar.gz)"
    [[ ! -e cache/starpu-1.4.10.tar.gz ]]
}

a_patch_that_would_need_fuzz_stops_the_build() {
    write_patch 'A reason.' uno patched
    fails_with 'only.patch does not apply to StarPU 1.4.10'
}

a_failed_build_is_tried_again() {
    touch broken
    fails_with 'the build failed'
    rm broken
    builds_from release
}

the_key_covers_patches_tools_and_flags() {
    local options=(--cuda "$PWD/cuda" --mpicc "$PWD/tools/mpicc" --later)
    make_tool cuda/bin/nvcc 'nvcc 1'
    make_tool tools/mpicc 'MPI 1'
    build "${options[@]}" >prefixes
    write_patch 'A better reason.' one patched
    [[ $(build --tarball site/release.tar.gz "${options[@]}") == "$(<prefixes)" ]]
    {
        write_patch 'A reason.' one other && build "${options[@]}"
        make_tool tools/cc 'cc 2' && build "${options[@]}"
        make_tool tools/mpicc 'MPI 2' && build "${options[@]}"
        make_tool cuda/bin/nvcc 'nvcc 2' && build "${options[@]}"
        CFLAGS=-O1 build "${options[@]}"
        CPPFLAGS=-Iother build "${options[@]}"
        build --simgrid 3.32 --workers 16 --later
        build --simgrid 3.33 --workers 16 --later
        build --simgrid 3.33 --workers 32 --later
    } >>prefixes
    [[ $(sort -u prefixes | wc -l) == 10 && ! -e cache ]]
    fails_with 'run CMake again' --expect "$(head -n 1 prefixes)"
    rm tools/cc
    fails_with 'cannot run the compiler'
}

a_mirror_that_has_the_archive_comes_first() {
    add_mirror empty/debian
    add_mirror debian
    builds_from debian
}

the_release_serves_when_a_mirror_has_another_file() {
    add_mirror debian
    cp site/release.tar.gz debian/pool/repacked.tar.gz
    builds_from release
    grep -q 'discarded .*repacked.tar.gz' errors
}

tests=(the_release_is_fetched_patched_and_built_once a_wrong_download_is_not_cached
    a_damaged_archive_in_the_cache_is_replaced a_users_tarball_is_pinned_or_comes_with_its_checksum
    a_patch_that_would_need_fuzz_stops_the_build a_failed_build_is_tried_again
    the_key_covers_patches_tools_and_flags)
if command -v apt-get >/dev/null; then
    tests+=(a_mirror_that_has_the_archive_comes_first the_release_serves_when_a_mirror_has_another_file)
else
    echo "skipped the tests of mirrors, which need apt"
fi
for test in "${tests[@]}"; do
    set_up "$test"
    "$test"
    echo "ok $test"
done
