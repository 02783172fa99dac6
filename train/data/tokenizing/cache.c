#include "train/data/tokenizing/cache.h"

#include <dirent.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <tilegrad/ranks.h>

#include "io/support.h"

/* Raise it with any change to a part's file, or to where parts and chunks end. */
enum { CACHE_VERSION = 1 };

/* Files up to this size in all are known by their content, so a copy of them finds its tokens too.
 * Larger ones would take too long to read at each start, and are known by their stamps. */
enum { MOST_BYTES_READ = 256 << 20 };

enum { KEY_DIGITS = 16 };

/* The file in an entry that says what it was made from: the digit of a split, and a path. */
static const char source_name[] = "source";

static uint32_t checksum_of_file(const tg_listed_file *file) {
    tg_bytes bytes;
    if (file->facts.size == 0 || tg_file_map(file->path, &bytes) != TG_OK) return 0;
    uint32_t sum = tg_checksum_of_mapped(bytes);
    tg_file_unmap(&bytes);
    return sum;
}

/* All ranks find the same key if they have the same files. It leaves out the stamps, in which they
 * would differ if each node had a copy. */
static uint64_t key_of_content(const tg_encoding_rules *rules, bool is_large) {
    tg_renderer *renderer = tg_renderer_new(rules->how->model, &rules->how->rendering);
    if (!renderer) return 0;
    int64_t settings[] = {CACHE_VERSION, (int64_t)tg_renderer_checksum(renderer), rules->end_token,
                          rules->vocabulary};
    tg_renderer_free(renderer);
    uint64_t key = tg_extend_key(0, settings, sizeof settings);
    for (size_t i = 0; i < rules->division->file_count && tg_error() == TG_OK; i++) {
        const tg_listed_file *file = rules->division->files[i].listed;
        int64_t facts[] = {tg_holds_records(file->facts.format), file->facts.size,
                           is_large ? file->facts.head_checksum : checksum_of_file(file)};
        key = tg_extend_key(key, facts, sizeof facts);
    }
    return key;
}

/* What was given as the data, which is the folder if that was one. The caller frees it. */
static char *describe_source(const tg_listed_file *file) {
    size_t size = strlen(file->path) - (file->name > file->path ? strlen(file->name) : 0);
    char *given = tg_text("%.*s", (int)size, file->path);
    char *full = given ? realpath(given, NULL) : NULL;
    char *source = given ? tg_text("%d%s", (int)file->split, full ? full : given) : NULL;
    free(full);
    free(given);
    return source;
}

static bool is_stale(const char *entry, const char *replaced_source) {
    tg_scope scope = tg_scope_begin();
    char *path = tg_text("%s/%s", entry, source_name);
    tg_bytes file = {0};
    bool has_source = path && tg_file_map(path, &file) == TG_OK;
    char *source = has_source ? tg_text("%.*s", (int)file.size, (const char *)file.data) : NULL;
    bool is_useless =
        !source || !*source || strcmp(source, replaced_source) == 0 || !tg_file_exists(source + 1);
    free(source);
    tg_file_unmap(&file);
    free(path);
    return tg_scope_end(scope) != TG_ERROR_MEMORY && is_useless;
}

/* An entry is stale once its source has another, or is gone. */
static void remove_stale_entries(const char *cache, const char *own_folder, const char *source) {
    DIR *listing = opendir(cache);
    for (const struct dirent *found;
         listing && tg_error() == TG_OK && (found = readdir(listing));) {
        const char *name = found->d_name;
        if (strlen(name) != KEY_DIGITS || strspn(name, "0123456789abcdef") != KEY_DIGITS) continue;
        char *entry = tg_text("%s/%s", cache, name);
        if (entry && strcmp(entry, own_folder) != 0 && is_stale(entry, source))
            tg_remove_tree(entry);
        free(entry);
    }
    if (listing) closedir(listing);
}

static void prepare_folder(const tg_encoding_rules *rules, const char *folder) {
    char *source = describe_source(rules->division->files[0].listed);
    char *path = tg_text("%s/%s", folder, source_name);
    if (source && path) remove_stale_entries(rules->how->cache, folder, source);
    if (source && path && tg_error() == TG_OK && tg_make_folders(folder) == TG_OK &&
        tg_remove_partials(folder) == TG_OK && is_stale(folder, "") &&
        tg_remove_tree(path) == TG_OK)
        tg_file_create(path, tg_write_bytes,
                       &(tg_bytes){(const unsigned char *)source, strlen(source)});
    free(path);
    free(source);
}

tg_status tg_open_cache_entry(const tg_encoding_rules *rules, tg_part_store *store) {
    const tg_division *division = rules->division;
    bool is_large = division->size > MOST_BYTES_READ;
    uint64_t key = key_of_content(rules, is_large);
    int64_t extremes[] = {(int64_t)key, ~(int64_t)key};
    if (tg_share_status(tg_error()) != TG_OK || tg_agree_on_max(extremes, 2) != TG_OK ||
        extremes[0] != ~extremes[1])
        return tg_error();
    for (size_t i = 0; is_large && i < division->file_count; i++)
        key = tg_extend_key(key, &division->files[i].stamp, sizeof division->files[i].stamp);
    if (tg_broadcast_to_ranks(&key, sizeof key) != TG_OK) return tg_error();
    store->key = key;
    store->is_large = is_large;
    store->folder = tg_text("%s/%0*" PRIx64, rules->how->cache, KEY_DIGITS, key);
    if (store->folder && tg_this_rank() == 0) prepare_folder(rules, store->folder);
    return tg_share_status(tg_error());
}

/* An NFS client remembers for a while that a name was missing, unless the folder is opened. */
static void look_again(const char *folder) {
    DIR *listing = opendir(folder);
    if (listing) closedir(listing);
}

static tg_status refuse_unshared(const tg_part_store *store) {
    return tg_raise(TG_ERROR_IO,
                    "cannot read the tokens that were just written to %s; all ranks must share "
                    "that folder, and no other job may use it",
                    store->folder);
}

tg_status tg_find_missing_parts(const tg_division *division, tg_part_store *store,
                                bool *is_missing) {
    size_t count = division->part_count, ranks = (size_t)tg_rank_count();
    bool *all = tg_zeroed(ranks, count);
    if (tg_this_rank() > 0) look_again(store->folder);
    if (!tg_is_folder(store->folder)) refuse_unshared(store);
    for (size_t part = (size_t)tg_this_rank(); part < count; part += ranks) {
        is_missing[part] = !tg_map_part(store, part) || !tg_is_part_sound(store, part);
        tg_unmap_part(store, part);
    }
    if (tg_share_status(tg_error()) == TG_OK && all &&
        tg_gather_from_ranks(is_missing, all, count) == TG_OK)
        for (size_t part = 0; part < count; part++)
            is_missing[part] = all[part % ranks * count + part];
    free(all);
    return tg_error();
}

tg_status tg_map_cached_parts(const tg_division *division, tg_part_store *store) {
    look_again(store->folder);
    for (size_t part = 0; part < division->part_count; part++)
        if (!tg_map_part(store, part)) return refuse_unshared(store);
    return TG_OK;
}
