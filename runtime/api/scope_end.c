/* The public ways to end a scope. The stack of scopes is in runtime/base/scope.h. These calls add
 * what the graph needs: a training step is undone if its scope fails, and a tensor can be
 * returned to the scope outside. */
#include "runtime/base/scope.h"
#include "runtime/graph/step.h"
#include "runtime/graph/tensor.h"

tg_status tg_scope_end(tg_scope scope) {
    if (!tg_require_open_scope(scope)) return tg_latest_error();
    tg_status status = tg_pop_scope(scope);
    if (status != TG_OK) tg_step_note_failed_scope(scope.id);
    return status;
}

tg_status tg_scope_pass(tg_scope scope) {
    tg_status status = tg_scope_end(scope);
    return tg_raise(status, "%s", tg_error_message());
}

tg_tensor *tg_scope_return(tg_scope scope, tg_tensor *result) {
    if (result) tg_tensor_ref(result);
    tg_scope_pass(scope);
    return result ? tg_tensor_into_scope(result) : NULL;
}
