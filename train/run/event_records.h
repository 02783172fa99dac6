/* The bytes of TensorBoard's event files: Event messages of protobuf, each framed as a TFRecord. */
#ifndef TG_TRAIN_RUN_EVENT_RECORDS_H
#define TG_TRAIN_RUN_EVENT_RECORDS_H

#include <stddef.h>
#include <stdint.h>

enum { TG_MOST_EVENT_SCALARS = 12, TG_LONGEST_EVENT_TAG = 32 };

typedef struct {
    size_t size;
    unsigned char bytes[64 + TG_MOST_EVENT_SCALARS * (TG_LONGEST_EVENT_TAG + 9)];
} tg_event_records;

typedef struct {
    const char *tag;
    float value;
} tg_event_scalar;

/* What a file begins with: its version, and the start of a session at step 0, which makes a reader
 * forget the steps of earlier files. The size is always the same. Times are Unix seconds. */
void tg_encode_event_header(double time, tg_event_records *records);

void tg_encode_scalar_event(double time, int64_t step, const tg_event_scalar *scalars, size_t count,
                            tg_event_records *records);

#endif
