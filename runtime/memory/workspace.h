/* The temporary memory that kernels ask for with tg_call_workspace. The workspaces that a GPU's
 * kernels state in their accounts are part of the plan's scratch buffer, which StarPU finds room
 * for before the task starts. For any others, and on the cores, each worker keeps one block for
 * each use and replaces it only when a request is larger. Only a worker's own thread may call
 * these. */
#ifndef TG_RUNTIME_MEMORY_WORKSPACE_H
#define TG_RUNTIME_MEMORY_WORKSPACE_H

#include "runtime/ir/kernel.h"

/* Serves requests from `memory`, where the uses' `bytes` lie one after another, until this is
 * called again. NULL ends that. */
void tg_lend_workspaces(char *memory, const int64_t bytes[static TG_WORKSPACE_COUNT]);

/* At least `bytes` bytes, or NULL if the device has no room. */
void *tg_own_workspace(tg_workspace_use use, int64_t bytes);

/* For a worker that is between kernels. The next one to need a workspace allocates it anew. */
void tg_free_own_workspaces(void);

#endif
