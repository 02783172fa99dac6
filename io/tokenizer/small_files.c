/* Reading, holding and saving the files that travel with a model. */
#include "io/tokenizer/small_files.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "io/json.h"
#include "io/support.h"

/* The list includes the files of tokenizers that we cannot apply, such as Unigram, since a
 * model that trains on token files must still be saved with its own. */
static const char *const tokenizer_files[] = {"tokenizer.json",
                                              "tokenizer_config.json",
                                              "special_tokens_map.json",
                                              "added_tokens.json",
                                              "vocab.json",
                                              "merges.txt",
                                              "vocab.txt",
                                              "tokenizer.model",
                                              "spiece.model",
                                              "sentencepiece.bpe.model",
                                              "tiktoken.model",
                                              "tekken.json",
                                              "chat_template.jinja",
                                              "chat_template.json"};

/* Gemma's tokenizer.json is past the limit on other JSON files. */
enum { MAX_TOKENIZER_MIB = 128 };

static const char template_folder[] = "additional_chat_templates";

static tg_small_file *find(const tg_small_files *self, const char *name) {
    for (size_t i = 0; i < self->count; i++)
        if (strcmp(self->files[i].name, name) == 0) return &self->files[i];
    return NULL;
}

const tg_bytes *tg_small_files_find(const tg_small_files *self, const char *name) {
    const tg_small_file *file = find(self, name);
    return file ? &file->content : NULL;
}

static tg_small_file *find_or_add(tg_small_files *self, const char *name) {
    tg_small_file *file = find(self, name);
    if (file) return file;
    tg_small_file *files = reallocarray(self->files, self->count + 1, sizeof *files);
    if (!files) return NULL;
    self->files = files;
    files[self->count] = (tg_small_file){.name = strdup(name)};
    return files[self->count].name ? &files[self->count++] : NULL;
}

static tg_status hold_copy(tg_small_files *self, const char *name, tg_bytes content) {
    unsigned char *copy = malloc(content.size + 1);
    tg_small_file *file = copy ? find_or_add(self, name) : NULL;
    if (!file) {
        free(copy);
        return tg_raise(TG_ERROR_MEMORY, "no memory to hold %s", name);
    }
    if (content.size > 0) memcpy(copy, content.data, content.size);
    free((void *)file->content.data);
    file->content = (tg_bytes){copy, content.size};
    return TG_OK;
}

static bool is_empty_file(const char *path) {
    struct stat file;
    return stat(path, &file) == 0 && S_ISREG(file.st_mode) && file.st_size == 0;
}

tg_status tg_small_files_read(tg_small_files *self, const char *folder, const char *name) {
    if (!tg_folder_has(folder, name)) return TG_OK;
    char *path = tg_text("%s/%s", folder, name);
    if (!path) return TG_ERROR_MEMORY;
    tg_bytes mapped = {0};
    tg_status status = is_empty_file(path) ? TG_OK : tg_file_map(path, &mapped);
    if (status == TG_OK) status = hold_copy(self, name, mapped);
    tg_file_unmap(&mapped);
    free(path);
    return status;
}

static int is_template(const struct dirent *entry) {
    return tg_has_extension(entry->d_name, ".jinja");
}

static tg_status read_named_templates(tg_small_files *self, const char *folder) {
    char *path = tg_text("%s/%s", folder, template_folder);
    if (!path) return TG_ERROR_MEMORY;
    struct dirent **entries = NULL;
    int count = tg_is_folder(path) ? scandir(path, &entries, is_template, alphasort) : 0;
    tg_status status = count < 0 ? tg_raise_errno("read", path) : TG_OK;
    for (int i = 0; i < count; i++) {
        char *name = tg_text("%s/%s", template_folder, entries[i]->d_name);
        if (status == TG_OK)
            status = name ? tg_small_files_read(self, folder, name) : TG_ERROR_MEMORY;
        free(name);
        free(entries[i]);
    }
    free(entries);
    free(path);
    return status;
}

tg_status tg_read_tokenizer_files(tg_small_files *self, const char *folder) {
    *self = (tg_small_files){.folder = tg_text("%s", folder)};
    tg_status status = self->folder ? TG_OK : TG_ERROR_MEMORY;
    for (size_t i = 0; status == TG_OK && i < TG_LENGTH(tokenizer_files); i++)
        status = tg_small_files_read(self, folder, tokenizer_files[i]);
    return status == TG_OK ? read_named_templates(self, folder) : status;
}

tg_status tg_small_files_put(tg_small_files *self, const char *name, const json_t *value) {
    char *text = json_dumps(value, JSON_INDENT(2) | JSON_REAL_PRECISION(15));
    if (!text) return tg_raise(TG_ERROR_MEMORY, "no memory to hold %s", name);
    size_t size = strlen(text);
    text[size] = '\n';
    tg_status status = hold_copy(self, name, (tg_bytes){(unsigned char *)text, size + 1});
    free(text);
    return status;
}

json_t *tg_small_files_json(const tg_small_files *self, const char *name, size_t flags) {
    const tg_bytes *content = tg_small_files_find(self, name);
    if (!content) return NULL;
    bool is_tokenizer = strcmp(name, "tokenizer.json") == 0;
    tg_scope scope = tg_scope_begin();
    json_t *value =
        tg_parse_json_within(*content, flags, is_tokenizer ? MAX_TOKENIZER_MIB : TG_MAX_JSON_MIB);
    tg_scope_pass_in(scope, name);
    return value;
}

static tg_status save_file(const tg_small_file *file, const char *folder, tg_file_saver save) {
    char *path = tg_text("%s/%s", folder, file->name);
    if (!path) return TG_ERROR_MEMORY;
    tg_status status = TG_OK;
    if (strchr(file->name, '/')) {
        char *slash = strrchr(path, '/');
        *slash = '\0';
        status = tg_make_folders(path);
        *slash = '/';
    }
    if (status == TG_OK) status = save(path, tg_write_bytes, &file->content);
    free(path);
    return status;
}

tg_status tg_small_files_save(const tg_small_files *self, const char *folder, tg_file_saver save) {
    tg_status status = TG_OK;
    for (size_t i = 0; status == TG_OK && i < self->count; i++)
        status = save_file(&self->files[i], folder, save);
    return status;
}

void tg_small_files_free(tg_small_files *self) {
    for (size_t i = 0; i < self->count; i++) {
        free(self->files[i].name);
        free((void *)self->files[i].content.data);
    }
    free(self->files);
    free(self->folder);
    *self = (tg_small_files){0};
}
