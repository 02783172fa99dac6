/* The file must be valid JSON even if the process is killed in a write, which a fatal signal can
 * cut short at any page boundary. So the closing brackets lie beyond a long stretch of spaces,
 * and each new item overwrites some of those spaces without crossing into the next page.
 *
 * When the spaces run out, two small writes move the brackets further on. Only between those two
 * writes is the file not valid. */
#include "scheduler/trace/json_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PAGE = 4096, LEAST_GROWTH = 64 << 10, MOST_GROWTH = 1 << 20, MOST_UNWRITTEN = 256 << 10 };

static const char ending[] = "\n]}\n";
static const size_t ending_length = sizeof ending - 1;

static void write_at(tg_trace_file *file, const char *bytes, size_t length, int64_t offset) {
    while (length > 0 && file->error == 0) {
        ssize_t done = file->is_stream ? write(file->descriptor, bytes, length)
                                       : pwrite(file->descriptor, bytes, length, offset);
        if (done < 0 && errno == EINTR) continue;
        if (done <= 0) {
            file->error = done < 0 ? errno : EIO;
            return;
        }
        bytes += done;
        length -= (size_t)done;
        offset += done;
    }
}

static void move_ending_past(tg_trace_file *file, int64_t needed) {
    static char spaces[LEAST_GROWTH];
    if (!spaces[0]) memset(spaces, ' ', sizeof spaces);
    int64_t wanted = needed + (needed < MOST_GROWTH ? needed : MOST_GROWTH);
    int64_t at = (wanted / LEAST_GROWTH + 1) * LEAST_GROWTH;
    int64_t end = at + (int64_t)ending_length;
    for (int64_t from = file->ending_at + (int64_t)ending_length; from < end; from += LEAST_GROWTH)
        write_at(file, spaces, end - from < LEAST_GROWTH ? (size_t)(end - from) : LEAST_GROWTH,
                 from);
    write_at(file, ending, ending_length, at);
    write_at(file, spaces, ending_length, file->ending_at);
    file->ending_at = at;
}

void tg_trace_file_flush(tg_trace_file *file) {
    if (file->is_forwarded) return;
    if (file->unwritten.failed && file->error == 0) file->error = ENOMEM;
    int64_t end = file->written + (int64_t)file->unwritten.length;
    if (!file->is_stream && end > file->ending_at) move_ending_past(file, end);
    write_at(file, file->unwritten.bytes, file->unwritten.length, file->written);
    file->written = end;
    file->unwritten.length = 0;
}

void tg_trace_file_add(tg_trace_file *file, tg_text_buffer *item) {
    size_t room = PAGE - ((size_t)file->written + file->unwritten.length) % PAGE;
    while (!file->is_forwarded && item->length > room && item->length <= PAGE && room > 0) {
        tg_put(&file->unwritten, " ");
        room--;
    }
    tg_put_bytes(&file->unwritten, item->bytes, item->length);
    file->unwritten.failed |= item->failed;
    item->length = 0;
    if (file->unwritten.length > MOST_UNWRITTEN) tg_trace_file_flush(file);
}

int tg_trace_file_open(tg_trace_file *file, const char *path, const tg_text_buffer *opening) {
    if (opening->failed) return ENOMEM;
    int descriptor = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (descriptor < 0) return errno;
    struct stat status;
    *file =
        (tg_trace_file){.descriptor = descriptor,
                        .is_stream = fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode),
                        .written = (int64_t)opening->length,
                        .ending_at = (int64_t)opening->length};
    write_at(file, opening->bytes, opening->length, 0);
    if (!file->is_stream) write_at(file, ending, ending_length, file->ending_at);
    if (file->error) close(descriptor);
    return file->error;
}

int tg_trace_file_close(tg_trace_file *file) {
    if (file->is_forwarded) {
        free(file->unwritten.bytes);
        return 0;
    }
    tg_put(&file->unwritten, ending);
    tg_trace_file_flush(file);
    if (file->error == 0 && !file->is_stream && ftruncate(file->descriptor, file->written) != 0)
        file->error = errno;
    if (close(file->descriptor) != 0 && file->error == 0) file->error = errno;
    free(file->unwritten.bytes);
    return file->error;
}
