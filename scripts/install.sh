# shellcheck shell=bash
# What ./run installs, and how. It expects $checkout.

# shellcheck disable=SC2034 # ./run uses it
build_packages=(
    build-essential cmake ninja-build pkg-config patch curl ca-certificates
    libhwloc-dev libdnnl-dev librandom123-dev libjansson-dev zlib1g-dev libdeflate-dev
    libcmocka-dev libutf8proc-dev libzstd-dev
    libdlpack-dev libpcre2-dev libopenmpi-dev libsimgrid-dev dataset-fashion-mnist
)
# The report's page is tested in a browser, which needs one font. The tests of checkpoints use
# strace to see the order of syncs and to make them fail.
# shellcheck disable=SC2034
test_packages=(chromium fonts-dejavu-core pajeng python3 strace)

# Does nothing on a system without apt, where CMake will name whatever is missing.
install_packages() {
    command -v apt-get >/dev/null || return 0
    local installed missing=() package as_root=()
    installed=$(dpkg-query --show --showformat '${db:Status-Status} ${Package}\n' "$@" 2>/dev/null || true)
    for package; do
        grep -qx "installed $package" <<<"$installed" || missing+=("$package")
    done
    ((${#missing[@]} > 0)) || return 0
    echo "Installing ${missing[*]}" >&2
    if ((EUID != 0)); then
        as_root=(sudo)
        command -v sudo >/dev/null || {
            echo "That takes root or sudo. docs/cluster.md shows how to build without either." >&2
            return 1
        }
    fi
    "${as_root[@]}" apt-get -qq -o Acquire::Retries=3 update >&2
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o Acquire::Retries=3 \
        install --no-install-recommends "${missing[@]}" >/dev/null
}

# Prints the bin folder of a cached environment that has scripts/requirements-NAME.txt.
python_environment() {
    # shellcheck disable=SC2154
    local wanted=$checkout/scripts/requirements-$1.txt
    local folder=${TILEGRAD_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/tilegrad}/$1
    if ! cmp -s "$wanted" "$folder/requirements.txt"; then
        install_packages python3-venv &&
            python3 -m venv "$folder" &&
            "$folder/bin/pip" install --quiet --requirement "$wanted" >&2 &&
            cp "$wanted" "$folder/requirements.txt" || return
    fi
    echo "$folder/bin"
}

# Puts DuckDB's library, which reads Parquet, where tilegrad looks for it. That takes one of conda's
# programs, and the tests of Parquet report a skip without it. Later builds than 1.3 need a newer C++
# runtime than Debian 12 has.
install_duckdb() {
    local folder=${TILEGRAD_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/tilegrad}/duckdb conda
    [[ ! -e $folder/lib/libduckdb.so && -z ${TILEGRAD_DUCKDB:-} ]] || return 0
    conda=$(type -P micromamba || type -P mamba || type -P conda) || return 0
    echo "Installing libduckdb" >&2
    "$conda" create --quiet --yes --prefix "$folder" --override-channels --channel conda-forge \
        libduckdb=1.3 >&2 || true
}

# Puts cuobjdump and nvdisasm on the path, where CUDA came without them. The test that reads machine
# code reports a skip if they cannot be had.
use_disassemblers() {
    command -v nvcc >/dev/null || return 0
    command -v cuobjdump >/dev/null && command -v nvdisasm >/dev/null && return 0
    local tools folder
    tools=$(python_environment disassemblers) || return 0
    for folder in "$tools"/../lib/python*/site-packages/nvidia/*/bin; do PATH+=:$folder; done
}
