/* Arrays that grow as items are added, for any type of item. */
#ifndef TG_RUNTIME_BASE_ARRAY_H
#define TG_RUNTIME_BASE_ARRAY_H

#include <stdbool.h>
#include <stddef.h>

/* Zeroed, it is empty. Its owner frees `items`. */
#define TG_ARRAY(type)                                                                             \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t count;                                                                              \
        size_t capacity;                                                                           \
    }

/* Both give false, after raising an error, if memory has run out. */
#define TG_RESERVE(array, more)                                                                    \
    ((array).count + (more) <= (array).capacity ||                                                 \
     tg_array_grow(&(array).items, &(array).capacity, (array).count + (more),                      \
                   sizeof *(array).items))
#define TG_PUSH(array, item)                                                                       \
    (TG_RESERVE(array, 1) && ((array).items[(array).count++] = (item), true))

/* For TG_RESERVE alone. */
bool tg_array_grow(void *items_address, size_t *capacity, size_t needed, size_t size);

#endif
