/* A shared library calls each imported function through a pointer, its slot in the global offset
 * table. The library's relocations tell where each function's slot is, and we overwrite it. */
#include "runtime/platform/imports.h"

#include <errno.h>
#include <link.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

// NOLINTBEGIN(performance-no-int-to-ptr): the loader gives addresses as integers

/* One search of the loaded libraries for one function's slots, and its findings. */
typedef struct {
    const char *library;
    const tg_import *import;
    bool overwrites;
    int libraries_found;
    int slots_found;
    int error; /* errno, if a slot could not be made writable */
} search;

/* A library as it lies in memory. */
typedef struct {
    uintptr_t base;
    uintptr_t tags[DT_NUM];           /* the entries of its dynamic section */
    uintptr_t sealed_from, sealed_to; /* the pages that the loader has made read-only */
} image;

static uintptr_t page_of(uintptr_t address) {
    return address - address % (uintptr_t)getpagesize();
}

static image read_image(const struct dl_phdr_info *info) {
    image result = {.base = info->dlpi_addr};
    for (const Elf64_Phdr *p = info->dlpi_phdr; p < info->dlpi_phdr + info->dlpi_phnum; p++) {
        uintptr_t start = result.base + p->p_vaddr;
        if (p->p_type == PT_GNU_RELRO) {
            result.sealed_from = page_of(start);
            result.sealed_to = page_of(start + p->p_memsz);
        }
        if (p->p_type != PT_DYNAMIC) continue;
        for (const Elf64_Dyn *entry = (const Elf64_Dyn *)start; entry->d_tag != DT_NULL; entry++)
            if (entry->d_tag < DT_NUM) result.tags[entry->d_tag] = entry->d_un.d_val;
    }
    return result;
}

/* Some loaders have already added the base to a table's address. */
static const void *table_of(const image *in, int tag) {
    return (const void *)(in->tags[tag] + (in->tags[tag] < in->base ? in->base : 0));
}

/* Returns 0, or errno. */
static int fill_slot(const image *in, uintptr_t slot, void (*function)(void)) {
    bool is_sealed = slot >= in->sealed_from && slot < in->sealed_to;
    void *page = (void *)page_of(slot);
    if (is_sealed && mprotect(page, 1, PROT_READ | PROT_WRITE) != 0) return errno;
    *(void (**)(void))slot = function;
    return is_sealed && mprotect(page, 1, PROT_READ) != 0 ? errno : 0;
}

/* `table` and `size` are the tags under which the library gives a table of relocations. */
static void search_table(const image *in, int table, int size, search *self) {
    const Elf64_Rela *relocations = table_of(in, table);
    const Elf64_Sym *symbols = table_of(in, DT_SYMTAB);
    const char *names = table_of(in, DT_STRTAB);
    for (size_t r = 0; r < in->tags[size] / sizeof *relocations; r++) {
        const char *name = names + symbols[ELF64_R_SYM(relocations[r].r_info)].st_name;
        if (strcmp(name, self->import->name) != 0) continue;
        self->slots_found++;
        if (self->overwrites && !self->error)
            self->error =
                fill_slot(in, in->base + relocations[r].r_offset, self->import->replacement);
    }
}

// NOLINTEND(performance-no-int-to-ptr)

static int search_library(struct dl_phdr_info *info, size_t size, void *argument) {
    (void)size;
    search *self = argument;
    const char *file = strrchr(info->dlpi_name, '/');
    if (!strstr(file ? file : info->dlpi_name, self->library)) return 0;
    self->libraries_found++;
    image library = read_image(info);
    /* The second table has the slots of a library that was compiled with -fno-plt. */
    search_table(&library, DT_JMPREL, DT_PLTRELSZ, self);
    search_table(&library, DT_RELA, DT_RELASZ, self);
    return 0;
}

static bool search_libraries(search self, char *reason, size_t size) {
    dl_iterate_phdr(search_library, &self);
    if (self.libraries_found == 0)
        snprintf(reason, size, "no shared library named %s is loaded", self.library);
    else if (self.slots_found == 0)
        snprintf(reason, size, "%s does not import %s from a shared library", self.library,
                 self.import->name);
    else if (self.error)
        snprintf(reason, size, "the system refuses to change where %s calls %s: %s", self.library,
                 self.import->name, strerror(self.error));
    return self.slots_found > 0 && !self.error;
}

bool tg_redirect_imports(const char *library, const tg_import *imports, size_t count, char *reason,
                         size_t size) {
    /* Replacements may work only together, so the first pass just checks that all can be made. */
    for (int pass = 0; pass < 2; pass++)
        for (size_t i = 0; i < count; i++) {
            search self = {.library = library, .import = &imports[i], .overwrites = pass == 1};
            if (!search_libraries(self, reason, size)) return false;
        }
    return true;
}
