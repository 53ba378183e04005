#!/bin/sh
# The arm64 build under qemu, for `make test-arm64`. qemu has no ptrace, perf events or subreapers,
# so the host's build records and measures. tests/slow boots a machine for those commands.
case $1 in
record | try | compare) exec "@BUILD@/hotweld" "$@" ;;
esac
exec /usr/bin/qemu-aarch64 -cpu neoverse-n1 -L "@BUILD@/arm64/sysroot" -0 "$0" \
    "@BUILD@/arm64/hotweld" "$@"
