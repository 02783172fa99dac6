/* The calling thread's stack of scopes. A scope owns the objects that were made in it, and has an
 * error of its own. Every thread also has an outermost scope, with the id 0, that ends with it.
 *
 * The public calls that end a scope also concern tensors and the training step, and so are in
 * runtime/api/scope_end.c. */
#ifndef TG_RUNTIME_BASE_SCOPE_H
#define TG_RUNTIME_BASE_SCOPE_H

#include "runtime/base/error.h"

/* Hands the object to the innermost scope. If that fails, releases it and raises an error. */
bool tg_scope_adopt(void *object, void (*release)(void *object));

tg_scope tg_innermost_scope(void);
bool tg_scope_is_innermost(tg_scope scope);

/* Whether the scope was begun by this thread and has not ended. If not, raises an error. */
bool tg_require_open_scope(tg_scope scope);

/* The error of the outermost open scope that has one, among those with at least this id. An inner
 * scope has a higher id than those around it. */
tg_error_view tg_first_error_from(uint64_t id);

/* Ends an open scope and all within it, and releases what they own. Returns the status of their
 * first error, whose text tg_error_message then gives. */
tg_status tg_pop_scope(tg_scope scope);

/* Ends every scope of this thread, the outermost too, and drops their errors. */
void tg_scopes_reset(void);

#endif
