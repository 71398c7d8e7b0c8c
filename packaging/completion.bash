# shellcheck shell=bash
# Completion for damson. Commands and options come from "damson --help".

# Usage: _damson_options PROGRAM COMMAND
# Those on the command's usage line, and those under "Options of COMMAND:".
_damson_options() {
    "$1" --help | awk -v command="$2" '
        /^[^ ]/ { listed = $0 == "Options of " command ":" }
        listed && $1 ~ /^--/ { print $1 }
        $1 == "damson" && $2 == command {
            for (; match($0, /--[a-z-]+/); $0 = substr($0, RSTART + RLENGTH))
                print substr($0, RSTART, RLENGTH)
        }'
}

_damson() {
    local program=$1 word=$2 previous=$3 choices
    if [ "$COMP_CWORD" = 1 ]; then
        choices="$("$program" --help | awk '/^  damson [a-z]/ { print $2 }') --help --version"
    elif [ "$previous" = --date-order ]; then
        choices="dmy mdy ymd"
    elif [[ $word == -* ]]; then
        choices="$(_damson_options "$program" "${COMP_WORDS[1]}") --help"
    else
        return # the shell offers files
    fi
    mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}

complete -o default -F _damson damson
