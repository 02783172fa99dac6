/* How small a buffer must be to go in a bundle. */
#include "scheduler/planner/core/bundles.h"

enum {
    SMALL_BYTES = 64 << 10,
    /* A bundle holds its memory for as long as any of its members is needed. So on a GPU with
     * little memory, a buffer counts as small only if this many would fit. */
    SMALL_BUFFERS_IN_MEMORY = 4096
};

int64_t tg_small_buffer_bytes(const tg_draft *draft) {
    const tg_device *device = tg_device_of(&draft->mesh, 0);
    if (!draft->options->fusion || !draft->mesh.spans_devices || device->kind == TG_DEVICE_CPU)
        return 0;
    return tg_min64(SMALL_BYTES, device->memory / SMALL_BUFFERS_IN_MEMORY);
}
