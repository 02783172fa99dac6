#!/usr/bin/env bash
# Counts a step on H100s that compute nothing: count.sh N ARGUMENTS...
set -euo pipefail

if (($# < 2)) || [[ ! $1 =~ ^([1-9]|1[0-6])$ || ! $2 =~ ^(train|plan|info)$ ]]; then
    echo "usage: ./run count N train|plan|info [FLAGS], with N from 1 to 16 GPUs" >&2
    exit 2
fi
program=$(dirname "$(realpath "$0")")/../build/tools/tilegrad-count
if [[ ! -x $program ]]; then
    echo "count: this build has no emulator, which needs the CUDA toolkit, g++ and x86-64" >&2
    exit 1
fi
export TILEGRAD_EMULATED_COUNTS_ONLY=1 TILEGRAD_EMULATED_GPUS=$1 STARPU_WORKERS_NOBIND=1
exec "$program" "${@:2}"
