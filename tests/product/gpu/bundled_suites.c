/* The suites that gpu-check runs on a card, as one program, so that a bundle holds the kernels once
 * for all of them. It is the suite NAME when it is called through a link named test_NAME. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The build defines SUITES, and gives each suite's main function this name. */
#define SUITE(name) int main_of_##name(int argc, char **argv);
SUITES
#undef SUITE

int main(int argc, char **argv) {
#define SUITE(name)                                                                                \
    if (argc > 0 && strcmp(basename(argv[0]), "test_" #name) == 0)                                 \
        return main_of_##name(argc, argv);
    SUITES
    fputs("this program must be called by the name of one of its suites\n", stderr);
    return EXIT_FAILURE;
}
