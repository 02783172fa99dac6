/* Prints each record of a data file after its line and a tab, for comparing with other readers.
 * With a second argument it only counts them. */
#include <inttypes.h>
#include <tilegrad/tilegrad.h>

#include "io/records/records.h"

int main(int count, char **arguments) {
    if (count < 2) return 2;
    tg_data_facts facts;
    tg_record_reader *reader = NULL;
    if (tg_recognize_data(arguments[1], &facts) == TG_OK &&
        tg_check_data_format(arguments[1], facts.format) == TG_OK)
        reader = tg_open_records(arguments[1], facts.format);
    int64_t records = 0;
    for (tg_stored_record record; reader && tg_next_record(reader, &record); records++) {
        if (count > 2) continue;
        printf("%" PRId64 "\t", record.line);
        for (size_t i = 0; i < record.json.size; i++)
            putchar(record.json.data[i] == '\n' ? ' ' : record.json.data[i]);
        putchar('\n');
    }
    if (count > 2) printf("%" PRId64 "\n", records);
    tg_close_records(reader);
    if (tg_error() == TG_OK) return 0;
    fprintf(stderr, "%s\n", tg_error_message());
    return 1;
}
