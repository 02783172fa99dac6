/* Memory that grows as items are added, and is reused from one text to the next. */
#ifndef TG_IO_TOKENIZER_BUFFER_H
#define TG_IO_TOKENIZER_BUFFER_H

#include <string.h>

#include "io/file.h"

/* Zeroed, it is empty. Its owner frees `data`. */
typedef struct {
    void *data;
    size_t size, capacity; /* in bytes */
} tg_buffer;

/* For tg_buffer_extend alone. */
bool tg_buffer_grow(tg_buffer *self, size_t more);

/* Makes the buffer longer, and returns the new part; NULL, with an error, if memory has run out. */
static inline void *tg_buffer_extend(tg_buffer *self, size_t size) {
    if (size >= self->capacity - self->size && !tg_buffer_grow(self, size)) return NULL;
    self->size += size;
    return (unsigned char *)self->data + self->size - size;
}

static inline tg_status tg_buffer_append(tg_buffer *self, const void *data, size_t size) {
    void *place = tg_buffer_extend(self, size);
    if (place && size > 0) memcpy(place, data, size);
    return place ? TG_OK : TG_ERROR_MEMORY;
}

#endif
