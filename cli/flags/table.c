/* Every flag: the commands that take it, the kind of its value, the field of tg_arguments that it
 * sets, and its help. A new flag is a row here. */
#include "cli/flags/table.h"

#include <string.h>

#include "io/support.h"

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
    ALL = COMPUTE | TG_COMMAND_INFO
};

static const char *const dtype_names[] = {"f32", "bf16", NULL};
static const char *const stored_dtype_names[] = {"f32", "bf16", "f16", NULL};

const tg_flag tg_flags[] = {
    {"config", "FILE", TRAIN, TEXT, offsetof(tg_arguments, config),
     .help = "Take flags from a JSON object, or from a run's run.json to repeat that run. Flags on "
             "the command line win"},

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
     .help = "For a classifier, fashion-mnist (default) or a folder of IDX files or of x.npy and "
             "y.npy. For a transformer, records (JSON Lines, JSON, Parquet), text, tokens (.bin, "
             ".npy) or a folder of them, and it may be repeated. Or synthetic"},
    {"data", "TEXT", TOKENIZE, SOURCE, OPTION(data.sources),
     .help = "A file of text or of records of text, or a folder of them"},
    {"mix", "A,B", TRAIN, WEIGHTS, OPTION(data.mix),
     .help = "The weight of each --data, as in 0.7,0.3 (default: their sizes)"},
    {"field", "KEY", WITH_DATA | TOKENIZE, TEXT, OPTION(data.rendering.field),
     .help = "The key of a record's text or messages (default: recognized)"},
    {"train-on", "PART", WITH_DATA, CHOICE, OPTION(data.rendering.train_on),
     .choices = tg_trained_part_names,
     .help = "Of conversations and pairs: assistant (default) or all"},
    {"too-long", "RULE", WITH_DATA, CHOICE, OPTION(data.too_long), .choices = tg_long_example_names,
     .help = "For an example that is longer than --seq: refuse (default), skip or cut"},
    {"hold-out", "SHARE", WITH_DATA, SHARE, OPTION(data.held_out),
     .help = "Validate on this share of the data, such as 5%, and train on the rest"},
    {"out", "FILE", TOKENIZE, TEXT, OPTION(out), .help = "The new .npy file"},
    {"val", "DATA", TRAIN, TEXT, OPTION(validation),
     .help = "Validation data (default: any held-out files in the data's folder)"},
    {"batch", "N", WITH_DATA, COUNT, OPTION(batch), .least = 1,
     .help = "Samples per step (default 128, or 8 for a transformer)"},
    {"seq", "N", WITH_DATA, COUNT, OPTION(seq), .least = 1,
     .help = "Tokens per sample (default: the model's context, up to 1024, or up to 4096 if an "
             "example needs that)"},
    {"seed", "N", COMPUTE, COUNT, OPTION(seed),
     .help = "Seed of the weights, the order, dropout, sampling and synthetic data (default 0)"},
    {"no-shuffle", NULL, TRAIN, SWITCH_OFF, OPTION(shuffle),
     .help = "Take the samples in their order"},
    {"samples", "N", PREVIEW, COUNT, offsetof(tg_arguments, previewed), .least = 1,
     .help = "Show the first N documents (default 3)"},
    {"json", NULL, PREVIEW, SWITCH_ON, offsetof(tg_arguments, json),
     .help = "Print a JSON list, with each document's ids and which of them are trained"},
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
    {"chat", NULL, GENERATE, SWITCH_ON, offsetof(tg_arguments, chats),
     .help = "Answer through the model's chat template. With no --prompt, the message comes from "
             "standard input, and a terminal gets a conversation"},
    {"system", "TEXT", GENERATE, ANY_TEXT, offsetof(tg_arguments, system_prompt),
     .help = "With --chat, a system message"},
    {"tokens", "N", GENERATE, COUNT, offsetof(tg_arguments, sampling.tokens), .least = 1,
     .help = "Add at most N tokens (default: the model's, or 100, or 1024 with --chat)"},
    {"temperature", "T", GENERATE, NUMBER, offsetof(tg_arguments, sampling.temperature),
     .help = "Divides the logits; 0 always takes the likeliest token (default: the model's, or 1)"},
    {"top-k", "K", GENERATE, COUNT, offsetof(tg_arguments, sampling.top_k),
     .help = "Draw among the K likeliest tokens; 0 is all (default: the model's, or 0)"},
    {"top-p", "P", GENERATE, PROBABILITY, offsetof(tg_arguments, sampling.top_p),
     .help = "Draw among the fewest tokens that have this much probability (default: the model's, "
             "or 1)"},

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
    {"warmup", "N", TRAIN, WARMUP, offsetof(tg_arguments, options),
     .help = "Raise the rate over the first N steps, or over a share of the run such as 5% "
             "(default 0)"},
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
    {"cpus", "N", ALL | TOKENIZE | EXPORT, SMALL_COUNT, OPTION(runtime.cpus),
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
     .help = "Also write a page with a timeline, or with the runs' curves, which works offline"},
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

const size_t tg_flag_count = TG_LENGTH(tg_flags);
_Static_assert(TG_LENGTH(tg_flags) <= TG_MOST_FLAGS, "the parser has room for every flag");

const tg_flag *tg_find_flag(unsigned commands, const char *name) {
    for (const tg_flag *which = tg_flags; which < tg_flags + tg_flag_count; which++)
        if (which->name && which->commands & commands && strcmp(which->name, name) == 0)
            return which;
    return NULL;
}
