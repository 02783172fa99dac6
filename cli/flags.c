/* One table, `flags`, has every flag: the commands that take it, the kind of its value, the field
 * of tg_arguments that it sets, and its help. A new flag is a row there. Checks that involve
 * several flags are in reconcile. */
#include "cli/flags.h"

#include <argp.h>
#include <ctype.h>
#include <errno.h>
#include <float.h>
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "cli/inherited_flags.h"
#include "io/support.h"
#include "scheduler/trace/command_line.h"

/* How a flag's text is parsed, and the type of the field that takes it. A HEADING is no flag, but a
 * title in the help. */
typedef enum {
    HEADING,
    TEXT,
    ANY_TEXT,    /* may be empty */
    SMALL_COUNT, /* int */
    COUNT,       /* int64_t */
    SIZE,        /* int64_t */
    NUMBER,
    FRACTION,
    SHARE, /* a fraction, or a percentage */
    PROBABILITY, /* up to 1 */
    WEIGHTS,
    SOURCE, /* one more of a list that ends with NULL */
    CHOICE, /* int or enum */
    DTYPE,
    STEP, /* int64_t: a number, TG_LAST_STEP or TG_BEST_STEP */
    STEP_RANGE,
    DURATION, /* int64_t seconds */
    GPU_IDS,  /* a bit for each */
    CHANGE,   /* one more of a simulation's changes */
    AXIS,     /* one more of a sweep's */
    PATTERN,  /* one more of a list that ends with NULL */
    SWITCH_ON,
    SWITCH_OFF
} value_kind;

typedef struct {
    const char *name, *placeholder;
    unsigned commands;
    value_kind kind;
    size_t offset;
    const char *help;
    int least;
    const char *const *choices;
} flag;

enum {
    PLAN = TG_COMMAND_PLAN,
    REPORT = TG_COMMAND_REPORT,
    SIMULATE = TG_COMMAND_SIMULATE,
    PREVIEW = TG_COMMAND_PREVIEW,
    TRAIN = TG_COMMAND_TRAIN | PLAN | SIMULATE | PREVIEW,
    EVAL = TG_COMMAND_EVAL,
    GENERATE = TG_COMMAND_GENERATE,
    TOKENIZE = TG_COMMAND_TOKENIZE,
    EXPORT = TG_COMMAND_EXPORT,
    WITH_DATA = TRAIN | EVAL,
    COMPUTE = WITH_DATA | GENERATE,
    ALL = COMPUTE | TG_COMMAND_INFO,
    MOST_MEASURED_STEPS = 1000,
    FIRST_KEY = 0x100 /* of argp: past the letters, which would become short options */
};

#define OPTION(field) offsetof(tg_arguments, options.field)

static const char *const dtype_names[] = {"f32", "bf16", NULL};
static const char *const stored_dtype_names[] = {"f32", "bf16", "f16", NULL};
static const tg_dtype dtypes[] = {TG_F32, TG_BF16, TG_F16};

static const flag flags[] = {
    {NULL, NULL, COMPUTE, HEADING, .help = "Model and data:"},
    {"model", "MODEL", TRAIN, TEXT, OPTION(model),
     .help = "A preset (mlp, the default; cnn, gpt-mini, gpt2, gpt2-medium, gpt2-large, gpt2-xl, "
             "llama-8b, llama-70b, qwen2.5-7b), "
             "a config.json for fresh weights, or the folder of a model, an adapter, a run or a "
             "checkpoint"},
    {"model", "MODEL", EVAL | GENERATE | TOKENIZE | EXPORT, TEXT, OPTION(model),
     .help =
         "The folder of a model, an adapter or a checkpoint, or of a run, for its newest weights"},
    {"step", "N", EVAL | GENERATE | EXPORT, STEP, OPTION(model_step), .least = 1,
     .help = "The run's checkpoint of this step, or with best, that of the least validation loss"},
    {"out", "DIR", EXPORT, TEXT, OPTION(out), .help = "A new or empty folder"},
    {"dtype", "TYPE", EXPORT, DTYPE, offsetof(tg_arguments, export.dtype),
     .choices = stored_dtype_names,
     .help = "Of the weights: f32, bf16 or f16 (default: the type that the model came in)"},
    {"max-shard-size", "SIZE", EXPORT, SIZE, offsetof(tg_arguments, export.shard_size),
     .help = "Write a larger model in files of at most this size (default 5G)"},
    {"base", "DIR", COMPUTE | TOKENIZE | EXPORT, TEXT, OPTION(changes.base),
     .help = "The model beneath an adapter or frozen weights, if it is not where it was"},
    {"tokenizer", "DIR", COMPUTE | TOKENIZE | EXPORT, TEXT, OPTION(changes.tokenizer),
     .help = "A folder with a tokenizer, or bytes (default: the model's own)"},
    {"grow-embedding", NULL, COMPUTE | TOKENIZE | EXPORT, SWITCH_ON,
     OPTION(changes.grows_embedding),
     .help = "Add rows to the embedding if the tokenizer has more tokens than the model"},
    {"dropout", "P", TRAIN, FRACTION, OPTION(changes.dropout),
     .help = "A transformer's dropout (default: its config's)"},
    {"data", "DATA", WITH_DATA, SOURCE, OPTION(data.sources),
     .help = "For a classifier, fashion-mnist (default) or a folder of IDX files or of x.npy and y.npy. For a transformer, records (JSON Lines, JSON, Parquet), text, tokens (.bin, .npy) or a folder of them, and it may be repeated. Or synthetic"},
    {"data", "TEXT", TOKENIZE, SOURCE, OPTION(data.sources), .help = "A file of text or of records of text, or a folder of them"},
    {"mix", "A,B", TRAIN, WEIGHTS, OPTION(data.mix), .help = "The weight of each --data, as in 0.7,0.3 (default: their sizes)"},
    {"field", "KEY", WITH_DATA | TOKENIZE, TEXT, OPTION(data.rendering.field), .help = "The key of a record's text or messages (default: recognized)"},
    {"train-on", "PART", WITH_DATA, CHOICE, OPTION(data.rendering.train_on), .choices = tg_trained_part_names, .help = "Of conversations and pairs: assistant (default) or all"},
    {"too-long", "RULE", WITH_DATA, CHOICE, OPTION(data.too_long), .choices = tg_long_example_names, .help = "For an example that is longer than --seq: refuse (default), skip or cut"},
    {"hold-out", "SHARE", WITH_DATA, SHARE, OPTION(data.held_out), .help = "Validate on this share of the data, such as 5%, and train on the rest"},
    {"out", "FILE", TOKENIZE, TEXT, OPTION(out), .help = "The new .npy file"},
    {"val", "DATA", TRAIN, TEXT, OPTION(validation),
     .help = "Validation data (default: any held-out files in the data's folder)"},
    {"batch", "N", WITH_DATA, COUNT, OPTION(batch), .least = 1,
     .help = "Samples per step (default 128, or 8 for a transformer)"},
    {"seq", "N", WITH_DATA, COUNT, OPTION(seq), .least = 1,
     .help = "Tokens per sample (default: the model's context, up to 1024, or up to 4096 if an example needs that)"},
    {"seed", "N", COMPUTE, COUNT, OPTION(seed),
     .help = "Seed of the weights, the order, dropout, sampling and synthetic data (default 0)"},
    {"no-shuffle", NULL, TRAIN, SWITCH_OFF, OPTION(shuffle),
     .help = "Take the samples in their order"},
    {"samples", "N", PREVIEW, COUNT, offsetof(tg_arguments, previewed), .least = 1, .help = "Show the first N documents (default 3)"},
    {"json", NULL, PREVIEW, SWITCH_ON, offsetof(tg_arguments, json), .help = "Print a JSON list, with each document's ids and which of them are trained"},
    {"json", NULL, EVAL | GENERATE, SWITCH_ON, offsetof(tg_arguments, json),
     .help = "Print the result as one JSON object"},

    {NULL, NULL, TRAIN, HEADING, .help = "Training a part of the model:"},
    {"lora", "RANK", TRAIN, COUNT, OPTION(changes.lora.rank), .least = 1,
     .help = "Freeze the model, and train adapters of this rank; the result is adapter/"},
    {"lora-alpha", "A", TRAIN, NUMBER, OPTION(changes.lora.alpha),
     .help = "Scale the adapters by A / RANK (default: the rank)"},
    {"lora-dropout", "P", TRAIN, FRACTION, OPTION(changes.lora.dropout),
     .help = "The dropout of the adapters' inputs (default 0)"},
    {"lora-targets", "LIST", TRAIN, TEXT, OPTION(changes.lora.targets),
     .help = "The layers that get an adapter, as in q_proj,v_proj (default: every linear layer but "
             "the head)"},
    {"freeze", "PATTERN", TRAIN, PATTERN, OPTION(changes.frozen),
     .help = "Do not train the parameters that match a shell pattern, as in "
             "'model.layers.[0-7].*'. May be repeated"},

    {NULL, NULL, GENERATE, HEADING, .help = "The text:"},
    {"prompt", "TEXT", GENERATE, ANY_TEXT, offsetof(tg_arguments, prompt),
     .help = "The text to continue, or with --chat, the user's message"},
    {"chat", NULL, GENERATE, SWITCH_ON, offsetof(tg_arguments, chats), .help = "Answer through the model's chat template. With no --prompt, the message comes from standard input, and a terminal gets a conversation"},
    {"system", "TEXT", GENERATE, ANY_TEXT, offsetof(tg_arguments, system_prompt), .help = "With --chat, a system message"},
    {"tokens", "N", GENERATE, COUNT, offsetof(tg_arguments, sampling.tokens), .least = 1,
     .help = "Add at most N tokens (default: the model's, or 100, or 1024 with --chat)"},
    {"temperature", "T", GENERATE, NUMBER, offsetof(tg_arguments, sampling.temperature),
     .help = "Divides the logits; 0 always takes the likeliest token (default: the model's, or 1)"},
    {"top-k", "K", GENERATE, COUNT, offsetof(tg_arguments, sampling.top_k),
     .help = "Draw among the K likeliest tokens; 0 is all (default: the model's, or 0)"},
    {"top-p", "P", GENERATE, PROBABILITY, offsetof(tg_arguments, sampling.top_p), .help = "Draw among the fewest tokens that have this much probability (default: the model's, or 1)"},

    {NULL, NULL, TRAIN, HEADING, .help = "The run:"},
    {"out", "DIR", TRAIN, TEXT, OPTION(out),
     .help = "The run's folder: new, empty, or that of a run to resume (default: a new one under "
             "runs/)"},
    {"steps", "N", TRAIN, COUNT, OPTION(schedule.steps), .least = 1, .help = "Train for N steps"},
    {"epochs", "N", TRAIN, COUNT, OPTION(epochs), .least = 1,
     .help = "Train for N passes over the data (default 5, or 1 for a transformer)"},
    {"eval-every", "N", TRAIN, COUNT, OPTION(evaluate_every),
     .help = "Validate every N steps as well as at the end"},
    {"checkpoint-every", "N", TRAIN, COUNT, OPTION(checkpoint_every),
     .help = "Save every N steps as well as on stopping and at the end; 0 is only then (default: "
             "every 10 minutes)"},
    {"keep", "N", TRAIN, COUNT, OPTION(keep),
     .help = "Keep the newest N checkpoints and the best; 0 keeps all (default 2)"},
    {"resume-from", "STEP", TRAIN, STEP, OPTION(resume_step), .least = 1,
     .help = "Go on from this checkpoint of the run in --out: a step, best or last. The rate, the "
             "clip and the schedule may then change"},
    {"time-limit", "TIME", TRAIN, DURATION, OPTION(time_limit),
     .help = "Save and exit with status 75 within TIME, as Slurm writes it: 90 (minutes), 1:30:00 "
             "or 2-12 (default: Slurm's end time)"},

    {NULL, NULL, TRAIN, HEADING, .help = "Optimizer and schedule:"},
    {"optimizer", "NAME", TRAIN, CHOICE, OPTION(optimizer.kind), .choices = tg_optimizer_names,
     .help = "adamw (default), adam or sgd"},
    {"lr", "RATE", TRAIN, NUMBER, OPTION(optimizer.lr),
     .help = "Peak learning rate (default 0.001; for a transformer 3e-4, or 5e-5 from saved "
             "weights, or 2e-4 for LoRA)"},
    {"beta1", "B", TRAIN, FRACTION, OPTION(optimizer.beta1),
     .help = "Adam's decay of the mean (default 0.9)"},
    {"beta2", "B", TRAIN, FRACTION, OPTION(optimizer.beta2),
     .help = "Adam's decay of the variance (default 0.999)"},
    {"momentum", "M", TRAIN, FRACTION, OPTION(optimizer.momentum),
     .help = "SGD's momentum (default 0)"},
    {"nesterov", NULL, TRAIN, SWITCH_ON, OPTION(optimizer.nesterov),
     .help = "Use Nesterov's form of momentum"},
    {"weight-decay", "D", TRAIN, NUMBER, OPTION(optimizer.weight_decay),
     .help = "Decay of all but vectors (default 0.01 for adamw, otherwise 0)"},
    {"clip", "NORM", TRAIN, NUMBER, OPTION(optimizer.clip),
     .help = "Limit of the gradients' global norm; 0 is off (default 0, or 1 for a transformer)"},
    {"schedule", "NAME", TRAIN, CHOICE, OPTION(schedule.kind), .choices = tg_schedule_names,
     .help = "constant (default), linear, cosine or wsd"},
    {"warmup", "N", TRAIN, COUNT, OPTION(schedule.warmup),
     .help = "Raise the rate over the first N steps (default 0)"},
    {"min-lr", "RATE", TRAIN, NUMBER, OPTION(schedule.min_lr),
     .help = "The rate that a schedule falls towards (default 0)"},

    {NULL, NULL, PLAN | SIMULATE, HEADING,
     .help = "A program of your own, in place of all the above:"},
    {"program", "FILE", PLAN | SIMULATE, TEXT, offsetof(tg_arguments, program),
     .help = "A program that uses the library, built as a shared object"},
    {"args", "WORDS", PLAN | SIMULATE, ANY_TEXT, offsetof(tg_arguments, program_arguments),
     .help = "Its arguments, with blanks between them"},

    {NULL, NULL, ALL | EXPORT, HEADING, .help = "Hardware and scheduling:"},
    {"machine", "MACHINE", PLAN | SIMULATE, TEXT, offsetof(tg_arguments, simulation.machine),
     .help = "A machine's file, or one of " TG_SHIPPED_MACHINES},
    {"gpu-ids", "LIST", PLAN | SIMULATE, GPU_IDS, offsetof(tg_arguments, simulation.gpu_ids),
     .help = "Use only these GPUs of that machine, as in 2,3"},
    {"set", "FIELD=N", PLAN | SIMULATE, CHANGE, offsetof(tg_arguments, simulation),
     .help = "Change a field of that machine's file, as in links.switch_gb_s=12. May be repeated"},
    {"cpus", "N", ALL | EXPORT, SMALL_COUNT, OPTION(runtime.cpus),
     .help = "CPU workers (default: one per core that the job was given)"},
    {"gpus", "N", ALL | EXPORT, SMALL_COUNT, OPTION(runtime.gpus),
     .help = "GPUs (default: all that are visible)"},
    {"memory", "SIZE", COMPUTE | EXPORT, SIZE, OPTION(runtime.memory),
     .help = "Host memory for tensors, such as 512M or 80G (default: what the job was given)"},
    {"gpu-memory", "SIZE", COMPUTE, SIZE, OPTION(runtime.gpu_memory),
     .help = "The same for each GPU (default: nearly all of it)"},
    {"micro-batch", "N", WITH_DATA, COUNT, OPTION(runtime.micro_batch), .least = 1,
     .help = "Accumulate gradients over micro-batches of N samples (default: as many as fit in "
             "memory)"},
    {"alone", NULL, ALL | TOKENIZE | EXPORT, SWITCH_ON, OPTION(runtime.alone),
     .help = "Do not join the other processes that srun or mpirun started"},
    {"sched", "NAME", ALL, TEXT, OPTION(runtime.scheduler),
     .help = "tilegrad (default), pinned, a StarPU policy that 'tilegrad info' lists, or the path "
             "of a policy of your own, a .so"},
    {"planned-moves", NULL, COMPUTE, SWITCH_ON, OPTION(runtime.planned_moves),
     .help = "Give any policy the plan's fetches and releases, and keep each task on its planned "
             "device"},
    {"placement", "FILE", TRAIN | PLAN | SIMULATE, TEXT, OPTION(runtime.placement),
     .help = "Run each task on the worker and in the order that this file gives: one from 'plan "
             "--save', or a trace"},
    {"free-placement", NULL, COMPUTE, SWITCH_ON, OPTION(runtime.free_placement),
     .help = "Let the policy choose between the CPU and a GPU; results then vary by rounding"},
    {"dtype", "TYPE", COMPUTE, DTYPE, OPTION(changes.dtype), .choices = dtype_names,
     .help = "f32 (default), or bf16 activations with f32 weights and sums"},
    {"tf32", NULL, COMPUTE, SWITCH_ON, OPTION(runtime.tf32),
     .help = "Let a GPU round the operands of products to TF32"},
    {"split", "N", COMPUTE, SMALL_COUNT, OPTION(runtime.split), .least = 1,
     .help = "Cut each step into N parts, whatever it costs"},
    {"no-fusion", NULL, COMPUTE, SWITCH_OFF, OPTION(runtime.fusion),
     .help = "Run one task for each op and tile"},
    {"trace", "FILE", TRAIN, TEXT, OPTION(trace),
     .help = "Write a trace of the tasks, for Perfetto"},
    {"trace-steps", "A:B", TRAIN, STEP_RANGE, OPTION(traced_steps),
     .help = "Trace steps A to B, both included (default: all)"},

    {"measure", "N", SIMULATE, COUNT, offsetof(tg_arguments, simulation.steps), .least = 1,
     .help = "Take the mean of N steady steps (default 4)"},

    {"write-machine", "FILE", TG_COMMAND_INFO, TEXT, offsetof(tg_arguments, machine_file),
     .help = "Measure this machine for some seconds, and write its file for simulate"},

    {NULL, NULL, SIMULATE, HEADING, .help = "Sweeps:"},
    {"sweep", "NAME=A,B,C", SIMULATE, AXIS, offsetof(tg_arguments, sweep),
     .help = "Simulate each value of a flag, a field of the machine or a STARPU_ variable, as in "
             "batch=64,128 or links.switch_gb_s=12,25. If repeated, every combination"},
    {"jobs", "N", SIMULATE, SMALL_COUNT, offsetof(tg_arguments, sweep.jobs), .least = 1,
     .help = "Run N simulations at a time (default: one per core)"},
    {"csv", "FILE", SIMULATE, TEXT, offsetof(tg_arguments, sweep.csv),
     .help = "Also write a row for each simulation"},
    {"html", "FILE", SIMULATE, TEXT, offsetof(tg_arguments, report.html),
     .help = "Also write a page with plots, which works offline"},

    {NULL, NULL, REPORT | PLAN | SIMULATE, HEADING, .help = "Output:"},
    {"json", NULL, REPORT | PLAN | SIMULATE, SWITCH_ON, offsetof(tg_arguments, json),
     .help = "Print one JSON object in place of the text"},
    {"html", "FILE", REPORT, TEXT, offsetof(tg_arguments, report.html),
     .help = "Also write a page with a timeline, which works offline"},
    {"csv", "DIR", REPORT, TEXT, offsetof(tg_arguments, report.csv),
     .help = "Also write the tasks, kernels, transfers and dependencies as tables"},
    {"paje", "FILE", REPORT, TEXT, offsetof(tg_arguments, report.paje),
     .help = "Also write the trace in the Paje format, for ViTE and pajeng"},
    {"peak-gflops", "RATE", REPORT, NUMBER, offsetof(tg_arguments, report.peak_gflops),
     .help = "One worker's peak, to state utilization against"},
    {"dot", "FILE", PLAN, TEXT, offsetof(tg_arguments, dot),
     .help = "Also write the graph of the tasks, for Graphviz"},
    {"save", "FILE", PLAN, TEXT, offsetof(tg_arguments, saved_placement),
     .help = "Also write each task's worker and order, as JSON to edit and give to --placement"},
};

typedef struct {
    tg_command_id command;
    tg_arguments arguments;
    bool given[TG_LENGTH(flags)];
} parser;

#define refuse(state, ...) argp_failure(state, TG_EXIT_USAGE, 0, __VA_ARGS__)

static int64_t parse_count(const struct argp_state *state, const flag *which, const char *text,
                           int64_t most) {
    char *end;
    errno = 0;
    int64_t value = strtoll(text, &end, 10);
    if (end == text || *end || value < which->least)
        refuse(state, "--%s takes a whole number from %d up, not '%s'", which->name, which->least,
               text);
    if (errno || value > most) refuse(state, "--%s is at most %" PRId64, which->name, most);
    return value;
}

static double parse_number(const struct argp_state *state, const flag *which, const char *text) {
    char *end;
    double value = strtod(text, &end);
    bool is_fraction = which->kind == FRACTION;
    if (end == text || *end || !(value >= 0 && value < (is_fraction ? 1 : FLT_MAX)))
        refuse(state, "--%s takes a number %s, not '%s'", which->name,
               is_fraction ? "from 0 to below 1, such as 0.9" : "from 0 up, such as 0.001 or 1e-3",
               text);
    if (which->kind == PROBABILITY && value > 1) refuse(state, "--%s is at most 1", which->name);
    return value;
}

/* To the digits that run.json keeps, so that a resumed job has exactly the same number. */
static double as_saved(double value) {
    char digits[32];
    snprintf(digits, sizeof digits, "%.15g", value);
    return strtod(digits, NULL);
}

static double parse_share(const struct argp_state *state, const flag *which, const char *text) {
    char *end;
    double value = strtod(text, &end);
    bool is_percentage = end > text && *end == '%';
    value = as_saved(is_percentage ? value / 100 : value);
    if (end == text || end[is_percentage] || !(value >= 0 && value < 1))
        refuse(state, "--%s takes a share below 1, such as 0.05 or 5%%, not '%s'", which->name, text);
    return value;
}

static tg_mix parse_weights(const struct argp_state *state, const flag *which, char *text) {
    tg_mix mix = {0};
    for (char *at = text, *end; mix.count < TG_MOST_SOURCES; at = end + 1) {
        double weight = as_saved(strtod(at, &end));
        if (!(weight > 0 && weight < FLT_MAX) || (*end && *end != ',')) break;
        mix.weights[mix.count++] = weight;
        if (!*end) return mix;
    }
    refuse(state, "--%s takes a weight above 0 for each --data, as in 0.7,0.3, not '%s'", which->name, text);
    return mix;
}

/* The units are powers of 1024, and may be written as in 80G, 80GB or 80GiB. */
static int64_t parse_size(const struct argp_state *state, const flag *which, const char *text) {
    static const char units[] = "KMGT";
    char *end;
    double value = strtod(text, &end);
    const char *unit = *end ? strchr(units, toupper((unsigned char)*end)) : NULL;
    if (unit) value = ldexp(value, 10 * (int)(unit - units + 1));
    if (!unit || (end[1] && strcasecmp(end + 1, "B") != 0 && strcasecmp(end + 1, "iB") != 0) ||
        !(value >= 1 && value < 0x1p62))
        refuse(state, "--%s takes a size with its unit, such as 512M or 80G, not '%s'", which->name,
               text);
    return (int64_t)value;
}

static int parse_choice(const struct argp_state *state, const flag *which, const char *text) {
    char list[128] = "";
    for (int i = 0; which->choices[i]; i++) {
        if (strcmp(which->choices[i], text) == 0) return i;
        const char *separator = i == 0 ? "" : which->choices[i + 1] ? ", " : " or ";
        size_t used = strlen(list);
        snprintf(list + used, sizeof list - used, "%s%s", separator, which->choices[i]);
    }
    refuse(state, "--%s takes %s, not '%s'", which->name, list, text);
    return 0;
}

static int64_t parse_step(const struct argp_state *state, const flag *which, const char *text) {
    if (strcmp(text, "best") == 0) return TG_BEST_STEP;
    if (strcmp(text, "last") == 0) return TG_LAST_STEP;
    if (!isdigit((unsigned char)*text))
        refuse(state, "--%s takes a step's number, best or last, not '%s'", which->name, text);
    return parse_count(state, which, text, INT64_MAX);
}

/* A:B, with either end open, or a single step. */
static tg_step_range parse_range(const struct argp_state *state, const flag *which, char *text) {
    char *end = text;
    tg_step_range range = {*text == ':' ? 1 : strtoll(text, &end, 10), INT64_MAX};
    if (*end != ':')
        range.last = range.first;
    else if (*++end)
        range.last = strtoll(end, &end, 10);
    if (*end || range.first < 1 || range.last < range.first)
        refuse(state, "--%s takes A:B with 1 <= A <= B, not '%s'", which->name, text);
    return range;
}

/* Slurm's forms: M, M:S, H:M:S, D-H, D-H:M and D-H:M:S, with 0 or UNLIMITED for no limit. */
static int64_t parse_duration(const struct argp_state *state, const flag *which, char *text) {
    static const int64_t units[] = {86400, 3600, 60, 1};
    if (strcasecmp(text, "UNLIMITED") == 0 || strcasecmp(text, "INFINITE") == 0) return -1;
    size_t first = strchr(text, '-') ? 0 : strchr(text, ':') != strrchr(text, ':') ? 1 : 2;
    int64_t seconds = 0;
    char *next = text;
    for (size_t unit = first; unit < TG_LENGTH(units) && isdigit((unsigned char)*next); unit++) {
        int64_t count = strtoll(next, &next, 10);
        if (count > INT_MAX) break;
        seconds += count * units[unit];
        if (!*next) return seconds > 0 ? seconds : -1;
        if (*next++ != (unit == 0 ? '-' : ':')) break;
    }
    refuse(state, "--%s takes MINUTES, MM:SS, HH:MM:SS or DAYS-HH[:MM[:SS]], not '%s'", which->name,
           text);
    return 0;
}

static uint32_t parse_ids(const struct argp_state *state, const flag *which, const char *text) {
    uint32_t ids = 0;
    for (const char *at = text;; at += 2) {
        if (!isdigit((unsigned char)at[0]) || (at[1] && at[1] != ',') || ids >> (at[0] - '0') & 1)
            refuse(state, "--%s takes different numbers from 0 to 7, as in 2,3, not '%s'",
                   which->name, text);
        ids |= 1U << (at[0] - '0');
        if (!at[1]) return ids;
    }
}

static void add_change(const struct argp_state *state, tg_simulation_options *simulation,
                       const char *text) {
    if (simulation->change_count < TG_MOST_MACHINE_CHANGES)
        simulation->changes[simulation->change_count++] = text;
    else
        refuse(state, "--set may be given at most %d times", TG_MOST_MACHINE_CHANGES);
}

static void add_axis(const struct argp_state *state, tg_sweep_options *sweep, const char *text) {
    if (sweep->count < TG_MOST_SWEEPS)
        sweep->axes[sweep->count++] = text;
    else
        refuse(state, "--sweep may be given at most %d times", TG_MOST_SWEEPS);
}

static void add_source(const struct argp_state *state, const char **sources, const char *text) {
    size_t count = 0;
    while (sources[count] && strcmp(sources[count], text) != 0) count++;
    if (count < TG_MOST_SOURCES)
        sources[count] = text;
    else
        refuse(state, "--data may be given at most %d times; a folder may hold any number of files", TG_MOST_SOURCES);
}

static void add_pattern(const struct argp_state *state, const char **patterns, const char *text) {
    size_t count = 0;
    while (patterns[count]) count++;
    if (count < TG_MOST_FROZEN_PATTERNS)
        patterns[count] = text;
    else
        refuse(state, "--freeze may be given at most %d times", TG_MOST_FROZEN_PATTERNS);
}

static void add_use(const struct argp_state *state, tg_sweep_options *sweep, tg_flag_use use) {
    if (sweep->use_count < TG_MOST_FLAG_USES)
        sweep->uses[sweep->use_count++] = use;
    else
        refuse(state, "a simulation takes at most %d flags", TG_MOST_FLAG_USES);
}

static void store(const struct argp_state *state, const flag *which, char *text, void *field) {
    if (!text) {
        *(bool *)field = which->kind == SWITCH_ON;
        return;
    }
    if (!*text && which->kind != ANY_TEXT) refuse(state, "--%s is empty", which->name);
    switch (which->kind) {
    case ANY_TEXT:
    case TEXT: *(const char **)field = text; break;
    case SMALL_COUNT: *(int *)field = (int)parse_count(state, which, text, INT_MAX); break;
    case COUNT: *(int64_t *)field = parse_count(state, which, text, INT64_MAX); break;
    case SIZE: *(int64_t *)field = parse_size(state, which, text); break;
    case NUMBER:
    case PROBABILITY:
    case FRACTION: *(double *)field = parse_number(state, which, text); break;
    case CHOICE: *(int *)field = parse_choice(state, which, text); break;
    case DTYPE: *(tg_dtype *)field = dtypes[parse_choice(state, which, text)]; break;
    case STEP: *(int64_t *)field = parse_step(state, which, text); break;
    case STEP_RANGE: *(tg_step_range *)field = parse_range(state, which, text); break;
    case DURATION: *(int64_t *)field = parse_duration(state, which, text); break;
    case GPU_IDS: *(uint32_t *)field = parse_ids(state, which, text); break;
    case CHANGE: add_change(state, field, text); break;
    case SHARE: *(double *)field = parse_share(state, which, text); break;
    case WEIGHTS: *(tg_mix *)field = parse_weights(state, which, text); break;
    case SOURCE: add_source(state, field, text); break;
    case PATTERN: add_pattern(state, field, text); break;
    case AXIS: add_axis(state, field, text); break;
    default: break;
    }
}

static bool was_given(const void *context, const char *name) {
    const parser *self = context;
    for (size_t i = 0; i < TG_LENGTH(flags); i++)
        if (self->given[i] && strcmp(flags[i].name, name) == 0) return true;
    return false;
}

/* A program brings its own work, so a flag that describes a training would be ignored. */
static void check_flags_of_program(const struct argp_state *state, const parser *self) {
    if (!self->arguments.program) {
        if (self->arguments.program_arguments) refuse(state, "--args needs --program FILE");
        return;
    }
    if (!self->arguments.simulation.machine)
        refuse(state, "--program needs --machine: a file, or one of " TG_SHIPPED_MACHINES);
    for (size_t i = 0; i < TG_LENGTH(flags); i++) {
        size_t at = flags[i].offset;
        bool trains = at - offsetof(tg_arguments, options) < sizeof(tg_training_options) &&
                      at - OPTION(runtime) >= sizeof(tg_init_options) && at != OPTION(trace) &&
                      at != OPTION(seed);
        if (self->given[i] && (trains || at == offsetof(tg_arguments, simulation.steps)))
            refuse(state, "--%s is for a training; a --program decides its own work",
                   flags[i].name);
    }
}

/* Returns whether this is a sweep. Its other flags are then reconciled by each of its points, since
 * they may need one that is swept. */
static bool reconcile_sweep(const struct argp_state *state, const parser *self) {
    static const char *const only_for_sweeps[] = {"jobs", "csv", "html"};
    bool is_sweep = self->arguments.sweep.count > 0;
    for (size_t f = 0; f < TG_LENGTH(only_for_sweeps); f++)
        if (!is_sweep && was_given(self, only_for_sweeps[f]))
            refuse(state,
                   "--%s needs a --sweep; 'tilegrad report' shows the --trace of one simulation",
                   only_for_sweeps[f]);
    if (is_sweep && was_given(self, "trace"))
        refuse(state,
               "--trace is for one simulation; give a point's values as flags and with --set");
    return is_sweep;
}

static void check_data_flags(const struct argp_state *state, const parser *self) {
    const tg_training_options *options = &self->arguments.options;
    int sources = 0;
    while (options->data.sources[sources]) sources++;
    if (options->data.mix.count > 0 && options->data.mix.count != sources)
        refuse(state, "--mix has %d weights, but there are %d different --data; give one for each",
               options->data.mix.count, sources);
    if (options->data.held_out > 0 && options->validation)
        refuse(state, "give --val or --hold-out, not both");
    if (self->command == TG_COMMAND_PREVIEW && sources == 0) refuse(state, "--data is needed");
    if (self->arguments.system_prompt && !self->arguments.chats) refuse(state, "--system needs --chat");
}

static void check_lora_flags(const struct argp_state *state, const parser *self) {
    static const char *const details[] = {"lora-alpha", "lora-dropout", "lora-targets"};
    const tg_lora_options *lora = &self->arguments.options.changes.lora;
    for (size_t i = 0; i < TG_LENGTH(details); i++)
        if (lora->rank == 0 && was_given(self, details[i]))
            refuse(state, "--%s needs --lora RANK", details[i]);
    if (was_given(self, "lora-alpha") && lora->alpha == 0)
        refuse(state, "--lora-alpha must be above 0, or the adapters would have no effect");
}

/* Checks the flags against each other, and fills in the defaults that depend on other flags. */
static void reconcile(const struct argp_state *state, parser *self) {
    tg_training_options *options = &self->arguments.options;
    tg_optimizer_options *optimizer = &options->optimizer;
    bool is_sgd = optimizer->kind == TG_SGD;
    if (self->command & (EVAL | GENERATE | TOKENIZE | EXPORT) && !was_given(self, "model"))
        refuse(state, "--model is needed: the folder of a model, a run or a checkpoint");
    if (self->command == TG_COMMAND_EXPORT && !options->out) refuse(state, "--out DIR is needed");
    if (options->resume_step && !options->out)
        refuse(state, "--resume-from needs the run's folder as --out");
    if (self->command == TG_COMMAND_REPORT && !self->arguments.report.trace)
        refuse(state, "a trace is needed; 'tilegrad train --trace FILE' writes one");
    if (self->command == TG_COMMAND_TOKENIZE && !(options->data.sources[0] && options->out))
        refuse(state, "--data TEXT and --out FILE.npy are needed");
    check_flags_of_program(state, self);
    tg_simulation_options *simulation = &self->arguments.simulation;
    if (!simulation->machine &&
        (self->command == TG_COMMAND_SIMULATE || simulation->gpu_ids || simulation->change_count))
        refuse(state, "--machine is needed: a file, or one of " TG_SHIPPED_MACHINES);
    if (self->command == TG_COMMAND_SIMULATE && was_given(self, "trace-steps"))
        refuse(state, "a simulation traces the steps that it measures; give --measure");
    if (simulation->steps > MOST_MEASURED_STEPS)
        refuse(state, "--measure is at most %d", MOST_MEASURED_STEPS);
    simulation->seed = (uint64_t)options->seed;
    simulation->trace = options->trace;
    if (was_given(self, "steps") && was_given(self, "epochs"))
        refuse(state, "give --steps or --epochs, not both");
    if (was_given(self, "trace-steps") && !options->trace)
        refuse(state, "--trace-steps needs --trace FILE");
    if (!is_sgd && optimizer->momentum > 0) refuse(state, "--momentum needs --optimizer sgd");
    if (optimizer->nesterov && optimizer->momentum == 0)
        refuse(state, "--nesterov needs --optimizer sgd and a --momentum");
    if (is_sgd && (was_given(self, "beta1") || was_given(self, "beta2")))
        refuse(state, "--beta1 and --beta2 are not for --optimizer sgd, which takes --momentum");
    if (!was_given(self, "weight-decay"))
        optimizer->weight_decay = tg_optimizer_defaults(optimizer->kind, 0).weight_decay;
    tg_given_flags given = {was_given, self};
    if (self->command == TG_COMMAND_TRAIN) tg_inherit_training_flags(options, given);
    if (self->command == TG_COMMAND_EVAL) tg_inherit_evaluation_flags(options, given);
    if (self->command == TG_COMMAND_PREVIEW) tg_inherit_training_flags(options, given);
    check_lora_flags(state, self);
    check_data_flags(state, self);
    self->arguments.export.has_dtype = was_given(self, "dtype");
}

/* The last of a repeated flag wins, but for --val that would drop the earlier files unnoticed. */
static void refuse_second_validation(const struct argp_state *state, const parser *self, size_t index, const char *text) {
    const char *earlier = self->arguments.options.validation;
    if (flags[index].offset == OPTION(validation) && earlier && strcmp(earlier, text) != 0)
        refuse(state, "--val is given twice, as %s and %s; put both, or links to them, in one folder", earlier, text);
}

static error_t parse_flag(int key, char *text, struct argp_state *state) {
    parser *self = state->input;
    size_t index = (size_t)key - FIRST_KEY;
    if (index < TG_LENGTH(flags)) {
        refuse_second_validation(state, self, index, text);
        self->given[index] = true;
        tg_note_flag(flags[index].name, text);
        if (self->command == TG_COMMAND_SIMULATE)
            add_use(state, &self->arguments.sweep, (tg_flag_use){flags[index].name, text});
        store(state, &flags[index], text, (char *)&self->arguments + flags[index].offset);
    } else if (key == ARGP_KEY_ARG && self->command == TG_COMMAND_REPORT) {
        tg_report_options *report = &self->arguments.report;
        if (report->other_trace) refuse(state, "give one trace, or two to compare, not more");
        *(report->trace ? &report->other_trace : &report->trace) = text;
    } else if (key == ARGP_KEY_ARG) {
        refuse(state, "'%s' follows no flag; --help lists them", text);
    } else if (key == ARGP_KEY_END) {
        if (self->command != TG_COMMAND_SIMULATE || !reconcile_sweep(state, self))
            reconcile(state, self);
    } else {
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

tg_arguments tg_parse_flags(tg_command_id command, const char *summary, int argc, char **argv) {
    struct argp_option options[TG_LENGTH(flags) + 1] = {0}, *next = options;
    for (size_t i = 0; i < TG_LENGTH(flags); i++)
        if (flags[i].commands & command)
            *next++ = (struct argp_option){.name = flags[i].name,
                                           .key = flags[i].name ? FIRST_KEY + (int)i : 0,
                                           .arg = flags[i].placeholder,
                                           .doc = flags[i].help};
    parser self = {.command = command,
                   .arguments = {.options = tg_training_defaults(),
                                 .sampling = tg_sampling_defaults(), .previewed = 3,
                                 .simulation.steps = 4}};
    argp_err_exit_status = TG_EXIT_USAGE;
    struct argp description = {.options = options,
                               .parser = parse_flag,
                               .doc = summary,
                               .args_doc = command == TG_COMMAND_REPORT ? "TRACE [TRACE]" : NULL};
    tg_note_command(argv[0]);
    argp_parse(&description, argc, argv, 0, NULL, &self);
    return self.arguments;
}

bool tg_command_has_flag(tg_command_id command, const char *name, bool *is_switch) {
    for (const flag *which = flags; which < flags + TG_LENGTH(flags); which++) {
        if (!which->name || !(which->commands & command) || strcmp(which->name, name) != 0)
            continue;
        *is_switch = !which->placeholder;
        return true;
    }
    return false;
}
