#!/usr/bin/env bash
# Builds our patched StarPU into the cache, unless it is there already, and prints its prefix.
# docs/starpu.md explains the source, the patches and the options.
#
#   build.sh [--cuda TOOLKIT_DIR] [--mpicc PATH] [COMMON...]     the StarPU that runs real work
#   build.sh --simgrid VERSION --workers MOST [COMMON...]        the simulator's
#
#   --cc COMMAND        the C compiler; cc by default
#   --host TRIPLET      the target of a cross-compiler
#   --tarball FILE      the source, in place of a download
#   --sha256 SUM        that file's checksum, if it is not one of the pinned archives
#   --expect PREFIX     fail if the prefix is not this one, which an earlier call printed
#   --later             only print the prefix; this must come last
set -euo pipefail

here=$(dirname "$(realpath "$0")")
# shellcheck source=cmake/starpu/pin.sh
source "$here/pin.sh"
# shellcheck source=cmake/starpu/source.sh
source "$here/source.sh"
patches=("$here"/patches/*.patch)

say() {
    echo "Building StarPU: $*" >&2
}

die() {
    say "$@"
    exit 1
}

build_for_hardware() {
    ./configure --prefix="$prefix" "${options[@]}"
    make -j"$(nproc)"
    make install
}

# Builds only the library and its headers, and without libtool, which would slow every file.
build_for_simgrid() {
    ./configure --no-create --prefix="$prefix" "${options[@]}"
    ./config.status src/Makefile src/common/config.h include/starpu_config.h
    mkdir -p "$prefix"/{lib,include/starpu/1.4,share/doc/starpu}
    # shellcheck disable=SC2016 # make expands these, not the shell
    make -j"$(nproc)" -C src -o Makefile -f Makefile -f - starpu.a \
        <<<'starpu.a: $(libstarpu_1.4_la_OBJECTS:.lo=.o); $(AR) qcs $@ $^'
    cp src/starpu.a "$prefix/lib/libstarpu-1.4.a"
    cp -r include/*.h include/schedulers "$prefix/include/starpu/1.4"
    cp AUTHORS COPYING.LGPL "$prefix/share/doc/starpu"
}

# Sets `options`, the arguments of StarPU's configure.
choose_options() {
    # The limits would otherwise be those of the build host, which is seldom the compute node.
    options=(CC="$cc" --enable-maxcpus=256 --enable-maxcudadev=16 --enable-maxnumanodes=4
        --disable-static --disable-dependency-tracking --disable-full-gdb-information
        --disable-build-doc --disable-build-examples --disable-build-tests --disable-fortran
        --disable-opencl --disable-hip --disable-max-fpga --disable-starpufft --disable-starpupy
        --disable-socl --disable-openmp --disable-parallel-worker --disable-mlr --disable-fxt
        --disable-papi --disable-glpk --disable-valgrind --enable-blas-lib=none --without-x)
    if [[ -n $simgrid ]]; then
        # Simulated GPUs need no toolkit. A static library lets the linker redirect calls within it.
        # The flags make it quick to build, and a simulation spends little of its time in StarPU.
        options+=(--enable-simgrid --enable-static --disable-shared
            STARPU_NMAXWORKERS="$workers" CFLAGS="-O1 -g0 -w" CXXFLAGS="-O1 -g0 -w")
    else
        # configure would add -g, which only makes the build slower.
        options+=(CFLAGS="${CFLAGS:--O2}")
        [[ -n $cuda ]] || options+=(--disable-cuda)
    fi
    # A memory for each GPU and NUMA node. configure would round up to 32, and the size of a handle
    # grows with the square of this.
    [[ -z $cuda$simgrid ]] || options+=(--enable-maxnodes=20)
    # configure would link each of NVIDIA's libraries that it finds, so it is told that they are missing.
    [[ -z $cuda ]] || options+=(--with-cuda-dir="$cuda" LDFLAGS="-Wl,-rpath,$cuda/lib64"
        ac_cv_lib_cublasLt_cublasLtCreate=no ac_cv_lib_cusparse_cusparseCreate=no
        ac_cv_lib_cusolver_cusolverDnCreate=no)
    if [[ -n $mpicc ]]; then options+=(--with-mpicc="$mpicc"); else options+=(--disable-mpi); fi
    [[ -z $host ]] || options+=(--host="$host")
}

# Prints everything that the result depends on. The hash of this text is the cache's key.
describe_build() {
    echo "StarPU ${sha256:-$pinned_version $release_sha256 $debian_sha256}"
    # The reason at the top of a patch can be reworded without a new build.
    sed --separate -n '/^--- /,$p' "${patches[@]}"
    declare -f build_for_hardware build_for_simgrid
    printf '%s\n' "${options[@]}" "CPPFLAGS=${CPPFLAGS:-}" "LDFLAGS=${LDFLAGS:-}"
    # The compiler may be a launcher and its argument, so it is not quoted.
    { $cc --version && $cc -dumpmachine; } || die "cannot run the compiler $cc"
    [[ -z $simgrid ]] || echo "SimGrid $simgrid"
    [[ -z $cuda ]] || "$cuda/bin/nvcc" --version || die "cannot run $cuda/bin/nvcc"
    [[ -n $mpicc ]] || return 0
    # One path can lead to another MPI from one day to the next. The wrappers share no option that
    # prints a version, but each MPI's header defines its own. Most also show where their library is.
    "$mpicc" -E -dM -x c - <<<'#include <mpi.h>' | sort || die "$mpicc cannot read mpi.h"
    "$mpicc" -show 2>/dev/null || true
}

build() {
    local archive=${tarball:-$cache/starpu-$pinned_version.tar.gz} recipe=build_for_hardware
    [[ -z $simgrid ]] || recipe=build_for_simgrid
    [[ -n $tarball ]] || fetch_pinned "$archive"
    unpack_and_patch "$archive" "$work/source"

    say "once, into $prefix; this takes a few minutes"
    # A build that was interrupted may have left a part of its files.
    rm -rf "$prefix"
    # In the background, because bash would ignore errexit inside a tested command.
    (
        cd "$work/source"
        "$recipe"
    ) >"$prefix.log" 2>&1 &
    wait $! || {
        tail -n 20 "$prefix.log" >&2
        die "the build failed; $prefix.log has the whole log"
    }
    touch "$prefix/complete"
}

cc=cc cuda='' mpicc='' simgrid='' workers='' host='' tarball='' sha256='' expected_prefix=''
while (($# >= 2)); do
    case $1 in
    --cc) cc=$2 ;;
    --cuda) cuda=$2 ;;
    --mpicc) mpicc=$2 ;;
    --simgrid) simgrid=$2 ;;
    --workers) workers=$2 ;;
    --host) host=$2 ;;
    --tarball) tarball=$(realpath -m "$2") ;;
    --sha256) sha256=$2 ;;
    --expect) expected_prefix=$2 ;;
    *) break ;;
    esac
    shift 2
done
[[ $# == 0 || $* == --later ]] || die "unknown or incomplete option $1"
[[ -z $sha256 || -n $tarball ]] || die "TILEGRAD_STARPU_SHA256 is given without TILEGRAD_STARPU_TARBALL"
[[ -z $tarball ]] || check_tarball "$tarball" "$sha256"

cache=${TILEGRAD_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/tilegrad}
# StarPU's makefiles do not quote the prefix, and it goes into search paths.
[[ $cache == /* && $cache != *[[:space:]:\;,\'\"\\\$\&\(\)\#]* ]] ||
    die "cannot build in '$cache'; set TILEGRAD_CACHE to an absolute path with no spaces or punctuation"
choose_options
key=$(LC_ALL=C describe_build | sha256sum | cut -c1-12)
prefix=$cache/starpu-1.4-$key
[[ -z $expected_prefix || $prefix == "$expected_prefix" ]] ||
    die "the compiler or its flags have changed since CMake ran; run CMake again"
if (($# > 0)); then
    echo "$prefix"
    exit
fi
mkdir -p "$cache"

# Two checkouts may configure at once; the second waits and then finds the result.
exec 9>"$prefix.lock"
flock 9
if [[ ! -e $prefix/complete ]]; then
    work=$(mktemp -d)
    trap 'rm -rf "$work"' EXIT
    build
fi
echo "$prefix"
