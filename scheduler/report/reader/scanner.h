/* Reads a JSON file, plain or gzipped, of any size and layout. It hands Jansson one value at a
 * time, because a whole trace as Jansson's objects would not fit in memory. */
#ifndef TG_SCHEDULER_REPORT_READER_SCANNER_H
#define TG_SCHEDULER_REPORT_READER_SCANNER_H

#include "scheduler/trace/text_buffer.h"

#include <jansson.h>
#include <setjmp.h>
#include <tilegrad/base.h>
#include <zlib.h>

/* What longjmp is given once the error has been raised; an arena that runs out gives 1. */
enum { TG_ALREADY_RAISED = 2 };

/* Set the first two fields and zero the rest. A call that fails raises the error and jumps. */
typedef struct {
    const char *path;
    jmp_buf *on_failure;

    gzFile file;
    unsigned char chunk[64 << 10];
    int length;
    int at;
    int64_t line;
    tg_text_buffer text;
    json_t *value;
} tg_scanner;

void tg_scan_open(tg_scanner *scanner);
bool tg_scan_rewind(tg_scanner *scanner); /* false for a pipe */
void tg_scan_close(tg_scanner *scanner);

/* Raises "PATH: message". */
_Noreturn void tg_scan_fail(const tg_scanner *scanner, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* These pass over white space first. The first gives -1 at the end of the file. */
int tg_scan_peek(tg_scanner *scanner);
bool tg_scan_accept(tg_scanner *scanner, char wanted);
void tg_scan_expect(tg_scanner *scanner, char wanted);
void tg_scan_skip_value(tg_scanner *scanner);

/* The scanner owns the value, until the next. */
json_t *tg_scan_value(tg_scanner *scanner);

#endif
