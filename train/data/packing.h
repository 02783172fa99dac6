/* Packing whole examples into rows of one length. An example of L tokens takes L - 1 places, since
 * its last token is only a label. */
#ifndef TG_TRAIN_DATA_PACKING_H
#define TG_TRAIN_DATA_PACKING_H

#include <tilegrad/base.h>

/* Row r holds examples[starts[r]] up to, but not including, examples[starts[r + 1]]. The examples
 * of a row are in their own order, and the rows in that of their first examples. */
typedef struct {
    int32_t *examples, *starts;
    int32_t rows;
} tg_packing;

/* `places` has what each example takes, which is at most `seq`. One that takes 0 is left out. The
 * result depends on nothing else. Free it after an error too. */
tg_status tg_pack_examples(const int32_t *places, int32_t count, int32_t seq, tg_packing *packing);
void tg_packing_free(tg_packing *packing);

#endif
