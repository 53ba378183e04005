#!/bin/sh
# The arm64 build under qemu, for `make test-arm64`. qemu has neither ptrace nor perf events, so the
# host's build makes the recordings. tests/slow boots a machine for the rest.
case $1 in
record | try) exec "@BUILD@/hotweld" "$@" ;;
esac
exec /usr/bin/qemu-aarch64 -cpu neoverse-n1 -L "@BUILD@/arm64/sysroot" -0 "$0" \
    "@BUILD@/arm64/hotweld" "$@"
