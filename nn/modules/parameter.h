/* Which tensors are parameters. Being trainable cannot tell, since a parameter may be frozen. */
#ifndef TG_NN_MODULES_PARAMETER_H
#define TG_NN_MODULES_PARAMETER_H

#include <tilegrad/tensor.h>

/* Each of the first two adds a holder, and retains the tensor for it. */
tg_status tg_parameter_create(tg_tensor *value, const char *name);
tg_status tg_parameter_hold(tg_tensor *parameter);
void tg_parameter_drop(tg_tensor *parameter);

/* Orders tensors by identity, for tsearch. */
int tg_compare_addresses(const void *a, const void *b);

#endif
