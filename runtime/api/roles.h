/* How an op's public function declares the batch, where its contract says which axis that is. */
#ifndef TG_RUNTIME_API_ROLES_H
#define TG_RUNTIME_API_ROLES_H

#include <tilegrad/roles.h>

/* Notes that the first axis of a result counts samples, and returns the result. It must be one that
 * this thread has just recorded, since other threads may share any older one. A scalar or an error
 * tensor is passed on as it is. */
tg_tensor *tg_imply_batch(tg_tensor *result);

#endif
