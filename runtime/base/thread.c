#include "runtime/base/thread.h"

#include "runtime/base/c_locale.h"
#include "runtime/graph/step.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The id of a scope that there was no memory to begin. */
#define NEVER_BEGUN UINT64_MAX

static _Thread_local tg_thread this_thread;
static pthread_key_t exit_key;
static pthread_once_t exit_key_once = PTHREAD_ONCE_INIT;

static void clean_up(void *thread) {
    tg_thread_reset();
    tg_set_listener(NULL);
    ((tg_thread *)thread)->cleans_up_at_exit = false;
}

static void create_exit_key(void) {
    pthread_key_create(&exit_key, clean_up);
}

tg_thread *tg_this_thread(void) {
    tg_thread *thread = &this_thread;
    if (!thread->cleans_up_at_exit) {
        pthread_once(&exit_key_once, create_exit_key);
        pthread_setspecific(exit_key, thread);
        thread->cleans_up_at_exit = true;
    }
    return thread;
}

void tg_set_listener(tg_listener *listener) {
    tg_listener *before = tg_this_thread()->listener;
    tg_this_thread()->listener = listener;
    if (before) before->release(before);
}

static tg_scope_frame *innermost(tg_thread *thread) {
    return thread->scopes.count ? &thread->scopes.items[thread->scopes.count - 1]
                                : &thread->outermost;
}

static void show_message(tg_thread *thread, const tg_scope_frame *frame) {
    snprintf(thread->message, sizeof thread->message, "%s",
             frame->message ? frame->message : "out of memory");
}

tg_status tg_error(void) {
    tg_thread *thread = tg_this_thread();
    const tg_scope_frame *frame = innermost(thread);
    if (frame->status != TG_OK) show_message(thread, frame);
    return frame->status;
}

const char *tg_error_message(void) {
    return tg_this_thread()->message;
}

void tg_error_clear(void) {
    tg_scope_frame *frame = innermost(tg_this_thread());
    free(frame->message);
    frame->message = NULL;
    frame->status = TG_OK;
}

tg_status tg_raise(tg_status status, const char *format, ...) {
    tg_thread *thread = tg_this_thread();
    tg_scope_frame *frame = innermost(thread);
    if (status == TG_OK) return status;
    thread->latest_error = status;
    if (frame->status == TG_OK) {
        /* Not straight into thread->message, which may be among the arguments. */
        char text[TG_MESSAGE_SIZE];
        va_list arguments;
        va_start(arguments, format);
        locale_t callers = tg_use_c_locale();
        vsnprintf(text, sizeof text, format, arguments);
        uselocale(callers);
        va_end(arguments);
        frame->status = status;
        frame->message = strdup(text);
    }
    show_message(thread, frame);
    return status;
}

tg_status tg_latest_error(void) {
    return tg_this_thread()->latest_error;
}

tg_status tg_raise_out_of_memory(void) {
    return tg_raise(TG_ERROR_MEMORY, "out of memory");
}

tg_scope tg_scope_begin(void) {
    tg_thread *thread = tg_this_thread();
    tg_scope_frame frame = {.id = ++thread->scopes_begun, .first_owned = thread->owned.count};
    return (tg_scope){TG_PUSH(thread->scopes, frame) ? frame.id : NEVER_BEGUN};
}

bool tg_scope_is_innermost(tg_scope scope) {
    return innermost(tg_this_thread())->id == scope.id;
}

bool tg_scope_adopt(void *object, void (*release)(void *object)) {
    tg_thread *thread = tg_this_thread();
    if (TG_PUSH(thread->owned, ((tg_owned){object, release}))) return true;
    release(object);
    return false;
}

/* Pops the scopes from `depth` inward. The frame returned has their first error, and its message
 * is the caller's to free. */
static tg_scope_frame pop_scopes(tg_thread *thread, size_t depth) {
    tg_scope_frame first = {0};
    while (thread->scopes.count > depth) {
        tg_scope_frame frame = thread->scopes.items[--thread->scopes.count];
        while (thread->owned.count > frame.first_owned) {
            tg_owned owned = thread->owned.items[--thread->owned.count];
            owned.release(owned.object);
        }
        if (frame.status != TG_OK) {
            free(first.message);
            first = frame;
        }
    }
    return first;
}

tg_status tg_scope_end(tg_scope scope) {
    if (scope.id == NEVER_BEGUN) return tg_raise_out_of_memory();
    tg_thread *thread = tg_this_thread();
    size_t depth = thread->scopes.count;
    while (depth > 0 && thread->scopes.items[depth - 1].id != scope.id) depth--;
    if (depth == 0)
        return tg_raise(TG_ERROR_STATE, "scope_end: this thread has no such scope open");
    tg_scope_frame first = pop_scopes(thread, depth - 1);
    if (first.status != TG_OK) {
        tg_step_note_failed_scope(scope.id);
        show_message(thread, &first);
    }
    free(first.message);
    return first.status;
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

void tg_thread_reset(void) {
    tg_thread *thread = tg_this_thread();
    free(pop_scopes(thread, 0).message);
    while (thread->owned.count) {
        tg_owned owned = thread->owned.items[--thread->owned.count];
        owned.release(owned.object);
    }
    tg_step_free();
    tg_drop_pending_after(0);
    free(thread->outermost.message);
    free(thread->scopes.items);
    free(thread->owned.items);
    free(thread->pending.items);
    *thread = (tg_thread){.scopes_begun = thread->scopes_begun,
                          .listener = thread->listener,
                          .cleans_up_at_exit = true};
}
