/* Pointers kept in the order of adding and found by name. A zeroed list is empty. */
#ifndef TG_IO_NAMES_H
#define TG_IO_NAMES_H

#include <tilegrad/base.h>

typedef struct {
    const char *name;
    void *value;
    int kind; /* any tag that the list's owner wants */
} tg_named;

typedef struct {
    tg_named **entries;
    size_t count, capacity;
    void *search_tree;
} tg_names;

/* Copies the name. One that is there already is an error. */
tg_status tg_names_add(tg_names *names, const char *name, void *value, int kind);
const tg_named *tg_names_find(const tg_names *names, const char *name);

/* Empties the list. It does not free the values. */
void tg_names_clear(tg_names *names);

#endif
