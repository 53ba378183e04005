// Finds its own program headers and notes in each way that programs do, and says what it saw.
#define _GNU_SOURCE
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>

extern const Elf64_Ehdr __ehdr_start __attribute__((visibility("hidden")));

static const struct {
    Elf64_Nhdr header;
    char owner[4], text[12];
} note __attribute__((section(".note.own"), aligned(4), used)) = {{4, 12, 1}, "own", "in a note"};
static const char *volatile text = note.text;
static volatile char zeros[100000];
static __thread int local = 7;

static int find_self(struct dl_phdr_info *info, size_t size, void *table)
{
    (void)size;
    return info->dlpi_phdr == table && info->dlpi_phnum == __ehdr_start.e_phnum;
}

int main(void)
{
    const char *table = (const char *)&__ehdr_start + __ehdr_start.e_phoff;
    int sum = local;
    for (size_t i = 0; i < sizeof zeros; i++)
        sum += zeros[i]++;
    printf("%s %d %d %d\n", text, sum, (const char *)getauxval(AT_PHDR) == table,
           dl_iterate_phdr(find_self, (void *)table));
}
