#include "tests/fuzz/target.h"

#include <unistd.h>

extern const fuzz_target fuzz_idx, fuzz_npy, fuzz_safetensors, fuzz_tokens, fuzz_records,
    fuzz_megatron, fuzz_tokenizer, fuzz_sentencepiece, fuzz_jinja, fuzz_document, fuzz_config,
    fuzz_adapter, fuzz_checkpoint, fuzz_trace, fuzz_placement, fuzz_machine;

const fuzz_target *const fuzz_targets[] = {&fuzz_idx,
                                           &fuzz_npy,
                                           &fuzz_safetensors,
                                           &fuzz_tokens,
                                           &fuzz_records,
                                           &fuzz_megatron,
                                           &fuzz_tokenizer,
                                           &fuzz_sentencepiece,
                                           &fuzz_jinja,
                                           &fuzz_document,
                                           &fuzz_config,
                                           &fuzz_adapter,
                                           &fuzz_checkpoint,
                                           &fuzz_trace,
                                           &fuzz_placement,
                                           &fuzz_machine,
                                           NULL};

void require_that(bool holds, const char *claim, const char *file, int line) {
    if (holds) return;
    fprintf(stderr, "%s:%d: this does not hold: %s\nThe last error: %s\n", file, line, claim,
            tg_error_message());
    abort();
}

tg_status run_input(const fuzz_target *target, tg_bytes input) {
    tg_scope scope = tg_scope_begin();
    target->run(input);
    tg_status status = tg_scope_end(scope);
    REQUIRE(status != TG_ERROR_MEMORY && status != TG_ERROR_DEVICE);
    REQUIRE(status == TG_OK || *tg_error_message());
    return status;
}

void start_one_worker(void) {
    tg_init_options runtime = tg_init_defaults();
    runtime.cpus = 1;
    runtime.gpus = 0;
    REQUIRE(tg_init(&runtime) == TG_OK);
}

size_t split_parts(tg_bytes input, tg_bytes *parts, size_t most) {
    const unsigned char *at = input.data, *end = input.data + input.size;
    size_t count = 1;
    for (size_t i = 0; i < most; i++) {
        const unsigned char *next =
            i + 1 < most ? memchr(at, *NEXT_PART, (size_t)(end - at)) : NULL;
        parts[i] = (tg_bytes){at, (size_t)((next ? next : end) - at)};
        at = next ? next + 1 : end;
        count += next != NULL;
    }
    return count;
}

void add_text_seed(const char *text) {
    char *copy = tg_text("%s", text);
    for (char *at = copy; (at = strchr(at, '`'));) *at = '"';
    add_seed((tg_bytes){(unsigned char *)copy, strlen(copy)});
    free(copy);
}

void add_seed_of_parts(const tg_bytes *parts, size_t count) {
    tg_bytes seed = join_bytes(parts, 1);
    for (size_t i = 1; i < count; i++) {
        tg_bytes longer = join_bytes((tg_bytes[]){seed, LITERAL(NEXT_PART), parts[i]}, 3);
        free((void *)seed.data);
        seed = longer;
    }
    add_seed(seed);
    free((void *)seed.data);
}

tg_bytes join_bytes(const tg_bytes *pieces, size_t count) {
    size_t size = 0;
    for (size_t i = 0; i < count; i++) size += pieces[i].size;
    unsigned char *joined = tg_zeroed(size, 1), *end = joined;
    for (size_t i = 0; i < count; i++)
        if (pieces[i].size > 0) end = mempcpy(end, pieces[i].data, pieces[i].size);
    return (tg_bytes){joined, size};
}

tg_bytes frame_header(tg_bytes magic, size_t width, tg_bytes header, tg_bytes rest) {
    uint64_t length = header.size;
    return join_bytes((tg_bytes[]){magic, {(unsigned char *)&length, width}, header, rest}, 4);
}

/* The old file is removed and not truncated, because some file systems wait for the disk after a
 * truncation. */
void put_file(const char *path, tg_bytes content) {
    unlink(path);
    if (content.size == 0) return;
    FILE *stream = fopen(path, "wxe");
    REQUIRE(stream != NULL);
    tg_write_bytes(stream, &content);
    REQUIRE(fclose(stream) == 0);
}

FILE *nowhere(void) {
    static FILE *stream;
    if (!stream) stream = fopen("/dev/null", "we");
    return stream;
}
