// Turns a fault on a protected page into a complaint that names the mistake.
#include "kernels/access.h"
#include "runtime/memory.h"

#include <signal.h>
#include <stdlib.h>

static struct sigaction earlier_action;

static bool is_pinned(const void *address) {
    EMU_LOCK();
    const emu_allocation *allocation = emu_find_allocation(address);
    return allocation && allocation->kind != EMU_DEVICE_MEMORY;
}

// Holds no lock of its own, because a kernel's fault never comes back to release it.
static void on_fault(int number, siginfo_t *information, void *context) {
    (void)context;
    char *address = information->si_addr;
    if (is_pinned(address)) {
        if (!emu_holds_lock()) {
            emu_complain("the host touched a copy's result, at %p, before its stream has run",
                         address);
            abort();
        }
        // This is earlier work of the emulator, which may use the buffer that the copy will fill.
        emu_protect((emu_span){address - (uintptr_t)address % EMU_PAGE_BYTES, EMU_PAGE_BYTES},
                    true);
    } else if (emu_in_kernel) {
        // The compiler does not instrument every access: memcpy, for one.
        emu_check_unseen_access(address);
    } else if (emu_is_device_address(address)) {
        emu_complain("the host touched the device pointer %p", address);
        abort();
    } else {
        sigaction(number, &earlier_action, NULL);
    }
}

void emu_watch_host_access(void) {
    // Without SA_NODEFER, the signal would stay blocked after a kernel's fault.
    struct sigaction ours = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_NODEFER};
    struct sigaction replaced;
    sigaction(SIGSEGV, &ours, &replaced);
    if (replaced.sa_sigaction != on_fault) earlier_action = replaced;
}
