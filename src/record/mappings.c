#include "record/mappings.h"

#include "program/binary.h"
#include "record/proc.h"

#include <elf.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>

void hw_known_files_free(struct hw_known_files *files)
{
    hw_map_free(&files->by_version);
    hw_vec_free(&files->ids);
}

// A file, as far as a process has it in memory.
struct image {
    const struct hw_mmap_record *code;
    struct hw_mappings mappings;
};

static bool read_image(const struct image *image, uint64_t offset, void *data, size_t size)
{
    const struct hw_mmap_record *code = image->code;
    HW_EACH (part, &image->mappings.list) {
        if (part->inode != code->inode || part->major != code->major ||
            part->minor != code->minor || offset - part->offset >= part->end - part->start)
            continue;
        struct iovec local = {data, size},
                     remote = {(void *)(part->start + offset - part->offset), size};
        if (process_vm_readv((pid_t)code->tid, &local, 1, &remote, 1, 0) == (ssize_t)size)
            return true;
    }
    return false;
}

static void search_notes(const struct image *image, const Elf64_Phdr *segment,
                         struct hw_build_id *id)
{
    struct {
        Elf64_Nhdr header;
        char name[sizeof ELF_NOTE_GNU];
    } note;
    uint64_t unit = segment->p_align == 8 ? 8 : 4, end = segment->p_offset + segment->p_filesz;
    for (uint64_t at = segment->p_offset; at < end && read_image(image, at, &note, sizeof note);) {
        uint64_t content = hw_align_up(at + sizeof note.header + note.header.n_namesz, unit);
        uint8_t size = HW_MIN(note.header.n_descsz, HW_MAX_BUILD_ID);
        if (note.header.n_type == NT_GNU_BUILD_ID &&
            memcmp(note.name, ELF_NOTE_GNU, sizeof note.name) == 0 &&
            read_image(image, content, id->bytes, size))
            id->size = size;
        at = hw_align_up(content + note.header.n_descsz, unit);
    }
}

// Only root may open a deleted library through /proc, but its notes are loaded.
static void find_id_in_memory(const struct hw_mmap_record *code, struct hw_build_id *id)
{
    struct image image = {code};
    Elf64_Ehdr header;
    Elf64_Phdr segment;
    hw_error_free(hw_list_mappings((pid_t)code->tid, &image.mappings)); // it may have ended
    bool is_elf = read_image(&image, 0, &header, sizeof header) &&
                  memcmp(header.e_ident, ELFMAG, SELFMAG) == 0;
    for (unsigned i = 0; is_elf && i < header.e_phnum && !id->size; i++)
        if (read_image(&image, header.e_phoff + i * sizeof segment, &segment, sizeof segment) &&
            segment.p_type == PT_NOTE)
            search_notes(&image, &segment, id);
    hw_mappings_free(&image.mappings);
}

static hw_error *read_id(struct hw_known_files *files, const char *path, const struct stat *file,
                         struct hw_build_id *id)
{
    const uint64_t version[] = {file->st_dev, file->st_ino, file->st_ctim.tv_sec,
                                file->st_ctim.tv_nsec};
    uint32_t index = (uint32_t)files->ids.count;
    HW_TRY(hw_map_add(&files->by_version, hw_hash(version, sizeof version), &index));
    if (index == files->ids.count)
        HW_TRY(hw_vec_push(&files->ids, hw_identity_on_disk(path).build_id));
    *id = files->ids.at[index];
    return NULL;
}

// The path is tried as the process sees it, and then, in case that has ended, as we do. Overlays
// and Btrfs give a mapping another device than its file, and overlays may extend the inode.
static hw_error *find_id(struct hw_known_files *files, const struct hw_mmap_record *mapping,
                         const char *path, struct hw_build_id *id)
{
    char inside[PATH_MAX + 32];
    snprintf(inside, sizeof inside, "/proc/%u/root%s", mapping->tid, path);
    HW_EACH_OF (name, ((const char *[]){inside, path}), 2) {
        struct stat file;
        if (stat(*name, &file) == 0 && (uint32_t)file.st_ino == (uint32_t)mapping->inode)
            return read_id(files, *name, &file, id);
    }
    find_id_in_memory(mapping, id);
    return NULL;
}

// With its build-id, a file needs no mark to tell it from the one that has taken its place.
static hw_error *add_mapping(struct hw_writer *writer, struct hw_known_files *files,
                             const struct hw_mmap_record *mapping, const char *path, uint64_t time)
{
    static const char mark[] = " (deleted)";
    struct hw_build_id id = {0};
    if (path[0] == '/' && mapping->inode)
        HW_TRY(find_id(files, mapping, path, &id));
    size_t size = strlen(path) - (id.size && hw_ends_with(path, mark) ? strlen(mark) : 0);
    HW_AUTO(free) char *name = HW_NEED(strndup(path, size));
    hw_writer_add_mapping(writer, *mapping, name, &id, time);
    return NULL;
}

hw_error *hw_describe_mapping(struct hw_writer *writer, struct hw_known_files *files,
                              const struct perf_event_header *record)
{
    const struct hw_mmap_record *mapping = (const void *)record;
    const struct hw_stamp *end = (const void *)((const char *)record + record->size);
    return add_mapping(writer, files, mapping, (const char *)(mapping + 1), end[-1].time);
}

hw_error *hw_describe_process(struct hw_writer *writer, struct hw_known_files *files, pid_t pid,
                              const hw_u32_vec *tids, uint64_t time)
{
    uint32_t living = 0; // a main thread that has ended shows no mappings
    HW_EACH (tid, tids) {
        struct hw_thread_status status;
        if (!hw_thread_status((pid_t)*tid, &status))
            continue;
        hw_writer_add_name(writer, (struct hw_stamp){pid, *tid, time}, status.name);
        if (status.state != 'Z' && !living)
            living = *tid;
    }
    HW_SCOPED(hw_mappings_free) struct hw_mappings mappings = {0};
    hw_error_free(hw_list_mappings((pid_t)living, &mappings)); // it may have ended
    HW_EACH (from, &mappings.list) {
        const struct hw_mmap_record mapping = {
            .pid = pid,
            .tid = living,
            .address = from->start,
            .size = from->end - from->start,
            .offset = from->offset,
            .major = from->major,
            .minor = from->minor,
            .inode = from->inode,
            .protection = from->protection,
            .flags = from->is_shared ? MAP_SHARED : MAP_PRIVATE,
        };
        const char *path = !*from->path                     ? "//anon"
                           : strlen(from->path) >= PATH_MAX ? "//toolong"
                                                            : from->path;
        if (from->protection & PROT_EXEC)
            HW_TRY(add_mapping(writer, files, &mapping, path, time));
    }
    return NULL;
}
