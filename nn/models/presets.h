#ifndef TG_NN_MODELS_PRESETS_H
#define TG_NN_MODELS_PRESETS_H

#include <stdbool.h>

/* A preset is a built-in config that --model can name. A classifier's preset needs its sizes from
 * the data. The list is for messages. */
bool tg_is_preset(const char *name);
bool tg_preset_needs_sizes(const char *name);
extern const char tg_preset_list[];

/* Its config as JSON; NULL if there is no such preset. */
const char *tg_preset_config(const char *name);

#endif
