/* The accounts of convolution and its two gradients. */
#ifndef TG_OPS_CONV2D_ACCOUNT_H
#define TG_OPS_CONV2D_ACCOUNT_H

#include "runtime/ir/account.h"

void tg_account_for_conv2d(const tg_call *call, tg_device_kind kind, tg_account *account);
void tg_account_for_conv2d_input_gradient(const tg_call *call, tg_device_kind kind,
                                          tg_account *account);
void tg_account_for_conv2d_weight_gradient(const tg_call *call, tg_device_kind kind,
                                           tg_account *account);

#endif
