/* The part of the log that accounts for every data file. */
#ifndef TG_CLI_DATA_LOG_H
#define TG_CLI_DATA_LOG_H

#include "train/data/dataset.h"

/* Lists, on standard error, which files were read as what, and which were left out and why. */
void tg_log_data_files(const tg_dataset *dataset);

#endif
