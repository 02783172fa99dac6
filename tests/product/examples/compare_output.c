/* compare EXPECTED PROGRAM runs the program, which must succeed and print the text of the file.
 * A number may be off by 1e-6. */
#include <ctype.h>
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LONGEST_TEXT = 1 << 16 };

static bool read_all(FILE *stream, char *text) {
    if (!stream) return false;
    size_t length = fread(text, 1, LONGEST_TEXT, stream);
    fclose(stream);
    return length < LONGEST_TEXT;
}

static bool run(char **command, char *output) {
    int ends[2];
    if (pipe(ends) != 0) return false;
    pid_t child = fork();
    if (child == 0) {
        close(ends[0]);
        dup2(ends[1], STDOUT_FILENO);
        execv(command[0], command);
        _exit(EXIT_FAILURE);
    }
    close(ends[1]);
    bool was_read = read_all(fdopen(ends[0], "r"), output);
    int status = 0;
    return waitpid(child, &status, 0) == child && status == 0 && was_read;
}

/* The number of the first line that differs, or 0. */
static int first_difference(char *expected, char *actual) {
    for (int line = 1; *expected || *actual;) {
        if (isdigit((unsigned char)*expected) && isdigit((unsigned char)*actual)) {
            if (fabs(strtod(expected, &expected) - strtod(actual, &actual)) > 1e-6) return line;
        } else if (*expected == *actual++) {
            line += *expected++ == '\n';
        } else {
            return line;
        }
    }
    return 0;
}

int main(int argc, char **argv) {
    static char expected[LONGEST_TEXT], actual[LONGEST_TEXT];
    if (argc != 3 || !read_all(fopen(argv[1], "r"), expected)) {
        fputs("usage: compare EXPECTED PROGRAM\n", stderr);
        return EXIT_FAILURE;
    }
    bool has_succeeded = run(argv + 2, actual);
    fputs(actual, stdout);
    int line = has_succeeded ? first_difference(expected, actual) : 0;
    if (!has_succeeded) printf("%s failed\n", argv[2]);
    if (line > 0) printf("line %d is not that of %s\n", line, argv[1]);
    return has_succeeded && line == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
