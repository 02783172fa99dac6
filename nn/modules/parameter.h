/* Which tensors belong to modules as parameters, and how many modules hold each. The table tells a
 * tensor that is tied on purpose from one that is added twice by mistake, and gives it its name. */
#ifndef TG_NN_MODULES_PARAMETER_H
#define TG_NN_MODULES_PARAMETER_H

#include <tilegrad/tensor.h>

/* `create` enters a new parameter and makes it trainable, which also declares its role. `hold` adds
 * a holder to an existing one. Each retains the tensor, until a matching `drop`. */
tg_status tg_parameter_create(tg_tensor *value, const char *name);
tg_status tg_parameter_hold(tg_tensor *parameter);
void tg_parameter_drop(tg_tensor *parameter);

/* Orders tensors by identity, for tsearch. */
int tg_compare_addresses(const void *a, const void *b);

#endif
