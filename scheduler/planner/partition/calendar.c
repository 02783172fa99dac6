/* Keeps a calendar's bookings in a sorted array. */
#include "scheduler/planner/partition/calendar.h"

#include <string.h>

/* The first booking that ends after this time, or the count of them. */
static int first_to_end_after(const tg_calendar *calendar, double time) {
    int low = 0;
    for (int high = calendar->count; low < high;) {
        int middle = low + (high - low) / 2;
        if (calendar->bookings[middle].end <= time)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

double tg_first_opening(const tg_calendar *calendar, double ready, double length) {
    for (int b = first_to_end_after(calendar, ready);
         b < calendar->count && calendar->bookings[b].start < ready + length; b++)
        ready = calendar->bookings[b].end;
    return ready;
}

void tg_book(tg_arena *arena, tg_calendar *calendar, double start, double length) {
    int at = first_to_end_after(calendar, start);
    if (at > 0 && calendar->bookings[at - 1].end == start) {
        calendar->bookings[at - 1].end += length;
        return;
    }
    *TG_APPEND(arena, calendar->bookings, calendar->count) = (tg_booking){0};
    memmove(&calendar->bookings[at + 1], &calendar->bookings[at],
            (size_t)(calendar->count - 1 - at) * sizeof *calendar->bookings);
    calendar->bookings[at] = (tg_booking){start, start + length};
}
