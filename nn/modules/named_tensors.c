/* A module's tensors under their dotted names. */
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <tilegrad/tape.h>

#include "io/support.h"
#include "nn/modules/module.h"
#include "nn/modules/parameter.h"

typedef struct {
    tg_dict *tensors;
    bool with_buffers;
    void *seen; /* a tsearch tree of the members visited, so that a shared one is listed once */
} collection;

static tg_status visit_members(collection *found, const tg_module *module, const char *prefix) {
    tg_status status = TG_OK;
    for (size_t i = 0; status == TG_OK && i < module->members.count; i++) {
        const tg_named *member = module->members.entries[i];
        if (member->kind == TG_MEMBER_BUFFER && !found->with_buffers) continue;
        if (tfind(member->value, &found->seen, tg_compare_addresses)) continue;
        if (!tsearch(member->value, &found->seen, tg_compare_addresses))
            return tg_raise(TG_ERROR_MEMORY, "no memory to collect the parameters");
        char *name = tg_text("%s%s%s", prefix, *prefix ? "." : "", member->name);
        if (!name) return TG_ERROR_MEMORY;
        status = member->kind == TG_MEMBER_CHILD ? visit_members(found, member->value, name)
                                                 : tg_dict_add(found->tensors, name, member->value);
        free(name);
    }
    return status;
}

/* For tdestroy: the tree does not own the members. */
static void keep(void *member) {
    (void)member;
}

static tg_dict *collect(const tg_module *module, const char *prefix, bool with_buffers,
                        const char *caller) {
    if (tg_module_check(module, caller) != TG_OK) return NULL;
    collection found = {tg_dict_new(), with_buffers, NULL};
    bool complete = found.tensors && visit_members(&found, module, prefix ? prefix : "") == TG_OK;
    tdestroy(found.seen, keep);
    if (complete) return found.tensors;
    tg_dict_free(found.tensors);
    return NULL;
}

tg_dict *tg_module_parameters(const tg_module *module, const char *prefix) {
    return collect(module, prefix, false, "tg_module_parameters");
}

tg_dict *tg_module_tensors(const tg_module *module, const char *prefix) {
    return collect(module, prefix, true, "tg_module_tensors");
}

static void *find_member(const tg_module *module, const char *dotted_name, bool is_child) {
    if (!dotted_name) dotted_name = "";
    char *copy = tg_text("%s", dotted_name), *rest = copy;
    const tg_named *member = NULL;
    while (module && rest) {
        member = tg_names_find(&module->members, strsep(&rest, "."));
        module = member && member->kind == TG_MEMBER_CHILD ? member->value : NULL;
    }
    bool found = member && !rest && (member->kind == TG_MEMBER_CHILD) == is_child;
    free(copy);
    if (found) return member->value;
    tg_raise(TG_ERROR_ARGUMENT, "the module has no %s \"%s\"", is_child ? "child" : "tensor",
             dotted_name);
    return NULL;
}

tg_tensor *tg_module_tensor(const tg_module *module, const char *name) {
    tg_tensor *tensor = find_member(module, name, false);
    return tensor ? tensor : tg_error_tensor();
}

tg_module *tg_module_child(const tg_module *module, const char *name) {
    return find_member(module, name, true);
}

tg_status tg_module_set_trainable(tg_module *module, bool trainable) {
    tg_scope scope = tg_scope_begin();
    tg_dict *parameters = collect(module, NULL, false, "tg_module_set_trainable");
    for (size_t i = 0; i < tg_dict_size(parameters); i++)
        tg_set_trainable(tg_dict_tensor(parameters, i), trainable);
    tg_dict_free(parameters);
    return tg_scope_pass(scope);
}

tg_status tg_module_save(const tg_module *module, const char *path) {
    tg_scope scope = tg_scope_begin();
    tg_dict *tensors = collect(module, NULL, true, "tg_module_save");
    if (tensors) tg_save_safetensors(path, tensors);
    tg_dict_free(tensors);
    return tg_scope_pass(scope);
}

tg_status tg_module_load(tg_module *module, const char *path) {
    tg_scope scope = tg_scope_begin();
    tg_dict *tensors = collect(module, NULL, true, "tg_module_load");
    tg_dict *stored = tensors ? tg_load_safetensors(path) : NULL;
    if (stored) {
        tg_scope assigning = tg_scope_begin();
        tg_dict_assign(tensors, stored);
        tg_scope_pass_in(assigning, path);
    }
    tg_dict_free(stored);
    tg_dict_free(tensors);
    return tg_scope_pass(scope);
}
