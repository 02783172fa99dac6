#!/usr/bin/env bash
# Runs the command on emulated GPUs: emulate.sh N ARGUMENTS...
set -euo pipefail

if (($# < 2)) || [[ ! $1 =~ ^([0-9]|1[0-6])$ ]]; then
    echo "usage: ./run emulate N ARGUMENTS..., with N from 0 to 16 GPUs" >&2
    exit 2
fi
program=$(dirname "$(realpath "$0")")/../build/tools/tilegrad-emulated
if [[ ! -x $program ]]; then
    echo "emulate: this build has no emulator, which needs the CUDA toolkit, g++ and x86-64" >&2
    exit 1
fi
export TILEGRAD_EMULATED_GPUS=$1 STARPU_WORKERS_NOBIND=1 STARPU_SUBALLOCATOR=0
exec "$program" "${@:2}"
