/* The peaks that a processor's maker states. MFU is measured against these, and not against the
 * rates that products really reach, so that it can be compared with published figures. */
#ifndef TG_RUNTIME_PLATFORM_GPU_DATA_SHEETS_H
#define TG_RUNTIME_PLATFORM_GPU_DATA_SHEETS_H

/* Operations a second in dense products, of one card or one core; 0 where that is not known. */
typedef struct {
    double f32, tf32, bf16;
} tg_data_sheet;

/* By the name and the count of multiprocessors that the driver gives. Zeros for an unknown card. */
tg_data_sheet tg_data_sheet_of_card(const char *name, int multiprocessors);

#endif
