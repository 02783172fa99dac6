/* When a worker or a link is busy, for a scheduler that may put new work into the gaps that earlier
 * bookings have left. */
#ifndef TG_SCHEDULER_PLANNER_PARTITION_CALENDAR_H
#define TG_SCHEDULER_PLANNER_PARTITION_CALENDAR_H

#include "runtime/base/arena.h"

typedef struct {
    double start, end;
} tg_booking;

/* Zeros make an empty one. The bookings are in order, and those that touch are joined. */
typedef struct {
    int count;
    tg_booking *bookings;
} tg_calendar;

/* The first time, from `ready` on, at which there is room for work of this length. */
double tg_first_opening(const tg_calendar *calendar, double ready, double length);

/* `start` must be such a time. */
void tg_book(tg_arena *arena, tg_calendar *calendar, double start, double length);

#endif
