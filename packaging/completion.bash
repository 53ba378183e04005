# shellcheck shell=bash
# Bash completion for hotweld. It reads the program's own help, so it fits any version.
# Where it has nothing to offer, bash completes file names.

_hotweld_candidates() {
    local program=$1 word=$2 previous=$3 command=${COMP_WORDS[1]}
    if ((COMP_CWORD == 1)); then
        "$program" --help | awk '/^  [a-z]/ { print $1 } END { print "--help\n--version" }'
    elif [[ " ${COMP_WORDS[*]:0:COMP_CWORD} " == *' -- '* ]]; then
        return
    else
        "$program" "$command" --help | awk -v word="$word" -v previous="$previous" '
            /^  -/ {
                sub(/^  /, ""); sub(/  .*/, ""); gsub(/,/, "")
                for (i = 1; i <= NF; i++) {
                    if (word ~ /^-/ && $i ~ /^-/)
                        print $i
                    if ($i == previous && $NF ~ /\|/)
                        choices = $NF
                }
            }
            END { if (gsub(/\|/, "\n", choices)) print choices }'
    fi
}

_hotweld() {
    local program=${1/#\~/$HOME} word=$2 previous=$3
    [[ $word == = ]] && word=
    [[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD - 2]}
    mapfile -t COMPREPLY < <(
        compgen -W "$(_hotweld_candidates "$program" "$word" "$previous" 2>/dev/null)" -- "$word"
    )
}

complete -o default -F _hotweld hotweld
