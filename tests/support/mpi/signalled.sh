#!/usr/bin/env bash
# signalled.sh SIGNAL FILE COMMAND...: becomes the command, which gets the signal once FILE has text.
set -euo pipefail
(
    until [[ -s $2 ]]; do
        kill -0 $$ 2>/dev/null || exit
        sleep 0.05
    done
    kill -s "$1" $$
) &
exec "${@:3}"
