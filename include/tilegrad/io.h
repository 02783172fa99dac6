/* Tensors by name, and the files that hold them.
 *
 * A file that cannot be read or written is TG_ERROR_IO, and one whose content is wrong is
 * TG_ERROR_FORMAT. A saved file appears whole or not at all. Saving replaces an existing file only
 * if that is empty or of the same format, by its extension or its content; any other is an error.
 * While a loader reads, it handles SIGBUS, so that a file that is cut short meanwhile is an error
 * too. */
#ifndef TILEGRAD_IO_H
#define TILEGRAD_IO_H

#include <tilegrad/tensor.h>

/* Named tensors, in the order of adding. A dict retains its tensors until it is freed. */
typedef struct tg_dict tg_dict;

/* The caller frees it; NULL on an error. */
TG_API tg_dict *tg_dict_new(void);
TG_API void tg_dict_free(tg_dict *dict);

/* Adds and retains the tensor. Copies the name, which must be new to the dict. */
TG_API tg_status tg_dict_add(tg_dict *dict, const char *name, tg_tensor *tensor);

/* Names and tensors belong to the dict. NULL counts as empty; an index past the end is an error. */
TG_API size_t tg_dict_size(const tg_dict *dict);
TG_API const char *tg_dict_name(const tg_dict *dict, size_t index);
TG_API tg_tensor *tg_dict_tensor(const tg_dict *dict, size_t index);

/* The tensor of this name, which belongs to the dict. NULL, with no error, if there is none. */
TG_API tg_tensor *tg_dict_find(const tg_dict *dict, const char *name);

/* Assigns each tensor of `source` to the one of its name in `target`, casting if need be. Unless
 * both hold the same names with the same shapes, it is an error and nothing changes. Does not wait.
 */
TG_API tg_status tg_dict_assign(const tg_dict *target, const tg_dict *source);

/* The loaders need tg_init, and return once they have read the file. They widen the types that
 * tensors lack (i8, i16 and u16 to i32; u32 and u64 to i64, which must hold the values), and round
 * long double to f64. */

/* Reads any array of real numbers or bools that NumPy saves. The result belongs to the scope. */
TG_API tg_tensor *tg_load_npy(const char *path);

/* Waits for the value. NumPy has no bf16, so cast such a tensor first. */
TG_API tg_status tg_save_npy(const char *path, tg_tensor *tensor);

/* All the tensors of a file, by their names. The caller frees the dict, which is NULL on an
 * error. */
TG_API tg_dict *tg_load_safetensors(const char *path);

/* Waits for the values. Names must be UTF-8. */
TG_API tg_status tg_save_safetensors(const char *path, const tg_dict *tensors);

#endif
