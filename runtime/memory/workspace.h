/* The temporary memory that kernels ask for with tg_call_workspace. Each worker keeps one block
 * for each use, on its own device, and replaces it only when a request is larger. Only a worker's
 * own thread may call these. */
#ifndef TG_RUNTIME_MEMORY_WORKSPACE_H
#define TG_RUNTIME_MEMORY_WORKSPACE_H

#include "runtime/ir/kernel.h"

/* At least `bytes` bytes, or NULL if the device has no room. */
void *tg_own_workspace(tg_workspace_use use, int64_t bytes);

/* For a worker that is between kernels. The next one to need a workspace allocates it anew. */
void tg_free_own_workspaces(void);

#endif
