# shellcheck shell=bash
# Completion for bash. Commands and flags come from the command's own help.

# The words that a flag's value may be, besides a path.
_tilegrad_values() {
    case $2 in
    --model) echo mlp cnn gpt-mini gpt2 gpt2-medium gpt2-large gpt2-xl llama-8b llama-70b qwen2.5-7b ;;
    --data) echo fashion-mnist synthetic ;;
    --machine) echo 8xh100 4xa100-pcie mixed workstation 64-cores ;;
    --dtype) echo f32 bf16 ;;
    --step | --resume-from) echo best last ;;
    --train-on) echo assistant all ;;
    --too-long) echo refuse skip cut ;;
    --optimizer) echo sgd adam adamw ;;
    --schedule) echo constant linear cosine wsd ;;
    --sched) "$1" info --cpus 1 --gpus 0 2>/dev/null | sed -n 's/^schedulers://p' ;;
    esac
}

_tilegrad() {
    local command=${1/#\~\//$HOME/} word=$2 flag=$3 help words
    # bash cuts --flag=value into three words.
    [[ $flag != = ]] || flag=${COMP_WORDS[COMP_CWORD - 2]}
    [[ $word != = ]] || word=''
    if ((COMP_CWORD == 1)); then
        words=$("$command" --help 2>/dev/null | sed -n 's/^  \([a-z]*\) .*/\1/p')" --help --version"
    else
        help=$("$command" "${COMP_WORDS[1]}" --help 2>/dev/null)
        if [[ $flag == --* && $help == *" $flag="* ]]; then
            words=$(_tilegrad_values "$command" "$flag")
        elif [[ $word == -* || ${help%%$'\n'*} == *'OPTION...]' ]]; then
            words=$(sed -n 's/^ \{2,6\}\(-., \)\?\(--[a-z0-9-]*\).*/\2/p' <<<"$help")
        fi
    fi
    mapfile -t COMPREPLY < <(compgen -W "${words-}" -- "$word")
}

# Where no word fits, bash offers paths.
complete -o default -F _tilegrad tilegrad
