/* StarPU fetches a task's buffers in the order of their handles' addresses, which differ from one
 * process to the next. Any order will do that is the same for all tasks. So here it is that in
 * which the handles were made, and a simulation gives the same times whenever it is repeated. */
#include "runtime/memory/tile_interface.h"
#include "simulation/simgrid/redirect.h"

#include <stdlib.h>

/* StarPU's struct _starpu_data_descr, from a header that it does not install. */
typedef struct {
    starpu_data_handle_t handle;
    enum starpu_data_access_mode mode;
    int unread[4];
} task_buffer;

void _starpu_sort_task_handles(task_buffer *buffers, unsigned count);

REDIRECT(_starpu_sort_task_handles);

/* No task of ours names one handle with two different modes, so ties need no rule. */
static int by_number(const void *a, const void *b) {
    int64_t first = tg_host_replica(((const task_buffer *)a)->handle)->number;
    int64_t second = tg_host_replica(((const task_buffer *)b)->handle)->number;
    return (first > second) - (first < second);
}

void INSTEAD_OF(_starpu_sort_task_handles)(task_buffer *buffers, unsigned count) {
    qsort(buffers, count, sizeof *buffers, by_number);
}
