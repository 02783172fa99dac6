/* A process-wide table of the tensors that modules hold as parameters, with their names. */
#include "nn/modules/parameter.h"

#include <pthread.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <tilegrad/nn.h>
#include <tilegrad/tape.h>

#include "io/support.h"

typedef struct {
    const tg_tensor *tensor;
    size_t holders;
    char name[];
} record;

static void *records;
static pthread_mutex_t records_lock = PTHREAD_MUTEX_INITIALIZER;

int tg_compare_addresses(const void *a, const void *b) {
    return ((uintptr_t)a > (uintptr_t)b) - ((uintptr_t)a < (uintptr_t)b);
}

static int compare_records(const void *a, const void *b) {
    return tg_compare_addresses(((const record *)a)->tensor, ((const record *)b)->tensor);
}

static record *find(const tg_tensor *tensor) {
    record key = {.tensor = tensor};
    record **found = tfind(&key, &records, compare_records);
    return found ? *found : NULL;
}

static tg_status insert(tg_tensor *value, const char *name) {
    const record *earlier = find(value);
    if (earlier)
        return tg_raise(TG_ERROR_ARGUMENT,
                        "cannot make the parameter \"%s\": its tensor is the parameter \"%s\" "
                        "already; tg_module_share_parameter ties them",
                        name, earlier->name);
    tg_status status = tg_set_trainable(value, true);
    if (status != TG_OK) return status;
    size_t name_size = strlen(name) + 1;
    record *entry = tg_zeroed(1, sizeof *entry + name_size);
    if (!entry) return TG_ERROR_MEMORY;
    entry->tensor = value;
    entry->holders = 1;
    memcpy(entry->name, name, name_size);
    if (tsearch(entry, &records, compare_records)) return TG_OK;
    free(entry);
    return tg_raise(TG_ERROR_MEMORY, "no memory for the parameter \"%s\"", name);
}

tg_status tg_parameter_create(tg_tensor *value, const char *name) {
    tg_status status = tg_check(value);
    if (status != TG_OK) return status;
    pthread_mutex_lock(&records_lock);
    status = insert(value, name);
    pthread_mutex_unlock(&records_lock);
    if (status == TG_OK) tg_retain(value);
    return status;
}

tg_status tg_parameter_hold(tg_tensor *parameter) {
    tg_status status = tg_check(parameter);
    if (status != TG_OK) return status;
    pthread_mutex_lock(&records_lock);
    record *entry = find(parameter);
    if (entry) entry->holders++;
    pthread_mutex_unlock(&records_lock);
    if (!entry) return tg_raise(TG_ERROR_ARGUMENT, "the tensor to share is not a parameter");
    tg_retain(parameter);
    return TG_OK;
}

void tg_parameter_drop(tg_tensor *parameter) {
    pthread_mutex_lock(&records_lock);
    record *entry = find(parameter);
    if (entry && --entry->holders == 0) {
        tdelete(entry, &records, compare_records);
        free(entry);
    }
    pthread_mutex_unlock(&records_lock);
    tg_release(parameter);
}

const char *tg_parameter_name(const tg_tensor *tensor) {
    pthread_mutex_lock(&records_lock);
    const record *entry = find(tensor);
    pthread_mutex_unlock(&records_lock);
    return entry ? entry->name : NULL;
}
