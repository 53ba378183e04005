#!/usr/bin/env bash
# Takes running servers through the manual's steps, twice: record, optimize, run, compare. The
# second round records the optimized server. Takes under two minutes for each, on an idle machine.
# usage: bench/servers.sh [NAME...]     where each NAME is a script in bench/servers
set -euo pipefail
here=$(dirname "$(realpath "$0")")
PATH=$(dirname "$(realpath "${HOTWELD:-$here/../build/hotweld}")"):$PATH
(($#)) || set -- postgres redis

show() {
    printf '\n$ %s\n' "$*"
    "$@"
}

record_under_load() {
    "$server" load 11 >/dev/null &
    show hotweld record --pid "$("$server" pid)" --duration 10 -o "$1"
    wait $!
}

# A server that stayed up would run the same files on both sides.
compare() {
    # shellcheck disable=SC2016
    show hotweld compare fast --max-time 25 --throughput "$("$server" figure)" -- \
        sh -c '"$0" start && "$0" load 1 && "$0" stop' "$server"
}

walk() (
    server=$here/servers/$1
    folder=$(mktemp -d -p "${TMPDIR:-/var/tmp}")
    trap '"$server" stop &>/dev/null || true; rm -r "$folder"' EXIT
    chmod 755 "$folder"
    cd "$folder"
    "$server" setup

    show "$server" start
    record_under_load first.data
    "$server" stop
    show hotweld optimize --all -p first.data -o fast
    compare

    show hotweld run fast -- "$server" start
    record_under_load second.data
    "$server" stop
    show hotweld optimize --all -p first.data second.data -o fast
    compare
)

for name; do
    walk "$name"
done
