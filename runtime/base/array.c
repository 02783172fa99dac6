#include "runtime/base/array.h"

#include "runtime/base/error.h"

#include <stdlib.h>
#include <string.h>

bool tg_array_grow(void *items_address, size_t *capacity, size_t needed, size_t size) {
    size_t larger = needed + *capacity + 15;
    void *items;
    memcpy(&items, items_address, sizeof items);
    items = reallocarray(items, larger, size);
    if (!items) {
        tg_raise_out_of_memory();
        return false;
    }
    memcpy(items_address, &items, sizeof items);
    *capacity = larger;
    return true;
}
