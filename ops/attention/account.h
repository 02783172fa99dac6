/* The account of the ops attention and attention_gradient. */
#ifndef TG_OPS_ATTENTION_ACCOUNT_H
#define TG_OPS_ATTENTION_ACCOUNT_H

#include "runtime/ir/account.h"

void tg_account_attention(const tg_call *call, tg_device_kind kind, tg_account *account);

#endif
