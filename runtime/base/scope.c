#include "runtime/base/scope.h"

#include "runtime/base/array.h"

#include <pthread.h>
#include <stdlib.h>

/* The id of a scope that there was no memory to begin. */
#define NEVER_BEGUN UINT64_MAX

typedef struct {
    uint64_t id;
    size_t first_owned;
    tg_saved_error outer_error; /* that of the scope around this one */
} frame;

typedef struct {
    void *object;
    void (*release)(void *object);
} owned_object;

static _Thread_local struct {
    TG_ARRAY(frame) frames; /* without the outermost scope */
    TG_ARRAY(owned_object) owned;
    uint64_t last_id;
    bool ends_with_thread;
} scopes;

static struct {
    pthread_once_t once;
    pthread_key_t key;
} thread_exit = {.once = PTHREAD_ONCE_INIT};

static void end_at_thread_exit(void *unused) {
    (void)unused;
    tg_scopes_reset();
    scopes.ends_with_thread = false;
}

static void create_exit_key(void) {
    pthread_key_create(&thread_exit.key, end_at_thread_exit);
}

static void arrange_to_end_with_thread(void) {
    if (scopes.ends_with_thread) return;
    pthread_once(&thread_exit.once, create_exit_key);
    pthread_setspecific(thread_exit.key, &scopes);
    scopes.ends_with_thread = true;
}

tg_scope tg_scope_begin(void) {
    arrange_to_end_with_thread();
    if (!TG_RESERVE(scopes.frames, 1)) return (tg_scope){NEVER_BEGUN};
    scopes.frames.items[scopes.frames.count++] =
        (frame){++scopes.last_id, scopes.owned.count, tg_save_error()};
    return (tg_scope){scopes.last_id};
}

tg_scope tg_innermost_scope(void) {
    return (tg_scope){scopes.frames.count ? scopes.frames.items[scopes.frames.count - 1].id : 0};
}

bool tg_scope_is_innermost(tg_scope scope) {
    return tg_innermost_scope().id == scope.id;
}

bool tg_scope_adopt(void *object, void (*release)(void *object)) {
    arrange_to_end_with_thread();
    if (TG_PUSH(scopes.owned, ((owned_object){object, release}))) return true;
    release(object);
    return false;
}

bool tg_require_open_scope(tg_scope scope) {
    for (size_t f = scopes.frames.count; f-- > 0;)
        if (scopes.frames.items[f].id == scope.id) return true;
    if (scope.id == NEVER_BEGUN)
        tg_raise_out_of_memory();
    else
        tg_raise(TG_ERROR_STATE, "scope_end: this thread has no such scope open");
    return false;
}

tg_error_view tg_first_error_from(uint64_t id) {
    uint64_t outer_id = 0;
    for (size_t f = 0; f < scopes.frames.count; f++) {
        const frame *inner = &scopes.frames.items[f];
        if (outer_id >= id && inner->outer_error.status != TG_OK)
            return tg_view_saved_error(inner->outer_error);
        outer_id = inner->id;
    }
    return outer_id >= id ? tg_view_current_error() : (tg_error_view){TG_OK, ""};
}

static void release_owned_after(size_t count) {
    while (scopes.owned.count > count) {
        owned_object last = scopes.owned.items[--scopes.owned.count];
        last.release(last.object);
    }
}

static void pop_innermost(void) {
    frame ended = scopes.frames.items[--scopes.frames.count];
    tg_restore_error(ended.outer_error);
    release_owned_after(ended.first_owned);
}

tg_status tg_pop_scope(tg_scope scope) {
    tg_error_view error = tg_first_error_from(scope.id);
    if (error.status != TG_OK) tg_show_error_message(error.message);
    while (tg_innermost_scope().id >= scope.id) pop_innermost();
    return error.status;
}

void tg_scopes_reset(void) {
    while (scopes.frames.count > 0) pop_innermost();
    release_owned_after(0);
    tg_error_clear();
    tg_show_error_message("");
    free(scopes.frames.items);
    free(scopes.owned.items);
    scopes.frames.items = NULL;
    scopes.owned.items = NULL;
    scopes.frames.capacity = scopes.owned.capacity = 0;
}
