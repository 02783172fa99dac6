/* A class is a set of devices that are alike: GPUs of one model, or cores of one speed. A report
 * needs them to know where else a task could have run, and how long it would have taken there. */
#ifndef TG_SCHEDULER_TRACE_DEVICE_CLASSES_H
#define TG_SCHEDULER_TRACE_DEVICE_CLASSES_H

#include "runtime/ir/plan.h"
#include "scheduler/trace/text_buffer.h"

/* Classes are numbered from 0, in the order of their first devices in tg_this_machine. */
int tg_class_of_device(int device);

/* Appends the key with the task's predicted time on each class, if there is more than one. */
void tg_put_class_times(tg_text_buffer *text, const tg_plan *plan, const tg_plan_task *task);

#endif
