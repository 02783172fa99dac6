/* NVIDIA's libraries take hundreds of megabytes, and a node may lack them. So none is linked, and
 * each is loaded when it is first needed. It then stays until the process ends. */
#ifndef TG_RUNTIME_PLATFORM_GPU_LIBRARY_H
#define TG_RUNTIME_PLATFORM_GPU_LIBRARY_H

#include <stdbool.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum { TG_CUBLASLT, TG_NVRTC, TG_CUDNN, TG_GPU_LIBRARY_COUNT } tg_gpu_library;

/* Whether the library can be loaded. If not, `reason` names it and the command that installs it. */
bool tg_has_gpu_library(tg_gpu_library library, char *reason, size_t size);

/* The function `name` of a file such as libcudnn.so.9, or NULL with a reason. A copy that the
 * program already has comes first. Any library but those above, such as the driver's, is taken only
 * from the loader's path. */
void *tg_gpu_library_function(const char *file, const char *name, char *reason, size_t size);

/* A line for each library, with the file that was loaded or the reason why none was. */
const char *tg_gpu_library_places(void);

#ifdef __cplusplus
}
#endif

#endif
