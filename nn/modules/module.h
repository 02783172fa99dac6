/* The inside of a module, for the files that build modules and walk them. */
#ifndef TG_NN_MODULES_MODULE_H
#define TG_NN_MODULES_MODULE_H

#include <stdatomic.h>
#include <tilegrad/nn.h>

#include "io/names.h"

typedef enum { TG_MEMBER_PARAMETER, TG_MEMBER_BUFFER, TG_MEMBER_CHILD } tg_member_kind;

/* Only a module that is still open takes members, and only a complete one becomes a child. So
 * modules cannot form a cycle. */
typedef enum { TG_MODULE_OPEN, TG_MODULE_FAILED, TG_MODULE_COMPLETE } tg_module_stage;

struct tg_module {
    atomic_size_t owners;
    tg_module_stage stage;
    int depth; /* levels of modules below this one */
    bool training;
    tg_forward_function forward;
    tg_names members;
    /* Its dotted name, which labels its ops in traces; NULL until it becomes a child. A module with
     * several parents is named after the first, whose member entry is `named_as`. */
    char *path;
    const tg_named *named_as;
    max_align_t state[];
};

struct tg_module_call {
    const tg_module *module;
    tg_tensor *const *inputs;
    size_t count;
};

/* Raises an error unless the module is complete. */
tg_status tg_module_check(const tg_module *module, const char *caller);

/* Adds a child to a module that is complete, as an adapter joins its layer. The child must be new,
 * so that no cycle can arise. Takes it over, even on failure. */
tg_module *tg_module_graft(tg_module *module, const char *name, tg_module *child);

#endif
