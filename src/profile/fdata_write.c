// fdata is mostly names, so each is escaped once.
#include "base/output.h"
#include "profile/formats.h"

// The digit that opens a place: this for one outside all symbols, and the next for one inside.
enum space { CODE = '0', DATA = '3' };

static const char UNKNOWN[] = "[unknown]";

// A backslash goes before whatever would end a word, and before itself.
static const char SPECIAL[] = " \\\t\r\n";

struct writer {
    struct hw_buf *text;
    struct hw_buf escaped; // the names, end to end, UNKNOWN first
    hw_u64_vec starts;     // where each of them begins, and where the last ends
};

static void writer_free(struct writer *writer)
{
    hw_buf_free(&writer->escaped);
    hw_vec_free(&writer->starts);
}

static void put_escaped(struct hw_buf *text, const char *name)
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
        put_escaped(&writer->escaped, name->text);
    }
    HW_TRY(hw_vec_push(&writer->starts, writer->escaped.size));
    return hw_buf_check(&writer->escaped);
}

static struct hw_string name_of(const struct writer *writer, struct hw_place place)
{
    const uint64_t *start = &writer->starts.at[place.func == HW_NONE ? 0 : place.func + 1];
    return (struct hw_string){writer->escaped.data + start[0], start[1] - start[0]};
}

static void put_place(const struct writer *writer, enum space space, struct hw_place place)
{
    struct hw_string name = name_of(writer, place);
    hw_buf_put(writer->text, (char[]){(char)(space + (place.func != HW_NONE)), ' '}, 2);
    hw_buf_put(writer->text, name.text, name.size);
    hw_buf_putc(writer->text, ' ');
    hw_buf_hex(writer->text, place.offset);
    hw_buf_putc(writer->text, ' ');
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
            put_escaped(text, event->text);
        }
        hw_buf_putc(text, '\n');
    }
    if (profile->is_translated)
        hw_buf_puts(text, "boltedcollection\n");
}

hw_error *hw_fdata_write(const struct hw_profile *profile, struct hw_buf *text)
{
    HW_SCOPED(writer_free) struct writer writer = {.text = text};
    HW_TRY(escape_names(&writer, profile));
    put_headers(profile, text);
    HW_EACH (branch, &profile->branches) {
        put_place(&writer, CODE, branch->from);
        put_place(&writer, CODE, branch->to);
        put_count(text, branch->mispredicts, ' ');
        put_count(text, branch->count, '\n');
        HW_TRY(hw_output_drain(text));
    }
    HW_EACH (sample, &profile->samples) {
        put_place(&writer, CODE, sample->at);
        put_count(text, sample->count, '\n');
        HW_TRY(hw_output_drain(text));
    }
    HW_EACH (access, &profile->memory) {
        put_place(&writer, DATA, access->code);
        put_place(&writer, DATA, access->data);
        put_count(text, access->count, '\n');
    }
    return hw_buf_check(text);
}
