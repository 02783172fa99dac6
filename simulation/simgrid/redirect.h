/* The simulation takes the place of a few functions of StarPU, SimGrid and the runtime. The linker
 * sends their callers to INSTEAD_OF(name), which can still call ORIGINAL(name). The build finds the
 * names by the lines that start with REDIRECT, and fails if one of them has no caller in another
 * file (cmake/check-redirections.sh). docs/starpu.md lists what each replacement changes. */
#ifndef TG_SIMULATION_SIMGRID_REDIRECT_H
#define TG_SIMULATION_SIMGRID_REDIRECT_H

#define INSTEAD_OF(name) __wrap_##name
#define ORIGINAL(name) __real_##name
#define REDIRECT(name) __typeof__(name) INSTEAD_OF(name), ORIGINAL(name)

#endif
