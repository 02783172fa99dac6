#include "cli/sweep/children.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/flags.h"
#include "io/file.h"
#include "io/support.h"

#define ROLE_VARIABLE "TILEGRAD_SWEEP_ROLE"
#define MESSAGE_START "tilegrad simulate: "

static const char *const role_names[] = {
    [TG_ROLE_CHECK] = "check", [TG_ROLE_SIMULATE] = "simulate"};

tg_sweep_role tg_role_in_sweep(void) {
    const char *name = getenv(ROLE_VARIABLE);
    for (tg_sweep_role role = TG_ROLE_CHECK; name && role <= TG_ROLE_SIMULATE; role++)
        if (strcmp(name, role_names[role]) == 0) return role;
    return TG_ROLE_NONE;
}

/* A child writes to files in memory. Unlike pipes, they need no reader until it has ended. */
typedef struct {
    pid_t pid; /* 0: this place is free */
    int point;
    int output, log;
} child;

typedef struct {
    const tg_children *children;
    char *program;
    pid_t parent;
    sigset_t callers_mask;
} launcher;

static void set_variables(const json_t *variables) {
    for (size_t v = 0; v < json_array_size(variables); v++) {
        char *setting = (char *)json_string_value(json_array_get(variables, v));
        if ((strchr(setting, '=') ? putenv(setting) : unsetenv(setting)) != 0)
            _exit(TG_EXIT_FAILED);
    }
}

static _Noreturn void become_child(const launcher *self, const child *which) {
    /* The kernel ends the child even if the sweep is killed with no chance to. */
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != self->parent ||
        dup2(which->output, STDOUT_FILENO) < 0 || dup2(which->log, STDERR_FILENO) < 0)
        _exit(TG_EXIT_FAILED);
    json_t *flags, *variables;
    self->children->describe(self->children->context, which->point, &flags, &variables);
    set_variables(variables);
    const char **words = tg_zeroed(json_array_size(flags) + 4, sizeof *words);
    if (words && setenv(ROLE_VARIABLE, role_names[self->children->role], 1) == 0) {
        size_t count = 0;
        words[count++] = self->program;
        words[count++] = "simulate";
        for (size_t f = 0; f < json_array_size(flags); f++)
            words[count++] = json_string_value(json_array_get(flags, f));
        words[count] = "--json";
        sigprocmask(SIG_SETMASK, &self->callers_mask, NULL);
        execv(self->program, (char *const *)words);
    }
    dprintf(STDERR_FILENO, MESSAGE_START "cannot run %s: %m\n", self->program);
    _exit(TG_EXIT_FAILED);
}

static void release(child *which) {
    if (which->output >= 0) close(which->output);
    if (which->log >= 0) close(which->log);
    which->pid = 0;
}

/* Leaves the cause of a failure in errno. */
static bool start(const launcher *self, child *which, int point) {
    *which = (child){.point = point,
                     .output = memfd_create("output", MFD_CLOEXEC),
                     .log = memfd_create("log", MFD_CLOEXEC)};
    which->pid = which->output < 0 || which->log < 0 ? -1 : fork();
    if (which->pid == 0) become_child(self, which);
    if (which->pid < 0) release(which);
    return which->pid > 0;
}

static char *read_text(int file) {
    off_t size = lseek(file, 0, SEEK_END);
    char *text = tg_zeroed(size > 0 ? (size_t)size + 1 : 1, 1);
    if (text && size > 0 && pread(file, text, (size_t)size, 0) < 0) *text = '\0';
    return text;
}

/* The command's own message comes last. A crash leaves none, and the last line is then the best
 * guess at the cause. */
static char *find_message(char *log, int status) {
    size_t length = strlen(log);
    while (length > 0 && log[length - 1] == '\n') log[--length] = '\0';
    const char *own = strstr(log, MESSAGE_START), *line_break = strrchr(log, '\n');
    const char *last = line_break ? line_break + 1 : log;
    if (WIFSIGNALED(status))
        return tg_text("the simulation ended on signal %d (%s)%s%.300s", WTERMSIG(status),
                       strsignal(WTERMSIG(status)), *last ? ": " : "", last);
    if (own) return tg_text("%.2000s", own + strlen(MESSAGE_START));
    return tg_text("the simulation exited with status %d%s%.300s", WEXITSTATUS(status),
                   *last ? ": " : "", last);
}

static tg_status kind_of_failure(int status) {
    int code = WIFEXITED(status) ? WEXITSTATUS(status) : TG_EXIT_FAILED;
    if (code > TG_EXIT_WITH_STATUS && code <= TG_EXIT_WITH_STATUS + TG_ERROR_STATE)
        return (tg_status)(code - TG_EXIT_WITH_STATUS);
    return code == TG_EXIT_USAGE ? TG_ERROR_ARGUMENT : TG_ERROR_DEVICE;
}

static bool hand_in(const tg_children *children, child *which, int status) {
    char *output = read_text(which->output), *log = read_text(which->log);
    char *message = log && status != 0 ? find_message(log, status) : NULL;
    release(which);
    tg_child_outcome outcome = {status == 0 ? TG_OK : kind_of_failure(status),
                                message ? message : "", output};
    bool goes_on =
        tg_error() == TG_OK && children->ended(children->context, which->point, &outcome);
    free(message);
    free(log);
    free(output);
    return goes_on;
}

/* A signal that the sweep was told to ignore, as by nohup, stays ignored. */
static sigset_t stop_signals(void) {
    static const int candidates[] = {SIGHUP, SIGINT, SIGTERM};
    sigset_t signals;
    sigemptyset(&signals);
    for (size_t s = 0; s < TG_LENGTH(candidates); s++) {
        struct sigaction action;
        if (sigaction(candidates[s], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&signals, candidates[s]);
    }
    return signals;
}

static int supervise(const launcher *self, child *places, const int *points, int count) {
    sigset_t stops = stop_signals(), awaited = stops;
    sigaddset(&awaited, SIGCHLD);
    sigprocmask(SIG_BLOCK, &awaited, NULL);
    child *end = places + self->children->most_at_once;
    for (int started = 0, ended = 0; ended < count && tg_error() == TG_OK;) {
        /* At a limit on processes or files, the sweep goes on with the children that it has. */
        for (child *place = places; place < end && started < count; place++) {
            if (place->pid) continue;
            if (!start(self, place, points[started])) break;
            started++;
        }
        if (started == ended) {
            tg_raise_errno("start", "a simulation");
            return 0;
        }
        int arrived = sigwaitinfo(&awaited, NULL);
        if (arrived > 0 && arrived != SIGCHLD) return arrived;
        for (child *place = places; place < end; place++) {
            int status;
            if (!place->pid || waitpid(place->pid, &status, WNOHANG) != place->pid) continue;
            /* Ctrl-C reaches the children too, and one that it ended has not failed. */
            arrived = status == 0 ? -1 : sigtimedwait(&stops, NULL, &(struct timespec){0});
            if (arrived > 0) {
                release(place);
                return arrived;
            }
            ended++;
            /* Those that have started may finish, and so remove their temporary folders. */
            if (!hand_in(self->children, place, status)) count = started;
        }
    }
    return 0;
}

int tg_run_children(const tg_children *children, const int *points, int count) {
    launcher self = {children, realpath("/proc/self/exe", NULL), .parent = getpid()};
    if (!self.program) tg_raise_errno("find", "/proc/self/exe");
    child *places = tg_zeroed((size_t)children->most_at_once, sizeof *places);
    /* If SIGCHLD were ignored, which a process inherits, the children's statuses would be lost. */
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_SETMASK, NULL, &self.callers_mask);
    int interruption = places && self.program ? supervise(&self, places, points, count) : 0;
    for (int p = 0; places && p < children->most_at_once; p++) {
        if (!places[p].pid) continue;
        kill(places[p].pid, SIGKILL);
        waitpid(places[p].pid, NULL, 0);
        release(&places[p]);
    }
    sigprocmask(SIG_SETMASK, &self.callers_mask, NULL);
    free(places);
    free(self.program);
    return interruption;
}
