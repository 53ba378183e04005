// The user-space half of a collector. It takes branch stacks from standard input, as an eBPF
// program might pass them through a ring buffer, and writes a profile for llvm-bolt.
//
//     cc collect.c $(pkg-config --cflags --libs hotweld) -o collect
//     collect BINARY MAPPING_START MAPPING_OFFSET OUT.fdata <stacks
//
// The start and offset, in hex, are those of the binary's executable mapping in /proc/PID/maps.
#include <hotweld/hotweld.h>

#include <stdio.h>
#include <stdlib.h>

enum { DEPTH = 32 };

static void print_warning(void *user, const char *message)
{
    fprintf(user, "collect: warning: %s\n", message);
}

static void check(struct hotweld_error *error)
{
    if (!error)
        return;
    fprintf(stderr, "collect: %s\n", hotweld_error_message(error));
    hotweld_error_free(error);
    exit(EXIT_FAILURE);
}

int main(int argc, char **argv)
{
    if (argc != 5) {
        fputs("usage: collect BINARY MAPPING_START MAPPING_OFFSET OUT.fdata <stacks\n", stderr);
        return EXIT_FAILURE;
    }
    struct hotweld_job_opts opts = {.size = sizeof opts, .warn = print_warning, .user = stderr};
    struct hotweld_job *job;
    check(hotweld_job_open(argv[1], &opts, &job));

    uint64_t start = strtoull(argv[2], NULL, 16), offset = strtoull(argv[3], NULL, 16), bias;
    check(hotweld_job_find_bias(job, start, offset, &bias));

    struct hotweld_branch stack[DEPTH]; // the newest first; unused entries are zero
    while (fread(stack, sizeof stack, 1, stdin) == 1)
        check(hotweld_job_add_stack(job, stack, DEPTH, bias));

    check(hotweld_job_attribute(job));
    check(hotweld_job_write(job, NULL, argv[4]));
    hotweld_job_close(job);
    return EXIT_SUCCESS;
}
