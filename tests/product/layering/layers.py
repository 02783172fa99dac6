"""Which of the product's folders may depend on which. docs/architecture.md gives the reasons."""

OWN_FILES = "."


def stacked(*layers):
    """Each layer may use those that come before it."""
    return {layer: layers[:position] for position, layer in enumerate(layers)}


def one_layer(*subfolders):
    """These subfolders only sort a folder's files by subject, so all may use one another."""
    parts = (OWN_FILES, *subfolders)
    return dict.fromkeys(parts, parts)


PLANNER_PASSES = ("rewrite", "partition", "lower", "schedule", "memory")

# For each folder that has subfolders: its parts, and what each part may use besides itself. A part
# is a subfolder, or the folder's own files. What it may use is other parts, or single headers by
# their full paths. Anything may include the public headers, as <tilegrad/...>.
LAYERS = {
    "": {
        "include": (),
        "runtime": (),
        "scheduler": ("runtime",),
        "ops": ("runtime",),
        "rand": ("runtime", "ops"),
        "autodiff": ("runtime", "ops"),
        "startup": ("runtime", "scheduler", "ops", "rand", "autodiff"),
        "simulation": ("runtime", "scheduler", "ops", "io", "startup/op_table.h"),
        "io": (),
        "nn": ("io",),
        # The command gets at models only through the public headers.
        "train": (
            "io",
            *(f"nn/checkpoint/{name}.h" for name in ("checkpoints", "folder", "reader", "state")),
        ),
        "cli": (
            "io",
            "train",
            "scheduler/trace/command_line.h",
            "scheduler/trace/output_files.h",
            *(f"scheduler/report/{name}.h" for name in ("report", "document", "table", "template")),
            "simulation/simulation.h",
            "simulation/sweep/sweep.h",
        ),
    },
    "include": stacked("tilegrad"),
    "runtime": stacked("base", "ir", "platform", "memory", "graph", "exec", "api"),
    "runtime/platform": one_layer("gpu"),
    "runtime/exec": one_layer("ranks"),
    "runtime/api": stacked(OWN_FILES, "inspect"),
    "scheduler": {
        "planner": (),
        "trace": (),
        "policy": ("planner", "trace"),
        "report": ("planner", "trace"),
        "placement": ("planner", "trace", "report"),
    },
    "scheduler/planner": {
        "core": (),
        **dict.fromkeys(PLANNER_PASSES, ("core",)),
        "forecast": ("core",),
        OWN_FILES: ("core", *PLANNER_PASSES),
    },
    "scheduler/report": {
        **stacked("reader", "analysis"),
        "export": ("reader", OWN_FILES),
        OWN_FILES: ("reader", "analysis", "export"),
    },
    "simulation": {OWN_FILES: (), "probe": (OWN_FILES,), "simgrid": (OWN_FILES,), "sweep": ()},
    "cli": one_layer("flags", "runs", "sweep"),
    "io": one_layer("tokenizer", "records", "jinja"),
    "nn": {
        "modules": (),
        "layers": ("modules",),
        "optim": ("modules",),
        "checkpoint": ("modules", "optim"),
        "models": ("modules", "layers"),
        "documents": ("models",),
    },
    "nn/models": one_layer("families"),
    "train/data": one_layer("tokenizing"),
    "train": {
        "data": ("train/model.h",),
        "job": (),
        "run": ("data", "job", OWN_FILES),
        OWN_FILES: ("data", "job", "run"),
    },
}

# The subfolders of these are not listed, so that a new op needs no edit outside its own folder.
UNLAYERED = ("ops",)

# The core. Its cycles and folders must stay small, and it may not reach upwards even through the
# public API, which the other folders are free to call.
CORE = ("runtime", "scheduler")
MAX_MODULES_IN_CYCLE = 3
MAX_MODULES_IN_FOLDER = 20

# These know ops only by their descriptors, so their code has no op's name as a string or a symbol.
OP_AGNOSTIC = ("runtime", "scheduler", "autodiff", "simulation")

# Only these top folders may include the headers of such a folder. The others use its public header.
PRIVATE = {"io/tokenizer": ("io", "nn")}

# These may use anything, and the product may use none of them.
NOT_THE_PRODUCT = ("bench", "examples", "tests", "tools")
