/* NVIDIA's libraries take hundreds of megabytes just to load, and a node may lack them. So a worker
 * loads one when it first needs it, and calls it through a struct of pointers.
 *
 * Given a macro FUNCTIONS(X) that lists their names, FUNCTIONS(TG_FUNCTION_MEMBER) declares the
 * struct's members, and TG_LOAD_FUNCTIONS fills them in. */
#ifndef TG_OPS_CUDA_LIBRARY_CUH
#define TG_OPS_CUDA_LIBRARY_CUH

#include "runtime/ir/kernel.h"

#define TG_QUOTE_(text) #text
#define TG_QUOTE(text) TG_QUOTE_(text)

#define TG_FUNCTION_MEMBER(name) decltype(&::name) name;
#define TG_LOAD_FUNCTION(name) &&tg_load_function(call, file, #name, (void **)&functions->name)

/* Expects `call`, the library's `file` and the struct `functions` in scope. */
#define TG_LOAD_FUNCTIONS(FUNCTIONS) (true FUNCTIONS(TG_LOAD_FUNCTION))

/* If the program has already loaded the library, that copy is used. A library stays loaded until
 * the process ends. */
bool tg_load_function(const tg_call *call, const char *file, const char *name, void **function);

#endif
