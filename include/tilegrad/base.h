/* Versions, errors and scopes, which every other call relies on, and the rules for threads.
 *
 * Any number of threads may record, realize and read at once. Each has its own scopes, errors,
 * tape, pending updates and plan in preparation. They may share:
 *
 * - a generator, freely;
 * - a tensor, computed or not, to read it, use it in ops, differentiate with respect to it, retain
 *   it and release it. It must outlive those uses, so retain it or keep its scope open;
 * - a module or a dict, to run it or look into it.
 *
 * To change a tensor, by assigning, an optimizer, a prepared plan, tg_set_trainable or a
 * declaration of roles.h, a thread needs it to itself for the length of that call, and likewise to
 * change a module or a dict. Work that others recorded earlier need not be over, since it keeps the
 * old value. An optimizer or a prepared plan is for one thread at a time. No other call may overlap
 * tg_init or tg_shutdown. */
#ifndef TILEGRAD_BASE_H
#define TILEGRAD_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define TG_API extern "C" __attribute__((visibility("default")))
#else
#define TG_API __attribute__((visibility("default")))
#endif

/* Versions
 *
 * A program that was built with one release runs with any later one of the same major version.
 * Those may add calls, values of an enum, and fields at the end of an options struct. The other
 * structs and the enums' numbers stay as they are. Names that start with tg_ or TG_ are reserved.
 */

/* Of these headers; tg_info tells the library's. */
#define TG_VERSION_MAJOR 1
#define TG_VERSION_MINOR 0
#define TG_VERSION_PATCH 0

/* An options struct starts with its own size. Begin with its defaults function, and change what you
 * need. A field that your release lacked takes its default, and the larger struct of a later
 * release than the library's is TG_ERROR_ARGUMENT. Calls keep no pointer to the struct. */

/* Errors
 *
 * A call that fails raises an error in the calling thread's innermost scope, which keeps the first
 * one. It then returns its status, NULL for an object, or an error tensor. Any op given an error
 * tensor returns it, so a whole step needs one check. The library never prints or exits. */

typedef struct tg_tensor tg_tensor;

typedef enum {
    TG_OK = 0,
    TG_ERROR_ARGUMENT = 1,      /* NULL, or a setting outside its range */
    TG_ERROR_SHAPE = 2,         /* shapes, axes or indices that do not fit */
    TG_ERROR_TYPE = 3,          /* an element type that the op does not take */
    TG_ERROR_DATA = 4,          /* a bad value met inside a task, such as a label out of range */
    TG_ERROR_TAPE_MISMATCH = 5, /* a value or gradient from before a reset, or of another tape */
    TG_ERROR_EXPIRED = 6,       /* a temporary whose inputs have since been overwritten */
    TG_ERROR_MEMORY = 7,
    TG_ERROR_IO = 8,      /* the system could not read or write a file */
    TG_ERROR_FORMAT = 9,  /* a file's content is wrong */
    TG_ERROR_DEVICE = 10, /* StarPU, oneDNN or CUDA failed */
    TG_ERROR_STATE = 11   /* a call at the wrong time, such as computing before tg_init */
} tg_status;

/* The first error raised in the innermost scope, or TG_OK. */
TG_API tg_status tg_error(void);

/* The text of the error that tg_error or tg_scope_end reports; "" if there has been none. It stays
 * valid until the thread's next call that fails. */
TG_API const char *tg_error_message(void);

/* Forgets the innermost scope's error. */
TG_API void tg_error_clear(void);

/* Raises an error of your own, and returns its status. */
TG_API tg_status tg_raise(tg_status status, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* An error tensor that carries the innermost scope's error. A function of your own that returns a
 * tensor returns this after tg_raise. */
TG_API tg_tensor *tg_error_tensor(void);

/* TG_OK for a usable tensor. For NULL or an error tensor, raises the error and returns it. */
TG_API tg_status tg_check(const tg_tensor *tensor);

/* For a function of your own that takes an options struct as ours do. Copies the fields of `given`,
 * unless it is NULL, over `defaults`, as far as the size that `given` starts with. An error's
 * message starts with `caller`. Such a struct must not end in padding: a field that you add later
 * could fit there, and the size would not show that the struct has grown. */
TG_API tg_status tg_take_options(const char *caller, void *defaults, const void *given);

/* Scopes
 *
 * Every tensor that a call returns belongs to the thread's innermost scope and is released when
 * that scope ends. Outside any scope it lives until the thread ends or calls tg_shutdown. */

typedef struct {
    uint64_t id;
} tg_scope;

/* Opens a scope inside the present one. */
TG_API tg_scope tg_scope_begin(void);

/* Ends the scope and any still open inside it. Returns their first error, which the enclosing scope
 * does not see. Does not wait. */
TG_API tg_status tg_scope_end(tg_scope scope);

/* The same, but also raises that error in the enclosing scope. It is how a function with a scope of
 * its own returns a status. */
TG_API tg_status tg_scope_pass(tg_scope scope);

/* As tg_scope_pass, for a function that returns a tensor. `result`, which may be NULL, moves to the
 * enclosing scope and is returned. */
TG_API tg_tensor *tg_scope_return(tg_scope scope, tg_tensor *result);

/* Keeps a tensor past its scope, until tg_release, and returns it. It also tells the planner to
 * store the value when it is computed, where a temporary may be fused away. */
TG_API tg_tensor *tg_retain(tg_tensor *tensor);

/* Undoes one tg_retain. Ignores NULL. */
TG_API void tg_release(tg_tensor *tensor);

#endif
