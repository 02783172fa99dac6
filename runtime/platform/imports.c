/* A library calls an imported function through a slot, which a relocation names. */
#include "runtime/platform/imports.h"

#include <link.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

// NOLINTBEGIN(performance-no-int-to-ptr): the loader gives addresses as integers

typedef struct {
    const char *library;
    const tg_import *imports;
    size_t count;
} request;

typedef struct {
    uintptr_t base;
    uintptr_t tags[DT_NUM];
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

static void fill_slot(const image *in, uintptr_t slot, void (*function)(void)) {
    bool is_sealed = slot >= in->sealed_from && slot < in->sealed_to;
    void *page = (void *)page_of(slot);
    if (is_sealed && mprotect(page, 1, PROT_READ | PROT_WRITE) != 0) return;
    *(void (**)(void))slot = function;
    if (is_sealed) mprotect(page, 1, PROT_READ);
}

static void redirect(const image *in, int table, int size, const request *wanted) {
    const Elf64_Rela *relocations = table_of(in, table);
    const Elf64_Sym *symbols = table_of(in, DT_SYMTAB);
    const char *names = table_of(in, DT_STRTAB);
    for (size_t r = 0; r < in->tags[size] / sizeof *relocations; r++) {
        const char *name = names + symbols[ELF64_R_SYM(relocations[r].r_info)].st_name;
        for (size_t i = 0; i < wanted->count && *name; i++)
            if (strcmp(name, wanted->imports[i].name) == 0)
                fill_slot(in, in->base + relocations[r].r_offset, wanted->imports[i].replacement);
    }
}

// NOLINTEND(performance-no-int-to-ptr)

static int visit(struct dl_phdr_info *info, size_t size, void *argument) {
    (void)size;
    const request *wanted = argument;
    const char *file = strrchr(info->dlpi_name, '/');
    if (!strstr(file ? file : info->dlpi_name, wanted->library)) return 0;
    image library = read_image(info);
    redirect(&library, DT_JMPREL, DT_PLTRELSZ, wanted);
    redirect(&library, DT_RELA, DT_RELASZ, wanted);
    return 0;
}

void tg_redirect_imports(const char *library, const tg_import *imports, size_t count) {
    dl_iterate_phdr(visit, &(request){library, imports, count});
}
