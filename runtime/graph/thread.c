#include "runtime/graph/thread.h"

#include "runtime/graph/step.h"

#include <pthread.h>
#include <stdlib.h>

static _Thread_local tg_thread this_thread;

static struct {
    pthread_once_t once;
    pthread_key_t key;
} thread_exit = {.once = PTHREAD_ONCE_INIT};

static void clean_up(void *thread) {
    tg_thread_reset();
    tg_set_listener(NULL);
    ((tg_thread *)thread)->cleans_up_at_exit = false;
}

static void create_exit_key(void) {
    pthread_key_create(&thread_exit.key, clean_up);
}

tg_thread *tg_this_thread(void) {
    tg_thread *thread = &this_thread;
    if (!thread->cleans_up_at_exit) {
        pthread_once(&thread_exit.once, create_exit_key);
        pthread_setspecific(thread_exit.key, thread);
        thread->cleans_up_at_exit = true;
    }
    return thread;
}

void tg_set_listener(tg_listener *listener) {
    tg_listener *before = tg_this_thread()->listener;
    tg_this_thread()->listener = listener;
    if (before) before->release(before);
}

void tg_drop_pending_after(size_t count) {
    tg_thread *thread = tg_this_thread();
    while (thread->pending.count > count) {
        tg_tensor *tensor = thread->pending.items[--thread->pending.count];
        tg_graph_lock();
        if (tensor->pending_in == thread) tensor->pending_in = NULL;
        tg_graph_unlock();
        tg_tensor_unref(tensor);
    }
}

void tg_thread_reset(void) {
    tg_thread *thread = tg_this_thread();
    tg_scopes_reset();
    tg_step_free();
    tg_drop_pending_after(0);
    free(thread->pending.items);
    *thread = (tg_thread){.listener = thread->listener, .cleans_up_at_exit = true};
}
