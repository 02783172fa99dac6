/* Exchanging tensors with NumPy, PyTorch and others through DLPack.
 *
 * Both ways copy, since a tensor's value never changes and may lie in tiles on several devices. The
 * struct is the one in a capsule named "dltensor", and <dlpack/dlpack.h> defines it. */
#ifndef TILEGRAD_DLPACK_H
#define TILEGRAD_DLPACK_H

#include <tilegrad/tensor.h>

struct DLManagedTensor;

/* Copies an array in host memory, with any strides, into a tensor of the scope, and then calls its
 * deleter, even on failure. Types widen as they do in tg_load_npy. Needs tg_init. */
TG_API tg_tensor *tg_from_dlpack(struct DLManagedTensor *source);

/* Waits for the value, and gives a row-major copy in host memory, or NULL. It lasts until its
 * deleter is called, which any thread may do, also after tg_shutdown. */
TG_API struct DLManagedTensor *tg_to_dlpack(tg_tensor *tensor);

#endif
