/* A buffer at least doubles when it grows, so that adding an item takes constant time. */
#include "io/tokenizer/buffer.h"

#include <stdlib.h>

bool tg_buffer_grow(tg_buffer *self, size_t more) {
    size_t capacity = self->size + more + self->capacity + 64;
    void *data = realloc(self->data, capacity);
    if (!data) {
        tg_raise(TG_ERROR_MEMORY, "no memory for %zu bytes of a tokenizer's work", capacity);
        return false;
    }
    self->data = data;
    self->capacity = capacity;
    return true;
}
