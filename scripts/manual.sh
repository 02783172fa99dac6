#!/usr/bin/env bash
# Writes the man page from the command's own help.
#
#   manual.sh COMMAND PAGE
set -euo pipefail
command=$1
page=$2
export LC_ALL=C ARGP_HELP_FMT=rmargin=1000,opt-doc-col=60

# Escapes what roff would interpret: backslashes, hyphens, quotes and a line's first dot.
as_text() {
    sed -e 's/\\/\\e/g' -e 's/-/\\-/g' -e "s/'/\\\\(aq/g" -e 's/^\( *\)\./\1\\\&./'
}

describe() {
    echo ".SS \"tilegrad $1\""
    "$command" "$1" --help | grep -v -e '^$' -e '--help ' -e '--usage ' | as_text |
        sed -E -e 's/^Usage: (.*)/.B \1\n.PP/' -e 's/^ ([^ ].*)/.PP\n.I \1/' \
            -e 's/^ +(\\-\\-[^ =]+)(=[^ ]+)? +/.TP\n\\fB\1\\fI\2\\fR\n/'
}

{
    cat <<ROFF
.TH TILEGRAD 1 "" "$("$command" --version)"
.SH NAME
tilegrad \\- train neural networks on a task graph
.SH SYNOPSIS
.B tilegrad
.IR COMMAND " [" OPTION ...]
.SH DESCRIPTION
tilegrad plans a whole training step, and runs it as tasks on the cores and GPUs that the job was given.
Results go to standard output, and progress and errors to standard error.
.SH COMMANDS
ROFF
    for name in $("$command" --help | sed -n 's/^  \([a-z]*\) .*/\1/p'); do describe "$name"; done
    cat <<'ROFF'
.SH EXIT STATUS
0 for success, 1 for a failure, and 2 for wrong usage.
.SH ENVIRONMENT
.TP
.B TILEGRAD_ISA
baseline, avx2 or avx512: lowers the instruction set of the CPU kernels.
.TP
.B CUDA_VISIBLE_DEVICES
The GPUs that may be used.
.TP
.B TMPDIR
Holds a few small files while the workers start.
.SH SEE ALSO
The manual is in share/doc/tilegrad, under the prefix that tilegrad is installed in.
ROFF
} >"$page.new"
mv "$page.new" "$page"
