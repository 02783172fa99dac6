/* Takes the flags from the command line, then those of --config that it does not overrule, and then
 * checks them all together. The folder flags/ has the table, the parsers of values, the reader of
 * --config and the checks. */
#include "cli/flags.h"

#include <argp.h>
#include <string.h>

#include "cli/flags/checks.h"
#include "cli/flags/config.h"
#include "cli/flags/values.h"
#include "io/support.h"
#include "scheduler/trace/command_line.h"

enum { FIRST_KEY = 0x100 }; /* of argp: past the letters, which would become short options */

/* The last of a repeated flag wins, but for these that would drop a whole file unnoticed. */
static void refuse_second_file(const tg_arguments *arguments, const tg_flag *which,
                               const char *text) {
    const char *earlier = arguments->options.validation;
    if (which->offset == OPTION(validation) && earlier && strcmp(earlier, text) != 0)
        refuse("--val is given twice, as %s and %s; put both, or links to them, in one folder",
               earlier, text);
    if (which->offset == offsetof(tg_arguments, config) && arguments->config)
        refuse("--config is given twice; put all the flags in one file");
}

static void add_use(tg_sweep_options *sweep, tg_flag_use use) {
    if (sweep->use_count < TG_MOST_FLAG_USES)
        sweep->uses[sweep->use_count++] = use;
    else
        refuse("a simulation takes at most %d flags", TG_MOST_FLAG_USES);
}

/* A trace's command line and a sweep's points get the flags of --config in the place of its name.
 */
static void take_flag(tg_flag_parser *self, const tg_flag *which, const char *text,
                      bool is_from_config) {
    refuse_second_file(&self->arguments, which, text);
    self->given[which - tg_flags] = true;
    tg_store_flag(which, text, &self->arguments);
    if (which->offset == offsetof(tg_arguments, config)) return;
    tg_note_flag(which->name, text);
    if (self->command == TG_COMMAND_SIMULATE)
        add_use(&self->arguments.sweep, (tg_flag_use){which->name, text, is_from_config});
}

static bool is_overruled(const tg_flag_parser *self, const char *name) {
    for (size_t i = 0; i < tg_flag_count; i++)
        if (self->typed[i] && tg_flag_overrules(tg_flags[i].name, self->typed[i], name))
            return true;
    return false;
}

static void take_config(tg_flag_parser *self) {
    /* It is never freed, since the arguments point to its strings. */
    static json_t *config;
    config = tg_read_config(self->arguments.config, self->command);
    if (!config) return;
    tg_scope scope = tg_scope_begin();
    const char *name;
    json_t *texts;
    json_object_foreach(config, name, texts) {
        if (is_overruled(self, name)) continue;
        for (size_t i = 0; i < json_array_size(texts) && tg_error() == TG_OK; i++)
            take_flag(self, tg_find_flag(self->command, name),
                      json_string_value(json_array_get(texts, i)), true);
    }
    tg_scope_pass_in(scope, self->arguments.config);
}

/* argp takes the start of a flag's name for that flag. If the word is itself another command's
 * flag, that is surely not what was meant: `train --step 4` must not set --steps. */
static bool could_pass_for_own(const tg_flag *other, tg_command_id command) {
    if (!other->name || tg_find_flag(command, other->name)) return false;
    for (const tg_flag *own = tg_flags; own < tg_flags + tg_flag_count; own++)
        if (own->commands & command && own->name &&
            strncmp(own->name, other->name, strlen(other->name)) == 0)
            return true;
    return false;
}

static void refuse_foreign_flag(const tg_flag *which) {
    refuse(
        "--%s is a flag of another command%s", which->name,
        which->offset == OPTION(model_step)
            ? ". --steps is a run's length; to start from a checkpoint, give its folder as --model"
            : "; --help lists this one's");
}

static error_t parse_flag(int key, char *text, struct argp_state *state) {
    tg_flag_parser *self = state->input;
    size_t index = (size_t)key - FIRST_KEY;
    if (index < tg_flag_count && !(tg_flags[index].commands & self->command)) {
        refuse_foreign_flag(&tg_flags[index]);
    } else if (index < tg_flag_count) {
        self->typed[index] = text ? text : "";
        take_flag(self, &tg_flags[index], text, false);
    } else if (key == ARGP_KEY_ARGS && self->command == TG_COMMAND_REPORT) {
        self->arguments.inputs = state->argv + state->next;
        self->arguments.input_count = state->argc - state->next;
    } else if (key == ARGP_KEY_ARGS) {
        refuse("'%s' follows no flag; --help lists them", state->argv[state->next]);
    } else if (key == ARGP_KEY_END) {
        if (self->arguments.config) take_config(self);
        if (tg_error() == TG_OK) tg_reconcile_flags(self);
    } else {
        return ARGP_ERR_UNKNOWN;
    }
    if (tg_error() != TG_OK)
        argp_failure(state, tg_error() == TG_ERROR_ARGUMENT ? TG_EXIT_USAGE : TG_EXIT_FAILED, 0,
                     "%s", tg_error_message());
    return 0;
}

tg_arguments tg_parse_flags(tg_command_id command, const char *summary, int argc, char **argv) {
    struct argp_option options[TG_MOST_FLAGS + 1] = {0}, *next = options;
    for (size_t i = 0; i < tg_flag_count; i++)
        if (tg_flags[i].commands & command || could_pass_for_own(&tg_flags[i], command))
            *next++ =
                (struct argp_option){.name = tg_flags[i].name,
                                     .key = tg_flags[i].name ? FIRST_KEY + (int)i : 0,
                                     .arg = tg_flags[i].placeholder,
                                     .flags = tg_flags[i].commands & command ? 0 : OPTION_HIDDEN,
                                     .doc = tg_flags[i].help};
    tg_flag_parser self = {.command = command,
                           .arguments = {.options = tg_training_defaults(),
                                         .sampling = tg_sampling_defaults(),
                                         .previewed = 3,
                                         .simulation.steps = 4}};
    argp_err_exit_status = TG_EXIT_USAGE;
    struct argp description = {.options = options,
                               .parser = parse_flag,
                               .doc = summary,
                               .args_doc =
                                   command == TG_COMMAND_REPORT ? "TRACE [TRACE] | RUN..." : NULL};
    tg_note_command(argv[0]);
    argp_parse(&description, argc, argv, 0, NULL, &self);
    return self.arguments;
}

bool tg_command_has_flag(tg_command_id command, const char *name, bool *is_switch) {
    const tg_flag *which = tg_find_flag(command, name);
    if (which) *is_switch = !which->placeholder;
    return which != NULL;
}
