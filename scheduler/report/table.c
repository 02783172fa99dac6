#include "scheduler/report/table.h"

#include "scheduler/report/document.h"

#include <stdarg.h>

enum { LINE_WIDTH = 100, MOST_COLUMNS = 12, WIDEST_CELL = 48 };

static bool starts_character(char byte) {
    return (byte & 0xC0) != 0x80;
}

static int width_of(const char *text, size_t length) {
    int width = 0;
    for (size_t at = 0; at < length; at++) width += starts_character(text[at]);
    return width;
}

/* UTF-8 writes the control codes from 0x80 up as 0xC2 and the code. */
static void blank_controls(char *text) {
    for (unsigned char *at = (unsigned char *)text; *at; at++) {
        if (*at == 0xC2 && at[1] >= 0x80 && at[1] < 0xA0) at[0] = at[1] = ' ';
        if (*at < ' ' || *at == 0x7F) *at = ' ';
    }
}

static tg_short_text text_cell(const char *text) {
    tg_short_text cell;
    snprintf(cell.text, sizeof cell.text, "%s", *text ? text : "-");
    blank_controls(cell.text);
    size_t length = strlen(cell.text);
    if (width_of(cell.text, length) <= WIDEST_CELL) return cell;
    while (width_of(cell.text, length) > WIDEST_CELL - 3 || !starts_character(cell.text[length]))
        length--;
    snprintf(cell.text + length, sizeof cell.text - length, "...");
    return cell;
}

static tg_short_text format_cell(const tg_column *column, const json_t *row) {
    if (!row) return text_cell(column->heading);
    const json_t *value = json_object_get(row, column->key);
    if (json_is_string(value)) return text_cell(json_string_value(value));
    if (json_is_boolean(value)) return text_cell(json_is_true(value) ? "on" : "off");
    if (!json_is_number(value)) return (tg_short_text){"n/a"};
    double number = json_number_value(value);
    if (column->kind == TG_CELL_TIME) return tg_format_ms(number);
    if (column->kind == TG_CELL_BYTES) return tg_format_bytes(number);
    tg_short_text cell;
    if (column->kind == TG_CELL_SHARE)
        snprintf(cell.text, sizeof cell.text, "%.1f%%", 100 * number);
    else
        snprintf(cell.text, sizeof cell.text, "%.*f",
                 column->kind != TG_CELL_NUMBER ? 0
                 : number < 10                  ? 2
                                                : 1,
                 number);
    return cell;
}

void tg_print_table(FILE *out, const char *title, const tg_column *columns, const json_t *rows,
                    size_t most) {
    size_t count = json_array_size(rows) < most ? json_array_size(rows) : most;
    if (count == 0) return;
    int widths[MOST_COLUMNS] = {0};
    fprintf(out, "\n%s\n", title);
    for (int printing = 0; printing <= 1; printing++) {
        for (size_t r = 0; r <= count; r++) {
            for (int c = 0; columns[c].key; c++) {
                tg_short_text cell =
                    format_cell(&columns[c], r > 0 ? json_array_get(rows, r - 1) : NULL);
                int width = width_of(cell.text, strlen(cell.text));
                if (width > widths[c]) widths[c] = width;
                int before = columns[c].kind == TG_CELL_TEXT ? 0 : widths[c] - width;
                int after = columns[c + 1].key ? widths[c] - width - before : 0;
                if (printing) fprintf(out, "  %*s%s%*s", before, "", cell.text, after, "");
            }
            if (printing) fputc('\n', out);
        }
    }
    if (count < json_array_size(rows))
        fprintf(out, "  and %zu more, which --json lists\n", json_array_size(rows) - count);
}

void tg_print_paragraph(FILE *out, int indent, const char *format, ...) {
    char text[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    blank_controls(text);
    int column = 0;
    for (const char *word = text; *word;) {
        size_t spaces = strspn(word, " ");
        size_t length = spaces + strcspn(word + spaces, " ");
        if (column > indent && column + width_of(word, length) > LINE_WIDTH) {
            fprintf(out, "\n%*s", indent, "");
            column = indent;
            word += spaces;
            length -= spaces;
        }
        fwrite(word, 1, length, out);
        column += width_of(word, length);
        word += length;
    }
    fputc('\n', out);
}
