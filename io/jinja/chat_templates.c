/* The files that may hold chat templates, in their order of precedence. */
#include "io/jinja/chat_templates.h"

#include <stdlib.h>

#include "io/support.h"

/* Neither is set for a template that the model does not have. */
typedef struct {
    tg_jinja_template *template;
    char *error;
} slot;

enum { DEFAULT, TOOL_USE, SLOTS };
static const char *const names[SLOTS] = {"default", "tool_use"};

struct tg_chat_templates {
    slot slots[SLOTS];
};

/* Ends the scope, and keeps its error for later, unless that is a lack of memory. */
static void keep_error(slot *self, tg_scope scope, const char *file) {
    if (tg_error() != TG_OK && tg_error() != TG_ERROR_MEMORY) {
        char *error = tg_text("%s%s%s", file ? file : "", file ? ": " : "", tg_error_message());
        if (error) tg_error_clear();
        free(self->error);
        self->error = error;
    }
    tg_scope_pass(scope);
}

static void fill(slot *self, const char *file, const char *source, size_t size) {
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    size_t skipped = size >= 3 && memcmp(source, byte_order_mark, 3) == 0 ? 3 : 0;
    tg_scope scope = tg_scope_begin();
    tg_jinja_template_free(self->template);
    self->template = tg_jinja_parse(source + skipped, size - skipped);
    keep_error(self, scope, file);
}

static bool read_jinja(slot *self, const tg_small_files *files, const char *file) {
    const tg_bytes *source = tg_small_files_find(files, file);
    if (source) fill(self, file, (const char *)source->data, source->size);
    return source != NULL;
}

/* Several templates are a list of objects with a "name" and a "template", or an object by name. */
static const json_t *source_named(const json_t *templates, const char *name) {
    if (json_is_object(templates)) return json_object_get(templates, name);
    if (!json_is_array(templates)) return name == names[DEFAULT] ? templates : NULL;
    for (size_t i = 0; i < json_array_size(templates); i++) {
        const json_t *entry = json_array_get(templates, i);
        const char *own = json_string_value(json_object_get(entry, "name"));
        if (own && strcmp(own, name) == 0) return json_object_get(entry, "template");
    }
    return NULL;
}

static bool read_json(tg_chat_templates *self, const tg_small_files *files, const char *file) {
    tg_scope scope = tg_scope_begin();
    /* An unlimited "model_max_length" is past 64 bits. */
    json_t *settings = tg_small_files_json(files, file, JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL);
    const json_t *templates = json_object_get(settings, "chat_template");
    bool is_there = tg_error() != TG_OK || (templates && !json_is_null(templates));
    for (size_t i = 0; is_there && i < SLOTS; i++) {
        const json_t *source = source_named(templates, names[i]);
        if (json_is_string(source))
            fill(&self->slots[i], file, json_string_value(source), json_string_length(source));
        else if (source)
            tg_raise(TG_ERROR_FORMAT, "%s: the chat template must be a string", file);
    }
    json_decref(settings);
    keep_error(&self->slots[DEFAULT], scope, NULL);
    return is_there;
}

tg_chat_templates *tg_chat_templates_parse(const tg_small_files *files) {
    tg_chat_templates *self = tg_zeroed(1, sizeof *self);
    if (!self) return NULL;
    tg_scope scope = tg_scope_begin();
    bool is_found = read_jinja(&self->slots[DEFAULT], files, "chat_template.jinja");
    is_found |=
        read_jinja(&self->slots[TOOL_USE], files, "additional_chat_templates/tool_use.jinja");
    if (!is_found && !read_json(self, files, "chat_template.json"))
        read_json(self, files, "tokenizer_config.json");
    if (tg_scope_pass(scope) == TG_OK) return self;
    tg_chat_templates_free(self);
    return NULL;
}

void tg_chat_templates_free(tg_chat_templates *templates) {
    for (size_t i = 0; templates && i < SLOTS; i++) {
        tg_jinja_template_free(templates->slots[i].template);
        free(templates->slots[i].error);
    }
    free(templates);
}

const tg_jinja_template *tg_choose_chat_template(const tg_chat_templates *templates,
                                                 bool has_tools) {
    const slot *chosen = &templates->slots[TOOL_USE];
    if (!has_tools || (!chosen->template && !chosen->error)) chosen = &templates->slots[DEFAULT];
    if (chosen->error)
        tg_raise(TG_ERROR_FORMAT, "%s", chosen->error);
    else if (!chosen->template)
        tg_raise(
            TG_ERROR_FORMAT,
            "a conversation needs a chat template, and this model has none; to lend a base model "
            "an instruct model's template, give --tokenizer that model's folder");
    return chosen->error ? NULL : chosen->template;
}
