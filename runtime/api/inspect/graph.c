/* The lazy graph as a tree and as DOT. */
#include "runtime/api/inspect/text.h"
#include "runtime/graph/capture.h"
#include "runtime/graph/tensor.h"

#include <stdlib.h>
#include <tilegrad/print.h>

/* A deeper branch goes on as a tree of its own, so that the text grows no faster than the graph. */
enum { DEEPEST = 24 };

typedef struct {
    const tg_graph_node *producer; /* NULL for a stored value */
    bool is_target;
    bool is_seen; /* of a node's first result: the node has been shown, or is waiting to be */
} value_notes;

typedef struct {
    tg_capture capture;
    value_notes *notes;
    int *roots; /* room for every value */
    int root_count;
} drawing;

static bool begin_drawing(drawing *self, const char *name, tg_tensor *const *tensors,
                          size_t count) {
    if (!tensors && count > 0)
        return tg_raise(TG_ERROR_ARGUMENT, "%s: the list is NULL", name) == TG_OK;
    TG_ARRAY(tg_value *) targets = {0};
    bool succeeded = true;
    for (size_t t = 0; t < count && succeeded; t++)
        succeeded = tg_usable(name, tensors[t]) && TG_PUSH(targets, tensors[t]->value);

    const tg_graph *graph = &self->capture.graph;
    self->capture.takes_stand_ins = true;
    tg_graph_lock();
    if (succeeded && tg_capture_graph(&self->capture, targets.items, count)) {
        self->notes = calloc((size_t)graph->value_count + 1, sizeof *self->notes);
        self->roots = calloc((size_t)graph->value_count + 1, sizeof *self->roots);
        if (!self->notes || !self->roots) tg_raise_out_of_memory();
    }
    succeeded = succeeded && self->notes && self->roots;
    for (size_t t = 0; t < count && succeeded; t++)
        self->notes[targets.items[t]->number].is_target = true;
    tg_graph_unlock();
    free(targets.items);

    for (int n = 0; n < graph->node_count && succeeded; n++)
        for (int o = 0; o < graph->nodes[n].output_count; o++)
            self->notes[graph->nodes[n].first_output + o].producer = &graph->nodes[n];
    return succeeded;
}

static tg_op_label label_of_value(const drawing *self, int value) {
    const tg_graph_node *node = self->notes[value].producer;
    return node ? tg_label_of(node->op, self->capture.graph.attrs + node->attrs_offset)
                : (tg_op_label){"stored"};
}

static void write_value(FILE *stream, const drawing *self, int value, const char *remark) {
    fprintf(stream, "%%%d %s ", value, label_of_value(self, value).text);
    tg_write_type(stream, &self->capture.graph.values[value].type);
    fprintf(stream, "%s\n", remark);
}

static void write_one_tree(FILE *stream, drawing *self, int root) {
    struct {
        const tg_graph_node *node;
        int inputs_shown;
    } path[DEEPEST] = {{self->notes[root].producer, 0}};
    write_value(stream, self, root, "");
    for (int depth = path[0].node ? 0 : -1; depth >= 0;) {
        if (path[depth].inputs_shown == path[depth].node->input_count) {
            depth--;
            continue;
        }
        int value = path[depth].node->inputs[path[depth].inputs_shown++];
        for (int d = 0; d <= depth; d++) {
            bool has_more = path[d].inputs_shown < path[d].node->input_count;
            fputs(d < depth ? (has_more ? "|  " : "   ") : (has_more ? "|- " : "`- "), stream);
        }
        const tg_graph_node *node = self->notes[value].producer;
        bool *is_seen = &self->notes[node ? node->first_output : value].is_seen;
        if (*is_seen) {
            write_value(stream, self, value, " (shared)");
        } else if (node && node->input_count > 0 && depth + 1 == DEEPEST) {
            write_value(stream, self, value, " (continued below)");
            self->roots[self->root_count++] = value;
        } else {
            write_value(stream, self, value, "");
            if (node && node->input_count > 0) {
                path[++depth].node = node;
                path[depth].inputs_shown = 0;
            }
        }
        *is_seen = true;
    }
}

static void write_tree(FILE *stream, drawing *self) {
    for (int v = 0; v < self->capture.graph.value_count; v++)
        if (self->notes[v].is_target) self->roots[self->root_count++] = v;
    for (int r = 0; r < self->root_count; r++) write_one_tree(stream, self, self->roots[r]);
}

/* A node with several results is one box, which its first result names. */
static int box_of(const drawing *self, int value) {
    return self->notes[value].producer ? self->notes[value].producer->first_output : value;
}

static void write_box(FILE *stream, const drawing *self, int value) {
    const tg_graph_node *node = self->notes[value].producer;
    fprintf(stream, "    v%d [label=\"", value);
    tg_write_dot_text(stream, label_of_value(self, value).text);
    bool is_target = false;
    for (int v = value; v < value + (node ? node->output_count : 1); v++) {
        fputs("\\n", stream);
        tg_write_type(stream, &self->capture.graph.values[v].type);
        is_target |= self->notes[v].is_target;
    }
    fprintf(stream, "\"%s%s];\n", node ? "" : ", style=filled", is_target ? ", peripheries=2" : "");
    for (int i = 0; node && i < node->input_count; i++)
        fprintf(stream, "    v%d -> v%d;\n", box_of(self, node->inputs[i]), value);
}

static void write_dot(FILE *stream, drawing *self) {
    fputs("digraph tilegrad {\n    node [shape=box];\n", stream);
    for (int v = 0; v < self->capture.graph.value_count; v++)
        if (box_of(self, v) == v) write_box(stream, self, v);
    fputs("}", stream);
}

static const char *draw(const char *name, tg_tensor *const *tensors, size_t count,
                        void (*write)(FILE *stream, drawing *self)) {
    drawing self = {0};
    const char *text = "";
    tg_writer writer;
    if (begin_drawing(&self, name, tensors, count) && tg_writer_open(&writer)) {
        write(writer.stream, &self);
        text = tg_writer_close(&writer);
    }
    tg_capture_free(&self.capture);
    free(self.notes);
    free(self.roots);
    return text;
}

const char *tg_format_tree(tg_tensor *tensor) {
    return draw("format_tree", &tensor, 1, write_tree);
}

const char *tg_format_dot(tg_tensor *const *tensors, size_t count) {
    return draw("format_dot", tensors, count, write_dot);
}
