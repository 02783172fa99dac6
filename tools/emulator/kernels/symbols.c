#include "kernels/symbols.h"

#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct {
    uintptr_t offset;
    size_t bytes;
    const char *name;
} symbol;

typedef struct {
    symbol *symbols; // Sorted by offset.
    size_t count;
} symbol_list;

static symbol_list functions, shared_variables;

// The same in every thread, but for the address of the thread-local variables.
static _Thread_local struct dl_phdr_info program;

static int take_first(struct dl_phdr_info *object, size_t size, void *first) {
    (void)size;
    *(struct dl_phdr_info *)first = *object;
    return 1;
}

static const char *map_program(void) {
    struct stat status;
    const char *image = MAP_FAILED;
    int file = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
    if (file >= 0 && fstat(file, &status) == 0)
        image = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, file, 0);
    if (image == MAP_FAILED) {
        emu_complain("cannot read the program's symbols: %s", strerror(errno));
        abort();
    }
    close(file);
    return image;
}

static int compare_symbols(const void *a, const void *b) {
    uintptr_t left = ((const symbol *)a)->offset, right = ((const symbol *)b)->offset;
    return (left > right) - (left < right);
}

static symbol_list collect(const char *image, int type, const char *prefix) {
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)image;
    const Elf64_Shdr *sections = (const Elf64_Shdr *)(image + header->e_shoff), *table = sections;
    while (table < sections + header->e_shnum && table->sh_type != SHT_SYMTAB) table++;
    if (table == sections + header->e_shnum) return (symbol_list){0};

    const Elf64_Sym *entries = (const Elf64_Sym *)(image + table->sh_offset);
    size_t count = table->sh_size / sizeof *entries;
    symbol_list list = {.symbols = emu_allocate(count * sizeof(symbol))};
    for (const Elf64_Sym *entry = entries; entry < entries + count; entry++) {
        const char *name = image + sections[table->sh_link].sh_offset + entry->st_name;
        if (ELF64_ST_TYPE(entry->st_info) == type && entry->st_size > 0 &&
            strncmp(name, prefix, strlen(prefix)) == 0)
            list.symbols[list.count++] = (symbol){entry->st_value, entry->st_size, name};
    }
    qsort(list.symbols, list.count, sizeof(symbol), compare_symbols);
    return list;
}

static void load(void) {
    static const char *image;
    if (!program.dlpi_phdr) dl_iterate_phdr(take_first, &program);
    if (image) return;
    image = map_program();
    functions = collect(image, STT_FUNC, "");
    shared_variables = collect(image, STT_TLS, "_Z");
}

static int compare_with_offset(const void *key, const void *element) {
    uintptr_t offset = *(const uintptr_t *)key;
    const symbol *candidate = element;
    return offset < candidate->offset ? -1 : offset >= candidate->offset + candidate->bytes;
}

static const symbol *find(symbol_list list, uintptr_t offset) {
    if (list.count == 0) return NULL;
    return bsearch(&offset, list.symbols, list.count, sizeof(symbol), compare_with_offset);
}

const char *emu_function_name(const void *address) {
    load();
    const symbol *found = find(functions, (uintptr_t)address - program.dlpi_addr);
    return found ? found->name : NULL;
}

emu_span emu_shared_variable(const void *address) {
    load();
    char *locals = program.dlpi_tls_data;
    const symbol *found = find(shared_variables, (uintptr_t)address - (uintptr_t)locals);
    return found ? (emu_span){locals + found->offset, found->bytes} : (emu_span){0};
}

bool emu_is_thread_local(const void *address) {
    load();
    for (int i = 0; i < program.dlpi_phnum; i++)
        if (program.dlpi_phdr[i].p_type == PT_TLS)
            return (uintptr_t)address - (uintptr_t)program.dlpi_tls_data <
                   program.dlpi_phdr[i].p_memsz + EMU_PAGE_BYTES;
    return false;
}

emu_span emu_constant_segment(const void *address) {
    load();
    for (int i = 0; i < program.dlpi_phnum; i++) {
        const Elf64_Phdr *segment = &program.dlpi_phdr[i];
        bool constant = segment->p_type == PT_GNU_RELRO ||
                        (segment->p_type == PT_LOAD && !(segment->p_flags & PF_W));
        uintptr_t offset = (uintptr_t)address - program.dlpi_addr - segment->p_vaddr;
        if (constant && offset < segment->p_memsz)
            return (emu_span){(char *)address - offset, segment->p_memsz};
    }
    return (emu_span){0};
}
