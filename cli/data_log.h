/* What the log says of the data, on standard error. */
#ifndef TG_CLI_DATA_LOG_H
#define TG_CLI_DATA_LOG_H

#include "train/data/batches.h"

/* The size and form of a data set, with its files and any examples that were left out or cut.
 * `role` starts the line. */
void tg_describe_data(const char *role, const tg_dataset *dataset);

/* Only the files: what was read as what, and what was left out and why. */
void tg_log_data_files(const tg_dataset *dataset);

/* For a --mix, how often a run of so many steps goes through each source. */
void tg_describe_mix(const tg_batches *batches, int64_t steps);

/* Shows how far the tokenizing has come: in place on a terminal, and otherwise every few seconds.
 */
void tg_log_tokenizing(void *context, double share, int64_t tokens);

#endif
