/* A shared library for test_imports.c, whose calls to the C library can be told from any others. */
#include <unistd.h>

int process_seen_by_library(void);
int process_seen_by_library(void) {
    return getpid();
}

int parent_seen_by_library(void);
int parent_seen_by_library(void) {
    return getppid();
}
