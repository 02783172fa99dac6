/* What a rehearsal (tilegrad/rehearsal.h) has found. */
#ifndef TG_RUNTIME_API_REHEARSAL_H
#define TG_RUNTIME_API_REHEARSAL_H

#include "runtime/api/memory_verdict.h"

#include <tilegrad/rehearsal.h>

struct tg_rehearsal {
    tg_memory_verdict verdict;
    int64_t host_peak;              /* of the fullest rank, under the present limits */
    int64_t gpu_peaks[TG_MAX_GPUS]; /* of this rank */
};

#endif
