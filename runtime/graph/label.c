/* Each distinct label is stored once and for good, so that nodes and plans can hold it, and compare
 * it, by its address. */
#include "runtime/graph/thread.h"

#include <pthread.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <tilegrad/runtime.h>

enum { MOST_LABELS = 65536 };

static struct {
    pthread_mutex_t lock;
    void *tree; /* of tsearch */
    int count;
} labels = {.lock = PTHREAD_MUTEX_INITIALIZER};

static int compare_labels(const void *a, const void *b) {
    return strcmp(a, b);
}

static const char *store_locked(const char *label) {
    const char **found = tfind(label, &labels.tree, compare_labels);
    if (found) return *found;
    char *copy = labels.count < MOST_LABELS ? strdup(label) : NULL;
    if (copy && tsearch(copy, &labels.tree, compare_labels)) {
        labels.count++;
        return copy;
    }
    free(copy);
    return NULL;
}

const char *tg_set_label(const char *label) {
    tg_thread *thread = tg_this_thread();
    const char *previous = thread->label;
    thread->label = NULL;
    if (label && *label) {
        pthread_mutex_lock(&labels.lock);
        thread->label = store_locked(label);
        pthread_mutex_unlock(&labels.lock);
    }
    return previous;
}
