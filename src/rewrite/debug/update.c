#include "base/sort.h"
#include "rewrite/debug/unit_copy.h"

enum { MAX_WARNINGS = 5 };

// An old unit with moved functions, and what has been made for it.
struct job {
    Dwarf_Off offset; // of its first entry
    hw_moved_func_vec funcs;
    struct hw_linked parts[HW_PART_COUNT];
    uint64_t starts[HW_DEBUG_COUNT];
    struct hw_unit_index surveyed; // if walked, it saves the copy another walk
    hw_error *damage;
    bool is_split, has_lines;
};

struct worker {
    Dwarf *reader;
    struct hw_other_units others;
} HW_OWN_CACHE_LINES;

struct update {
    struct hw_debug_input input;
    const struct hw_env *env;
    struct hw_dwarf dwarf, package;
    HW_VEC(struct hw_callee) callees; // by moved function
    hw_u32_vec owners;                // the job of each moved function, or HW_NONE
    HW_VEC(struct job) jobs;
    struct worker *workers;
    struct hw_buf sections[HW_DEBUG_COUNT]; // what is added to each, or all of it compressed
    struct hw_buf patches;                  // to the old .debug_info
};

static void other_units_free(struct hw_other_units *others)
{
    HW_EACH (unit, &others->all) {
        hw_unit_index_free(*unit);
        free(*unit);
    }
    hw_vec_free(&others->all);
    hw_map_free(&others->by_address);
}

static void clear_parts(struct job *job)
{
    HW_EACH_OF (part, job->parts, HW_PART_COUNT)
        hw_linked_free(part);
}

static void update_free(struct update *update)
{
    HW_EACH_OF (worker, update->workers, update->workers ? hw_thread_count(update->env) : 0) {
        other_units_free(&worker->others);
        hw_dwarf_end(&update->dwarf, worker->reader);
    }
    free(update->workers);
    HW_EACH (job, &update->jobs) {
        clear_parts(job);
        hw_vec_free(&job->funcs);
        hw_unit_index_free(&job->surveyed);
        hw_error_free(job->damage);
    }
    HW_EACH_OF (section, update->sections, HW_DEBUG_COUNT)
        hw_buf_free(section);
    hw_buf_free(&update->patches);
    hw_vec_free(&update->jobs);
    HW_EACH (callee, &update->callees)
        hw_vec_free(&callee->rows);
    hw_vec_free(&update->callees);
    hw_vec_free(&update->owners);
    hw_map_free(&update->input.func_by_name);
    hw_dwarf_close(&update->package);
    hw_dwarf_close(&update->dwarf);
}

static void unit_copy_free(struct hw_unit_copy *copy)
{
    hw_unit_writer_free(&copy->writer);
    hw_vec_free(&copy->entries);
    hw_map_free(&copy->entry_of);
    hw_line_writer_free(&copy->lines);
    hw_vec_free(&copy->rows);
    hw_vec_free(&copy->inlined_rows);
    hw_vec_free(&copy->sites);
    other_units_free(&copy->split_others);
    HW_EACH (unit, &copy->split_units) {
        hw_unit_index_free(&(*unit)->index);
        hw_split_unit_close(&(*unit)->split);
        free(*unit);
    }
    hw_vec_free(&copy->split_units);
    hw_map_free(&copy->file_of);
    hw_map_free(&copy->is_dynamic);
    hw_vec_free(&copy->spans);
    hw_vec_free(&copy->parts);
    hw_linked_free(&copy->expression);
}

static int compare_outputs(const void *left, const void *right)
{
    const struct hw_moved_func *const *a = left, *const *b = right;
    return HW_COMPARE((*a)->output, (*b)->output);
}

static hw_error *copy_unit(struct hw_unit_copy *copy, bool wants_entries)
{
    copy->writer.version = copy->home->tables.version >= 5 ? 5 : 4;
    copy->writer.base_address = (*copy->funcs.at)->output - 1; // DWARF 4 ends a list with two zeros
    struct hw_cursor list_count = hw_dwarf_cursor(copy->input->dwarf, HW_DEBUG_LOCLISTS, 8);
    copy->writer.has_list_offsets = hw_cursor_u32(&list_count);
    HW_TRY(hw_begin_lines(copy));
    HW_TRY(hw_list_inlined_sites(copy, wants_entries));
    HW_TRY(hw_add_root(copy));
    if (wants_entries) {
        HW_TRY(hw_add_definitions(copy));
        HW_TRY(hw_patch_old_calls(copy));
    }
    HW_TRY(hw_fill_entries(copy));
    HW_TRY(hw_put_lines(copy));
    return hw_unit_finish(&copy->writer);
}

// What is tried for a unit, until one succeeds. A skeleton may have inlined functions of its own.
enum extent { SPLIT_ENTRIES, ENTRIES, LINES };

typedef hw_error *unit_task(struct hw_unit_copy *copy, bool wants_entries);

static hw_error *try_unit(struct update *update, struct job *job, struct worker *worker,
                          enum extent extent, unit_task *task)
{
    Dwarf_Die unit;
    HW_NEED(dwarf_offdie(worker->reader, job->offset, &unit));
    HW_SCOPED(hw_split_unit_close) struct hw_split_unit split = {0};
    HW_SCOPED(hw_unit_index_free) struct hw_unit_index home = {0};
    HW_SCOPED(unit_copy_free)
    struct hw_unit_copy copy = {&update->input,
                                update->owners.at,
                                (uint32_t)(job - update->jobs.at),
                                &unit,
                                &home,
                                &worker->others,
                                job->funcs,
                                update->callees.at,
                                .writer.parts = job->parts};
    if (extent == SPLIT_ENTRIES) {
        HW_TRY(hw_split_unit_open(&split, &unit, &update->package, update->input.program));
        HW_TRY(hw_unit_index_open(&home, &update->dwarf, &split.root, &unit, &split.dwarf));
    } else if (job->surveyed.is_walked) {
        home = hw_unit_index_take(&job->surveyed, &unit);
    } else {
        HW_TRY(hw_unit_index_open(&home, &update->dwarf, &unit, NULL, NULL));
    }
    HW_TRY(task(&copy, extent != LINES));
    if (extent == ENTRIES && task == hw_survey_callees)
        job->surveyed = hw_unit_index_take(&home, &unit);
    return NULL;
}

// Leaves the first damage in the job.
static hw_error *try_extents(struct update *update, struct job *job, unsigned worker,
                             unit_task *task)
{
    hw_error_free(HW_TAKE(job->damage));
    job->has_lines = false;
    for (enum extent extent = job->is_split ? SPLIT_ENTRIES : ENTRIES;
         extent <= LINES && !job->has_lines; extent++) {
        hw_error *error = try_unit(update, job, &update->workers[worker], extent, task);
        if (error == hw_out_of_memory())
            return error;
        job->has_lines = !error;
        if (error)
            clear_parts(job);
        if (job->damage)
            hw_error_free(error);
        else
            job->damage = error;
    }
    return NULL;
}

static hw_error *survey_job(void *context, size_t id, unsigned worker)
{
    struct update *update = context;
    struct job *job = &update->jobs.at[id];
    HW_EACH (func, &job->funcs)
        if (update->callees.at[*func - update->input.moves->funcs.at].inlined_size)
            return try_extents(update, job, worker, hw_survey_callees);
    return NULL;
}

static hw_error *copy_job(void *context, size_t id, unsigned worker)
{
    struct update *update = context;
    struct job *job = &update->jobs.at[id];
    hw_sort_with(&job->funcs, compare_outputs);
    return try_extents(update, job, worker, copy_unit);
}

static hw_error *list_callees(struct update *update)
{
    const struct hw_moves *moves = update->input.moves;
    HW_TRY(hw_vec_resize(&update->callees, moves->funcs.count));
    HW_EACH (call, &moves->calls) {
        const struct hw_moved_func *func = hw_moved_func_at(moves, call->callee.funcs.at->input);
        if (!func)
            continue;
        uint32_t *size = &update->callees.at[func - moves->funcs.at].inlined_size;
        *size = HW_MAX(*size, (uint32_t)(hw_vec_last(&call->callee.by_input)->reach - func->input));
    }
    return NULL;
}

static hw_error *claim_span(struct update *update, struct hw_span span, Dwarf_Die *root)
{
    Dwarf_Off unit = dwarf_dieoffset(root);
    const struct hw_moves *moves = update->input.moves;
    for (size_t i = hw_lower_bound(moves->funcs.at, moves->funcs.count, input, span.start);
         i < moves->funcs.count && moves->funcs.at[i].input < span.end; i++) {
        if (update->owners.at[i] != HW_NONE)
            continue; // every unit that had an inline function may point at the one that was kept
        if (update->jobs.count == 0 || hw_vec_last(&update->jobs)->offset != unit)
            HW_TRY(hw_vec_push(&update->jobs, {unit, .is_split = hw_split_name(root)}));
        update->owners.at[i] = (uint32_t)update->jobs.count - 1;
        HW_TRY(hw_vec_push(&hw_vec_last(&update->jobs)->funcs, &moves->funcs.at[i]));
    }
    return NULL;
}

static void warn_of_unit(const struct update *update, Dwarf_Off offset, const hw_error *damage,
                         const char *lacks)
{
    Dwarf_Die unit;
    const char *name = dwarf_offdie(update->workers->reader, offset, &unit)
                           ? dwarf_diename(&unit) ?: hw_split_name(&unit)
                           : NULL;
    hw_warn(update->env, "%s: the DWARF unit %s at 0x%" PRIx64 ": %s; its moved code has %s",
            update->dwarf.path, name ?: "without a name", offset, damage->message, lacks);
}

static hw_error *list_jobs(struct update *update)
{
    for (size_t i = 0; i < update->input.moves->funcs.count; i++)
        HW_TRY(hw_vec_push(&update->owners, HW_NONE));
    HW_SCOPED(hw_vec_free) hw_span_vec spans = {0};
    Dwarf *reader = update->workers->reader;
    Dwarf_Off offset = 0, next;
    for (size_t size; dwarf_nextcu(reader, offset, &next, &size, NULL, NULL, NULL) == 0;
         offset = next) {
        Dwarf_Die unit;
        if (next > update->dwarf.at[HW_DEBUG_INFO].size ||
            !dwarf_offdie(reader, offset + size, &unit) || dwarf_tag(&unit) <= 0)
            break;
        struct hw_unit_tables tables = hw_unit_tables_of(&update->dwarf, &unit);
        HW_AUTO(hw_error_free) hw_error *damage = hw_die_spans(&tables, &unit, &spans);
        if (damage)
            warn_of_unit(update, offset + size, damage, "no description");
        HW_EACH_OF (span, spans.at, damage ? 0 : spans.count)
            HW_TRY(claim_span(update, *span, &unit));
    }
    if (offset == update->dwarf.at[HW_DEBUG_INFO].size)
        return NULL;
    HW_EACH (job, &update->jobs)
        hw_vec_free(&job->funcs);
    update->jobs.count = 0; // no reader would get past the damage to a new unit
    hw_warn(update->env,
            "%s: the DWARF unit at 0x%" PRIx64 " is damaged; moved code has no description",
            update->dwarf.path, offset);
    return NULL;
}

static void warn_of_jobs(const struct update *update)
{
    size_t count = 0;
    HW_EACH (job, &update->jobs)
        if (job->damage && ++count <= MAX_WARNINGS)
            warn_of_unit(update, job->offset, job->damage,
                         job->has_lines ? "lines, but no variables" : "no description");
    if (count > MAX_WARNINGS)
        hw_warn(update->env, "%s: %zu more DWARF units could not be read", update->dwarf.path,
                count - MAX_WARNINGS);
}

static hw_error *index_names(struct update *update, const struct hw_elf *source)
{
    struct hw_symtab symbols;
    HW_TRY(hw_elf_symtab(source, SHT_SYMTAB, &symbols));
    HW_EACH_OF (symbol, symbols.entries, symbols.count) {
        const struct hw_moves *moves = update->input.moves;
        const struct hw_moved_func *func = hw_moved_func_at(moves, symbol->st_value);
        const char *name = hw_symtab_name(&symbols, symbol);
        if (func && func->input == symbol->st_value && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC)
            HW_TRY(hw_map_add(&update->input.func_by_name, hw_hash(name, strlen(name)),
                              &(uint32_t){(uint32_t)(func - moves->funcs.at)}));
    }
    return NULL;
}

static hw_error *copy_units(struct update *update, const struct hw_elf *source)
{
    update->workers = HW_NEED(hw_new_workers(update->env, sizeof *update->workers));
    HW_EACH_OF (worker, update->workers, hw_thread_count(update->env))
        if (!(worker->reader = hw_dwarf_begin(&update->dwarf)))
            return NULL;
    HW_SCOPED(hw_buf_free) struct hw_buf package = {0};
    hw_buf_printf(&package, "%s.dwp", update->input.program);
    HW_AUTO(hw_error_free)
    hw_error *no_package = hw_dwarf_open(&update->package, hw_buf_text(&package), update->env);
    if (no_package)
        hw_dwarf_close(&update->package);
    HW_TRY(index_names(update, source));
    HW_TRY(list_jobs(update));
    HW_TRY(list_callees(update));
    HW_TRY(hw_parallel_for(update->env, update->jobs.count, survey_job, update));
    HW_TRY(hw_parallel_for(update->env, update->jobs.count, copy_job, update));
    warn_of_jobs(update);
    return NULL;
}

static hw_error *place_parts(struct update *update)
{
    for (enum hw_dwarf_id id = 0; id < HW_DEBUG_COUNT; id++) {
        uint64_t size = update->dwarf.at[id].size;
        HW_EACH (job, &update->jobs) {
            job->starts[id] = size;
            size += job->parts[id].bytes.size;
        }
        if (size > UINT32_MAX)
            return hw_fail(HW_ERR_UNSUPPORTED, "%s: %s would pass 4 GiB", update->dwarf.path,
                           hw_dwarf_section_name(id));
        if (size > update->dwarf.at[id].size)
            HW_NEED(hw_buf_room(&update->sections[id], size - update->dwarf.at[id].size));
    }
    return NULL;
}

static uint32_t compression_of(const struct update *update, enum hw_dwarf_id id)
{
    return update->dwarf.at[update->dwarf.at[id].stored ? id : HW_DEBUG_INFO].compression;
}

static struct hw_buf take(struct hw_buf *buf)
{
    struct hw_buf taken = *buf;
    *buf = (struct hw_buf){0};
    return taken;
}

static hw_error *compress_section(struct update *update, enum hw_dwarf_id id)
{
    struct hw_buf added = take(&update->sections[id]), *whole = &update->sections[id];
    struct hw_dwarf_section *old = &update->dwarf.at[id];
    hw_buf_room(whole, old->size + added.size);
    hw_buf_put(whole, old->data, old->size);
    free(HW_TAKE(old->inflated));
    if (id == HW_DEBUG_INFO)
        hw_patches_apply(whole->data, whole->size, &update->patches);
    hw_buf_put(whole, added.data, added.size);
    hw_buf_free(&added);
    return hw_dwarf_compress(whole, compression_of(update, id));
}

static hw_error *join_section(void *context, size_t id, HW_UNUSED unsigned worker)
{
    struct update *update = context;
    struct hw_buf *section = &update->sections[id];
    HW_EACH (job, &update->jobs) {
        hw_part_append(section, &job->parts[id], job->starts);
        hw_linked_free(&job->parts[id]);
    }
    HW_TRY(hw_buf_check(section));
    return section->size && compression_of(update, id) ? compress_section(update, id) : NULL;
}

static hw_error *put_section(struct update *update, struct hw_image *image, enum hw_dwarf_id id)
{
    const struct hw_section *stored = update->dwarf.at[id].stored;
    struct hw_buf *contents = &update->sections[id];
    if (stored && !compression_of(update, id)) {
        HW_EACH (section, &image->sections) {
            if (section->data != stored->data || section->name != stored->name)
                continue;
            section->added = take(contents);
            if (id == HW_DEBUG_INFO)
                section->patches = take(&update->patches);
        }
        return NULL;
    }
    if (stored && stored->name[1] == 'z')
        hw_image_drop(image, stored->name);
    Elf64_Shdr header = {0, SHT_PROGBITS, .sh_addralign = 1};
    if (compression_of(update, id))
        header = (Elf64_Shdr){0, SHT_PROGBITS, SHF_COMPRESSED, .sh_addralign = 8};
    return hw_image_add_unloaded(image, hw_dwarf_section_name(id), header, contents);
}

static hw_error *replace_sections(struct update *update, struct hw_image *image)
{
    if (update->sections[HW_DEBUG_INFO].size) {
        hw_image_drop(image, ".gdb_index");
        hw_image_drop(image, ".debug_names");
    }
    for (enum hw_dwarf_id id = 0; id < HW_DEBUG_COUNT; id++)
        HW_TRY(update->sections[id].size ? put_section(update, image, id) : NULL);
    return NULL;
}

static hw_error *make_sections(struct update *update, const struct hw_elf *source)
{
    HW_TRY(hw_dwarf_read(&update->dwarf, source, 0, update->env));
    if (update->dwarf.at[HW_DEBUG_INFO].size)
        HW_TRY(copy_units(update, source));
    HW_TRY(hw_put_debug_frames(&update->input, &update->sections[HW_DEBUG_FRAME]));
    HW_TRY(place_parts(update));
    HW_EACH (job, &update->jobs)
        hw_part_append(&update->patches, &job->parts[HW_PATCHES], job->starts);
    HW_TRY(hw_buf_check(&update->patches));
    return hw_parallel_for(update->env, HW_DEBUG_COUNT, join_section, update);
}

hw_error *hw_update_dwarf(struct hw_image *image, const struct hw_elf *source, const char *program,
                          struct hw_moves *moves, const struct hw_env *env)
{
    HW_TRY(hw_moves_index(moves));
    HW_SCOPED(update_free)
    struct update update = {{&update.dwarf, moves, program, &update.package}, env};
    update.input.stack_on_entry = (struct hw_register_offset){
        moves->stack_pointer, source->header->e_machine == EM_X86_64 ? -8 : 0};
    HW_AUTO(hw_error_free) hw_error *error = make_sections(&update, source);
    if (!error)
        return replace_sections(&update, image);
    if (error->kind == HW_ERR_SYSTEM)
        return HW_TAKE(error);
    hw_warn(env, "%s; moved code has no description in DWARF", error->message);
    return NULL;
}
