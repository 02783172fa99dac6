/* Finds a shared library of NVIDIA's that is not on the loader's path: in a toolkit, a module, a
 * conda environment, or the wheels of the `python3` on the path. Every place is an absolute path,
 * so that no code is ever loaded for lying in the working folder. */
#ifndef TG_RUNTIME_PLATFORM_GPU_LIBRARY_SEARCH_H
#define TG_RUNTIME_PLATFORM_GPU_LIBRARY_SEARCH_H

#include <stdbool.h>

typedef bool (*tg_path_visitor)(const char *path, void *context);

/* Visits each copy of `file`, the likeliest first, until the visitor returns true. Returns whether
 * it did. */
bool tg_search_for_library(const char *file, tg_path_visitor visit, void *context);

/* The same for the files that match a shell's pattern under one folder. */
bool tg_search_folder(const char *folder, const char *pattern, tg_path_visitor visit,
                      void *context);

#endif
