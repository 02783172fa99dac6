/* The flags that say which data to read, and how. docs/data.md explains them. */
#ifndef TG_TRAIN_DATA_OPTIONS_H
#define TG_TRAIN_DATA_OPTIONS_H

#include <tilegrad/documents.h>

enum { TG_MOST_SOURCES = 256 };

/* What becomes of an example that does not fit in a row. */
typedef enum { TG_LONG_REFUSED, TG_LONG_SKIPPED, TG_LONG_CUT } tg_long_example_rule;

typedef struct {
    int count; /* 0 without --mix */
    double weights[TG_MOST_SOURCES];
} tg_mix;

typedef struct {
    const char *sources[TG_MOST_SOURCES + 1]; /* each --data; the list ends with NULL */
    tg_mix mix;
    double held_out;        /* the share of each source that is validated on, and not trained on */
    bool takes_only_splits; /* for eval: sources that have no held-out split are left out */
    tg_renderer_options rendering;
    tg_long_example_rule too_long;
    /* NULL, or what is told how far the tokenizing has come. */
    void (*progressed)(void *context, double share, int64_t tokens);
    void *context;
} tg_data_options;

#endif
