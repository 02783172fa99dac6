#!/usr/bin/env bash
# Open MPI's mpirun, with all ranks on this host and no port open but on loopback.
set -euo pipefail
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
export OMPI_MCA_pml=ob1 OMPI_MCA_btl=${OMPI_MCA_btl:-self,vader} OMPI_MCA_mtl=^ofi,psm,psm2
export OMPI_MCA_oob_tcp_if_include=${OMPI_MCA_oob_tcp_if_include:-lo}
# Containers seldom let one process read another's memory.
export OMPI_MCA_btl_vader_single_copy_mechanism=none OMPI_MCA_odls_base_sigkill_timeout=0
exec "${TILEGRAD_TEST_MPIRUN:-mpirun}" --quiet --oversubscribe --bind-to none "$@"
