// Uses libhotweld through its public header alone, for test_library.py, which supplies the files
// and judges the outputs. The argument names a scenario.
#include <hotweld/hotweld.h>

#include <assert.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define OK(call) expect(call, 0, "", __LINE__)
#define FAILS(call, cause, clue) expect(call, HOTWELD_ERR_##cause, clue, __LINE__)

static const struct hotweld_write_opts as_yaml = {sizeof as_yaml, 0, HOTWELD_FORMAT_YAML};
static const struct hotweld_write_opts as_preagg = {sizeof as_preagg, 0, HOTWELD_FORMAT_PREAGG};

static void expect(struct hotweld_error *error, unsigned cause, const char *clue, int line)
{
    const char *message = error ? hotweld_error_message(error) : "";
    if ((error ? hotweld_error_cause(error) : 0) != cause || !strstr(message, clue)) {
        fprintf(stderr, "line %d: unexpected outcome '%s'\n", line, message);
        abort();
    }
    hotweld_error_free(error);
}

static void *load(const char *path, size_t *size)
{
    FILE *file = fopen(path, "rb");
    assert(file && fseek(file, 0, SEEK_END) == 0);
    *size = (size_t)ftell(file);
    void *data = malloc(*size);
    assert(fseek(file, 0, SEEK_SET) == 0 && fread(data, 1, *size, file) == *size);
    fclose(file);
    return data;
}

static void print_warning(void *stream, const char *message)
{
    fprintf(stream, "%s\n", message);
}

static struct hotweld_job *open_job(const char *binary)
{
    struct hotweld_job_opts opts = {.size = sizeof opts, .warn = print_warning, .user = stdout};
    struct hotweld_job *job;
    OK(hotweld_job_open(binary, &opts, &job));
    return job;
}

static struct hotweld_job *attributed(const char *binary, const char *profile)
{
    struct hotweld_job *job = open_job(binary);
    OK(hotweld_job_read(job, profile));
    OK(hotweld_job_attribute(job));
    return job;
}

static void convert(void)
{
    struct hotweld_job *job = open_job("program");
    size_t size;
    char *text = load("input", &size), *name = strdup("a copy");
    OK(hotweld_job_read_memory(job, name, text, size));
    free(text);
    free(name);
    OK(hotweld_job_read(job, "input"));
    OK(hotweld_job_attribute(job));
    OK(hotweld_job_write(job, &as_yaml, "out.yaml"));
    OK(hotweld_job_write_memory(job, NULL, &text, &size));
    assert(strlen(text) == size);
    fputs(text, stdout);
    free(text);
    hotweld_job_close(job);
}

static void add_counted(void)
{
    size_t traces_size, samples_size;
    struct hotweld_trace *traces = load("traces", &traces_size);
    struct hotweld_sample *samples = load("samples", &samples_size);
    struct hotweld_job *job = open_job("program");
    OK(hotweld_job_add_traces(job, traces, traces_size / sizeof *traces, 0x70000000));
    OK(hotweld_job_add_samples(job, samples, samples_size / sizeof *samples, 0x70000000));
    free(traces);
    free(samples);
    OK(hotweld_job_attribute(job));
    OK(hotweld_job_write(job, NULL, "out.fdata"));
    hotweld_job_close(job);
}

static void merge(void)
{
    struct hotweld_merge *sum;
    size_t size;
    char *text = load("input", &size);
    OK(hotweld_merge_open(NULL, &sum));
    FAILS(hotweld_merge_read(sum, "input", -1), USAGE, "weight");
    OK(hotweld_merge_read_memory(sum, "a copy", text, size, 3));
    free(text);
    OK(hotweld_merge_read(sum, "input", 1));
    FAILS(hotweld_merge_write(sum, "./input"), USAGE, "would replace the input");
    OK(hotweld_merge_write(sum, "out"));
    FAILS(hotweld_merge_read(sum, "input", 1), USAGE, "has been ended");
    OK(hotweld_merge_write_memory(sum, &text, &size));
    fwrite(text, 1, size, stdout);
    free(text);
    hotweld_merge_close(sum);
}

static void remap(void)
{
    struct hotweld_job *old = attributed("program", "input"), *job = open_job("rebuilt");
    FAILS(hotweld_job_remap(old, NULL), USAGE, "only fdata or YAML");
    OK(hotweld_job_write(old, &as_yaml, "old.yaml"));
    OK(hotweld_job_remap(job, old));
    hotweld_job_close(old);
    OK(hotweld_job_write(job, NULL, "from-binary"));
    hotweld_job_close(job);

    job = attributed("rebuilt", "old.yaml");
    FAILS(hotweld_job_write(job, NULL, "stale"), MISMATCH, "another build");
    FAILS(hotweld_job_write(job, NULL, "stale"), USAGE, "can only be closed");
    hotweld_job_close(job);

    job = attributed("rebuilt", "old.yaml");
    OK(hotweld_job_remap(job, NULL));
    FAILS(hotweld_job_write(job, &as_preagg, "stale"), USAGE, "pre-aggregated");
    OK(hotweld_job_write(job, NULL, "from-yaml"));
    hotweld_job_close(job);
}

static void misuse(void)
{
    struct hotweld_job *job = NULL;
    FAILS(hotweld_job_open("absent", NULL, &job), SYSTEM, "absent: No such file");
    FAILS(hotweld_job_open("input", NULL, &job), FORMAT, "not an ELF file");
    hotweld_job_close(job);

    job = open_job("program");
    FAILS(hotweld_job_find_bias(job, 0, 1 << 30, &(uint64_t){0}), MISMATCH, "no code at");
    FAILS(hotweld_job_write(job, NULL, "out"), USAGE, "hotweld_job_attribute() must come first");
    FAILS(hotweld_job_add_traces(job, &(struct hotweld_trace){.count = -1}, 1, 0), USAGE, "-1");
    OK(hotweld_job_read(job, "input"));
    OK(hotweld_job_attribute(job));
    FAILS(hotweld_job_attribute(job), USAGE, "has been ended");
    FAILS(hotweld_job_write(job, NULL, "program"), USAGE, "would replace the input");
    FAILS(hotweld_job_write(job, NULL, "/dev/full"), SYSTEM, "No space left");
    FAILS(hotweld_job_write(job, &(struct hotweld_write_opts){sizeof as_yaml, 0, 9}, "out"), USAGE,
          "no format 9");
    OK(hotweld_job_write(job, NULL, "out"));
    hotweld_job_close(job);

    job = open_job("program");
    FAILS(hotweld_job_read_memory(job, "text", "T 1 2\n", 6), FORMAT, "text:1:");
    FAILS(hotweld_job_attribute(job), USAGE, "can only be closed");
    hotweld_job_close(job);

    job = open_job("program");
    OK(hotweld_job_add_stack(job, &(struct hotweld_branch){1L << 40, 1L << 41}, 1, 0));
    FAILS(hotweld_job_attribute(job), MISMATCH, "has no counts in the code of program");
    hotweld_job_close(job);
}

static void other_headers(void)
{
    struct hotweld_job *job;
    struct {
        struct hotweld_job_opts known;
        uint64_t later;
    } newer = {{.size = sizeof newer}};
    OK(hotweld_job_open("program", &newer.known, &job));
    hotweld_job_close(job);
    newer.later = 1;
    FAILS(hotweld_job_open("program", &newer.known, &job), USAGE, "newer than");

    struct hotweld_job_opts older = {offsetof(struct hotweld_job_opts, warn), .debug_file = "junk"};
    OK(hotweld_job_open("program", &older, &job));
    hotweld_job_close(job);
    older.flags = 1 << 20;
    FAILS(hotweld_job_open("program", &older, &job), USAGE, "flags 0x100000");
    FAILS(hotweld_job_open("program", &(struct hotweld_job_opts){0}, &job), USAGE, "size of 0");
    puts(hotweld_version());
}

static void *convert_to(void *path)
{
    struct hotweld_job *job = attributed("program", "input");
    OK(hotweld_job_write(job, &as_yaml, path));
    hotweld_job_close(job);
    return NULL;
}

static void side_by_side(void)
{
    static char paths[][2] = {"0", "1", "2", "3"};
    pthread_t threads[4];
    for (int i = 0; i < 4; i++)
        assert(pthread_create(&threads[i], NULL, convert_to, paths[i]) == 0);
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
}

static void by_source(void)
{
    static const char *const paths[] = {"llvm", "gcc", "pprof"};
    struct hotweld_job *job = open_job("program");
    OK(hotweld_job_read(job, "input"));
    OK(hotweld_job_attribute(job));
    for (uint32_t i = 0; i < 3; i++) {
        struct hotweld_write_opts opts = {sizeof opts, 0, HOTWELD_FORMAT_LLVM + i, 3};
        OK(hotweld_job_write(job, &opts, paths[i]));
    }
    hotweld_job_close(job);
}

static void print_outcome(void *stream, const struct hotweld_outcome *outcome)
{
    fprintf(stream, "%s %.2f %d\n", outcome->path, outcome->share, outcome->hot_bytes > 0);
}

static void optimize(void)
{
    struct hotweld_job *job = attributed("program", "input");
    FAILS(hotweld_job_optimize(job, "program"), USAGE, "would replace");
    FAILS(hotweld_job_optimize(job, "no/folder"), SYSTEM, "no/folder");
    OK(hotweld_job_optimize(job, "from-job"));
    OK(hotweld_job_write(job, NULL, "out.fdata"));
    hotweld_job_close(job);

    const char *const profiles[] = {"input", "out.fdata"}, *const recording = "perf.data";
    struct hotweld_optimize_opts opts = {sizeof opts, .outcome = print_outcome, .user = stdout};
    opts.flags = HOTWELD_OPTIMIZE_NO_HUGE_PAGES;
    OK(hotweld_optimize("program", profiles, 2, &opts, "from-files"));
    OK(hotweld_optimize_all(&recording, 1, &opts, "fast"));
    FAILS(hotweld_optimize("program", profiles, 0, NULL, "never"), USAGE, "no profile");
    opts.flags = HOTWELD_OPTIMIZE_FUNCTION_ORDER;
    opts.outcome = NULL;
    OK(hotweld_optimize("program", profiles, 1, &opts, "order"));
}

static void examine(void)
{
    struct hotweld_job *job = attributed("program", "samples");
    char *text;
    size_t size;
    double overlap;
    OK(hotweld_job_report(job, HOTWELD_REPORT_JSON, 3, &text, &size));
    OK(hotweld_job_infer(job));
    OK(hotweld_job_write(job, NULL, "inferred"));
    hotweld_job_close(job);
    OK(hotweld_overlap("input", "inferred", "program", &overlap));
    printf("%.4f\n%s", overlap, text);
    free(text);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } scenarios[] = {
        {"convert", convert}, {"add_counted", add_counted},     {"merge", merge},
        {"remap", remap},     {"other_headers", other_headers}, {"side_by_side", side_by_side},
        {"misuse", misuse},   {"by_source", by_source},         {"optimize", optimize},
        {"examine", examine},
    };
    for (size_t i = 0; argc == 2 && i < sizeof scenarios / sizeof *scenarios; i++)
        if (strcmp(argv[1], scenarios[i].name) == 0) {
            scenarios[i].run();
            return 0;
        }
    return 1;
}
