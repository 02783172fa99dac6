/* Building a module and running it. */
#include "nn/modules/module.h"

#include <stdlib.h>
#include <string.h>
#include <tilegrad/runtime.h>

#include "io/support.h"
#include "nn/modules/parameter.h"

tg_module *tg_module_begin(tg_forward_function forward, size_t state_size) {
    if (state_size > PTRDIFF_MAX) {
        tg_raise(TG_ERROR_ARGUMENT, "tg_module_begin: a state of %zu bytes", state_size);
        return NULL;
    }
    tg_module *module = tg_zeroed(1, sizeof *module + state_size);
    if (!module) return NULL;
    atomic_init(&module->owners, 1);
    module->training = true;
    module->forward = forward;
    return module;
}

void *tg_module_state(const tg_module *module) {
    return module ? (void *)module->state : NULL;
}

tg_status tg_module_check(const tg_module *module, const char *caller) {
    if (!module) return tg_raise(TG_ERROR_ARGUMENT, "%s: the module is NULL", caller);
    if (module->stage != TG_MODULE_COMPLETE)
        return tg_raise(TG_ERROR_STATE, "%s: the module needs tg_module_end first", caller);
    return TG_OK;
}

static void drop_member(void *value, tg_member_kind kind) {
    switch (kind) {
    case TG_MEMBER_PARAMETER: tg_parameter_drop(value); break;
    case TG_MEMBER_BUFFER: tg_release(value); break;
    case TG_MEMBER_CHILD: tg_module_free(value); break;
    }
}

static tg_status check_place(const tg_module *module, const char *name) {
    if (!module) return tg_raise(TG_ERROR_ARGUMENT, "cannot add a member to a NULL module");
    if (module->stage == TG_MODULE_COMPLETE)
        return tg_raise(TG_ERROR_STATE, "cannot add a member after tg_module_end");
    if (!name || !*name || strchr(name, '.'))
        return tg_raise(TG_ERROR_ARGUMENT, "a member needs a name with no dot, not \"%s\"",
                        name ? name : "");
    return TG_OK;
}

/* `held` is the outcome of the caller's checks and of taking a reference to the value. On any
 * failure the module is marked, so that a constructor need only check the result of tg_module_end.
 */
static bool add_member(tg_module *module, const char *name, void *value, tg_member_kind kind,
                       tg_status held) {
    if (held == TG_OK) {
        if (tg_names_add(&module->members, name, value, (int)kind) == TG_OK) return true;
        drop_member(value, kind);
    }
    if (module && module->stage == TG_MODULE_OPEN) module->stage = TG_MODULE_FAILED;
    return false;
}

tg_tensor *tg_module_add_parameter(tg_module *module, const char *name, tg_tensor *value) {
    tg_status status = check_place(module, name);
    if (status == TG_OK) status = tg_parameter_create(value, name);
    return add_member(module, name, value, TG_MEMBER_PARAMETER, status) ? value : tg_error_tensor();
}

tg_tensor *tg_module_share_parameter(tg_module *module, const char *name, tg_tensor *parameter) {
    tg_status status = check_place(module, name);
    if (status == TG_OK) status = tg_parameter_hold(parameter);
    bool added = add_member(module, name, parameter, TG_MEMBER_PARAMETER, status);
    return added ? parameter : tg_error_tensor();
}

tg_tensor *tg_module_add_buffer(tg_module *module, const char *name, tg_tensor *value) {
    tg_status status = check_place(module, name);
    if (status == TG_OK) status = tg_check(value);
    if (status == TG_OK) tg_retain(value);
    return add_member(module, name, value, TG_MEMBER_BUFFER, status) ? value : tg_error_tensor();
}

/* Puts `name` before the path of the module, and of each descendant that is named through it. */
static void prefix_paths(tg_module *module, const char *name) {
    char *path = module->path ? tg_text("%s.%s", name, module->path) : tg_text("%s", name);
    if (!path) return;
    free(module->path);
    module->path = path;
    for (size_t i = 0; i < module->members.count; i++) {
        const tg_named *member = module->members.entries[i];
        tg_module *child = member->kind == TG_MEMBER_CHILD ? member->value : NULL;
        if (child && child->named_as == member) prefix_paths(child, name);
    }
}

static tg_status deepen(tg_module *module, const tg_module *child) {
    if (!module || !child) return TG_ERROR_ARGUMENT;
    if (child->depth == TG_MAX_MODULE_DEPTH)
        return tg_raise(TG_ERROR_ARGUMENT, "modules nest at most %d deep", TG_MAX_MODULE_DEPTH);
    if (module->depth <= child->depth) module->depth = child->depth + 1;
    return TG_OK;
}

tg_module *tg_module_add_child(tg_module *module, const char *name, tg_module *child) {
    tg_status status = check_place(module, name);
    if (status == TG_OK) status = tg_module_check(child, "tg_module_add_child");
    if (status == TG_OK) status = deepen(module, child);
    if (status != TG_OK && child != module) tg_module_free(child);
    if (!add_member(module, name, child, TG_MEMBER_CHILD, status)) return NULL;
    if (!child->path) {
        child->named_as = tg_names_find(&module->members, name);
        prefix_paths(child, name);
    }
    return child;
}

tg_module *tg_module_graft(tg_module *module, const char *name, tg_module *child) {
    module->stage = TG_MODULE_OPEN;
    child = tg_module_add_child(module, name, child);
    module->stage = TG_MODULE_COMPLETE;
    if (child && module->path) prefix_paths(child, module->path);
    return child;
}

tg_module *tg_module_end(tg_module *module) {
    if (module && module->stage != TG_MODULE_FAILED) {
        module->stage = TG_MODULE_COMPLETE;
        return module;
    }
    tg_raise(TG_ERROR_ARGUMENT, "tg_module_end: the module or one of its members failed");
    tg_module_free(module);
    return NULL;
}

tg_module *tg_module_retain(tg_module *module) {
    if (module) atomic_fetch_add(&module->owners, 1);
    return module;
}

void tg_module_free(tg_module *module) {
    if (!module || atomic_fetch_sub(&module->owners, 1) > 1) return;
    for (size_t i = 0; i < module->members.count; i++) {
        const tg_named *member = module->members.entries[i];
        drop_member(member->value, (tg_member_kind)member->kind);
    }
    tg_names_clear(&module->members);
    free(module->path);
    free(module);
}

tg_status tg_module_set_training(tg_module *module, bool training) {
    tg_status status = tg_module_check(module, "tg_module_set_training");
    if (status != TG_OK) return status;
    module->training = training;
    for (size_t i = 0; i < module->members.count; i++) {
        const tg_named *member = module->members.entries[i];
        if (member->kind == TG_MEMBER_CHILD) tg_module_set_training(member->value, training);
    }
    return TG_OK;
}

tg_tensor *tg_forward_with(tg_module *module, tg_tensor *const *inputs, size_t count) {
    if (tg_module_check(module, "tg_forward") != TG_OK) return tg_error_tensor();
    if (!module->forward || (!inputs && count > 0)) {
        tg_raise(TG_ERROR_ARGUMENT, "tg_forward: %s",
                 module->forward ? "the inputs are NULL" : "the module has no forward function");
        return tg_error_tensor();
    }
    const char *outer = module->path ? tg_set_label(module->path) : NULL;
    tg_tensor *result = module->forward(module->state, &(tg_module_call){module, inputs, count});
    if (module->path) tg_set_label(outer);
    if (result) return result;
    tg_raise(TG_ERROR_ARGUMENT, "tg_forward: the module's function returned NULL");
    return tg_error_tensor();
}

tg_tensor *tg_forward(tg_module *module, tg_tensor *x) {
    return tg_forward_with(module, &x, 1);
}

tg_tensor *tg_call_input(const tg_module_call *call, size_t index) {
    return call && index < call->count ? call->inputs[index] : NULL;
}

bool tg_call_is_training(const tg_module_call *call) {
    return call && call->module->training;
}
