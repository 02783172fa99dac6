/* An array keeps the order, and a search tree of the C library finds the names. */
#include "io/names.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

static int compare_names(const void *a, const void *b) {
    return strcmp(((const tg_named *)a)->name, ((const tg_named *)b)->name);
}

static bool make_room(tg_names *names) {
    if (names->count < names->capacity) return true;
    size_t capacity = 2 * names->capacity + 4;
    tg_named **entries = reallocarray(names->entries, capacity, sizeof(tg_named *));
    if (!entries) return false;
    names->entries = entries;
    names->capacity = capacity;
    return true;
}

tg_status tg_names_add(tg_names *names, const char *name, void *value, int kind) {
    if (tg_names_find(names, name))
        return tg_raise(TG_ERROR_ARGUMENT, "the name \"%s\" is used twice", name);
    size_t name_size = strlen(name) + 1;
    tg_named *entry = make_room(names) ? malloc(sizeof *entry + name_size) : NULL;
    if (entry) *entry = (tg_named){memcpy(entry + 1, name, name_size), value, kind};
    if (!entry || !tsearch(entry, &names->search_tree, compare_names)) {
        free(entry);
        return tg_raise(TG_ERROR_MEMORY, "no memory for the name \"%s\"", name);
    }
    names->entries[names->count++] = entry;
    return TG_OK;
}

const tg_named *tg_names_find(const tg_names *names, const char *name) {
    tg_named **found = tfind(&(tg_named){.name = name}, &names->search_tree, compare_names);
    return found ? *found : NULL;
}

void tg_names_clear(tg_names *names) {
    tdestroy(names->search_tree, free);
    free(names->entries);
    *names = (tg_names){0};
}
