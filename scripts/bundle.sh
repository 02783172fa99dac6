#!/usr/bin/env bash
# Makes an archive that runs on a node with no network and no build. It takes the programs from
# build/ or the folder after --from, which must be built, or with --cpu from a build of its own.
set -euo pipefail

usage() {
    echo "usage: ./run bundle [--cpu | --from BUILD_FOLDER] [--out FILE.tar.gz]" >&2
    exit 2
}

checkout=$(realpath "$(dirname "$(realpath "$0")")/..")
build=$checkout/build archive='' builds=false
while (($#)); do
    [[ $1 == --cpu ]] || (($# >= 2)) || usage
    case $1 in
    --cpu) build=$checkout/build-cpu builds=true ;;
    --from) build=$(realpath -e -- "$2") builds=false ;;
    --out) archive=$(realpath -m -- "$2") ;;
    *) usage ;;
    esac
    if [[ $1 == --cpu ]]; then shift; else shift 2; fi
done
if [[ -n $archive && (-d $archive || ! -w ${archive%/*}/.) ]]; then
    echo "bundle: cannot write $archive" >&2
    exit 1
fi
cd "$checkout"
if $builds; then
    cmake --preset release -B "$build" -DTILEGRAD_CUDA=OFF -DTILEGRAD_TESTS=OFF >&2
    cmake --build "$build" --target tilegrad_simulator >&2
fi

kind=cpu
programs=(bin/tilegrad)
if [[ $(ldd "$build/bin/tilegrad") == *libcudart* ]]; then
    kind=cuda
    programs+=(tests/test_{gpu_{suites,training,benchmark},models_architectures})
elif [[ -e $build/bin/tilegrad-simulate ]]; then
    # The simulator needs no GPU, so only the archive for CPUs has it.
    programs+=(bin/tilegrad-simulate)
fi
commit=$(git describe --always --dirty --abbrev=12 2>/dev/null || echo unknown)
name=tilegrad-$kind-$(uname -m)
[[ -n $archive ]] || mkdir -p build
archive=${archive:-$PWD/build/$name.tar.gz}

staging=$(mktemp -d)
trap 'rm -rf "$staging"' EXIT
root=$staging/$name
mkdir -p "$root/lib"
for program in "${programs[@]}"; do install -D --strip "$build/$program" "$root/$program"; done

# Most libraries' licences ask that a copy come with their notice, which Debian keeps by package.
copy_licence() {
    local package
    package=$(dpkg-query --search "*/$(basename "$(realpath "$1")")" 2>/dev/null) || return 0
    local notice=/usr/share/doc/${package%%:*}/copyright
    [[ ! -e $notice ]] || install -D -m 644 "$notice" "$root/licences/${package%%:*}"
}

# The node's own glibc and C++ runtime must be used, since NVIDIA's libraries were linked to them.
# Those libraries are not listed here: they are loaded on demand.
from_the_node='^(ld-linux.*|lib(c|m|dl|rt|pthread|mvec|util|resolv|stdc\+\+|gcc_s))\.so'
ldd "${programs[@]/#/"$build"/}" | sed -n 's/^\t\(\S*\) => \(.*\) (0x.*/\1 \2/p' | sort -u |
    while read -r library path; do
        [[ $library =~ $from_the_node ]] && continue
        install "$path" "$root/lib/$library"
        [[ $library == libcudart* ]] || strip --strip-unneeded "$root/lib/$library"
        copy_licence "$path"
    done

# Our MPI module is loaded on demand too. MPI itself must be the node's, which knows its network.
for module in "$build"/lib/libtilegrad-mpi-*.so; do
    [[ -e $module ]] || continue
    starpu_mpi=$(ldd "$module" | sed -n 's/^\tlibstarpumpi\S* => \(.*\) (0x.*/\1/p')
    install --strip -t "$root/lib" "$module" "$starpu_mpi"
done

# The programs must not look for libraries in this build's folders: on another node, anyone might
# own those paths.
starpu=$(ldd "$build/bin/tilegrad" | sed -n 's/^\tlibstarpu-\S* => \(.*\)\/.*/\1/p')
for file in "${programs[@]/#/"$root"/}" "$root"/lib/lib{tilegrad,starpu}*; do
    [[ -e $file ]] || continue
    cmake -DFILE="$file" -DROOTS="$build;$starpu" -P cmake/drop-search-paths.cmake >/dev/null
done

echo "$commit" >"$root/COMMIT"
cp LICENSE "$root"
if [[ $kind == cuda ]]; then
    cp scripts/gpu-check.sh "$root/gpu-check"
    for suite in ops core gpu_{kernels,attention,chains}; do
        ln "$root/tests/test_gpu_suites" "$root/tests/test_$suite"
    done
fi
cat >"$root/tilegrad" <<'SCRIPT'
#!/usr/bin/env bash
self=$0
[[ ! -L $self ]] || self=$(readlink -f "$self")
here=$(cd "$([[ $self == */* ]] && echo "${self%/*}" || echo .)" && pwd)
LD_LIBRARY_PATH=$here/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} exec "$here/bin/tilegrad" "$@"
SCRIPT
install -D -m 644 -t "$root/share/bench" bench/*.py
cp -r bench/models "$root/share/bench"
cat >"$root/bench" <<'SCRIPT'
#!/usr/bin/env bash
here=$(dirname "$(realpath "$0")")
exec python3 "$here/share/bench/compare.py" --tilegrad "$here/tilegrad" "$@"
SCRIPT
chmod +x "$root/tilegrad" "$root/bench"

tar -C "$staging" --owner=0 --group=0 -caf "$archive" "$name"
echo "$archive: $(du -m --apparent-size "$archive" | cut -f1) MiB, for $(getconf GNU_LIBC_VERSION) or later"
