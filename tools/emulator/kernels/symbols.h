// What the program's own symbol table says about an address. Everything here needs the lock.
#ifndef TILEGRAD_EMULATOR_SYMBOLS_H
#define TILEGRAD_EMULATOR_SYMBOLS_H

#include "runtime/memory.h"

// The mangled name of the function that starts at the address, or NULL.
const char *emu_function_name(const void *address);

// This thread's copy of the __shared__ variable that holds the address, or an empty span. Such
// variables are compiled as the thread-local variables of C++ functions.
emu_span emu_shared_variable(const void *address);

// Whether the address is among this thread's thread-local variables.
bool emu_is_thread_local(const void *address);

// The read-only part of the program that holds the address, or an empty span.
emu_span emu_constant_segment(const void *address);

#endif
