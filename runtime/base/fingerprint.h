/* A quick hash, by which ranks tell whether they have the same graph, plan or data. */
#ifndef TG_RUNTIME_BASE_FINGERPRINT_H
#define TG_RUNTIME_BASE_FINGERPRINT_H

#include <stdint.h>
#include <string.h>

static inline uint64_t tg_fingerprint(uint64_t so_far, uint64_t word) {
    uint64_t mixed = (so_far ^ word) * 0x9E3779B97F4A7C15U + 1;
    return mixed ^ mixed >> 29;
}

static inline uint64_t tg_fingerprint_bytes(uint64_t so_far, const void *bytes, size_t size) {
    uint64_t word = 0;
    const char *at = bytes;
    for (; size >= sizeof word; size -= sizeof word, at += sizeof word) {
        memcpy(&word, at, sizeof word);
        so_far = tg_fingerprint(so_far, word);
    }
    if (size > 0) memcpy(&word, at, size);
    return tg_fingerprint(so_far, word);
}

#endif
