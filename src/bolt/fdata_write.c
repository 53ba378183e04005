// fdata is mostly names, so each is escaped once.
#include "base/parts.h"
#include "bolt/formats.h"

// The digit that opens a location: this for one outside all symbols, and the next for one inside.
enum space { CODE = '0', DATA = '3' };

static const char UNKNOWN[] = "[unknown]";

// A backslash goes before whatever would end a word, and before itself.
static const char SPECIAL[] = " \\\t\r\n";

enum { LINES_IN_A_PART = 4096 };

struct writer {
    const struct hw_profile *profile;
    struct hw_buf escaped; // the names, end to end, UNKNOWN first
    hw_u64_vec starts;     // where each of them begins, and where the last ends
};

static void writer_free(struct writer *writer)
{
    hw_buf_free(&writer->escaped);
    hw_vec_free(&writer->starts);
}

void hw_fdata_put_word(struct hw_buf *text, const char *name)
{
    for (;; name++) {
        size_t plain = strcspn(name, SPECIAL);
        hw_buf_put(text, name, plain);
        name += plain;
        if (!*name)
            return;
        hw_buf_put(text, (char[]){'\\', *name}, 2);
    }
}

static hw_error *escape_names(struct writer *writer, const struct hw_profile *profile)
{
    HW_TRY(hw_vec_push(&writer->starts, 0));
    hw_buf_puts(&writer->escaped, UNKNOWN);
    HW_EACH (name, &profile->funcs.items) {
        HW_TRY(hw_vec_push(&writer->starts, writer->escaped.size));
        hw_fdata_put_word(&writer->escaped, name->text);
    }
    HW_TRY(hw_vec_push(&writer->starts, writer->escaped.size));
    return hw_buf_check(&writer->escaped);
}

static struct hw_string name_of(const struct writer *writer, struct hw_location location)
{
    const uint64_t *start = &writer->starts.at[location.func == HW_NONE ? 0 : location.func + 1];
    return (struct hw_string){writer->escaped.data + start[0], start[1] - start[0]};
}

static void put_location(const struct writer *writer, struct hw_buf *text, enum space space,
                         struct hw_location location)
{
    struct hw_string name = name_of(writer, location);
    hw_buf_put(text, (char[]){(char)(space + (location.func != HW_NONE)), ' '}, 2);
    hw_buf_put(text, name.text, name.size);
    hw_buf_putc(text, ' ');
    hw_buf_hex(text, location.offset);
    hw_buf_putc(text, ' ');
}

static void put_count(struct hw_buf *text, uint64_t count, char end)
{
    hw_buf_decimal(text, count);
    hw_buf_putc(text, end);
}

// llvm-bolt takes the headers only in this order, though perf2bolt writes them in the other.
static void put_headers(const struct hw_profile *profile, struct hw_buf *text)
{
    if (profile->kind == HW_PROFILE_SAMPLES) {
        hw_buf_puts(text, "no_lbr");
        HW_EACH (event, &profile->events.items) {
            hw_buf_putc(text, ' ');
            hw_fdata_put_word(text, event->text);
        }
        hw_buf_putc(text, '\n');
    }
    if (profile->is_translated)
        hw_buf_puts(text, "boltedcollection\n");
}

// `line` counts through the branches, the samples and the memory records.
static void put_line(const struct writer *writer, struct hw_buf *text, size_t line)
{
    const struct hw_profile *profile = writer->profile;
    if (line < profile->branches.count) {
        const struct hw_branch_record *branch = &profile->branches.at[line];
        put_location(writer, text, CODE, branch->from);
        put_location(writer, text, CODE, branch->to);
        put_count(text, branch->mispredicts, ' ');
        put_count(text, branch->count, '\n');
        return;
    }
    line -= profile->branches.count;
    if (line < profile->samples.count) {
        put_location(writer, text, CODE, profile->samples.at[line].at);
        put_count(text, profile->samples.at[line].count, '\n');
    } else {
        const struct hw_memory_record *access = &profile->memory.at[line - profile->samples.count];
        put_location(writer, text, DATA, access->code);
        put_location(writer, text, DATA, access->data);
        put_count(text, access->count, '\n');
    }
}

static hw_error *put_lines(void *writer, size_t first, size_t end, struct hw_buf *text)
{
    for (size_t line = first; line < end; line++)
        put_line(writer, text, line);
    return NULL;
}

hw_error *hw_fdata_write(const struct hw_profile *profile, const struct hw_env *env,
                         struct hw_buf *text)
{
    HW_SCOPED(writer_free) struct writer writer = {profile};
    HW_TRY(escape_names(&writer, profile));
    put_headers(profile, text);
    size_t lines = hw_profile_record_count(profile);
    return hw_put_parts(text, env, lines, LINES_IN_A_PART, put_lines, &writer);
}
