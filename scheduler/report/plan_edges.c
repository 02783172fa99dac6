#include "scheduler/report/plan_edges.h"

#include "runtime/api/inspect/text.h"
#include "scheduler/report/document.h"
#include "scheduler/trace/dependencies.h"
#include "scheduler/trace/plan_tiles.h"

#include <stdlib.h>

typedef struct {
    tg_plan_tiles found;
    int *places; /* of each tile in the report's list, from 1; 0 until an edge has it */
    json_t *listed;
} tile_list;

static int place_of(tile_list *self, int number) {
    if (self->places[number] == 0) {
        const tg_plan_tile *tile = &self->found.tiles[number];
        json_array_append_new(
            self->listed,
            json_pack("{sI so ss sI}", "id", (json_int_t)json_array_size(self->listed), "value",
                      tg_json_of_bytes(tg_value_name(tile).text), "box",
                      tg_tile_name(&tile->box).text, "bytes", (json_int_t)tile->bytes));
        self->places[number] = (int)json_array_size(self->listed);
    }
    return self->places[number] - 1;
}

static void add_edges(tile_list *self, const tg_access_history *history, json_t *task) {
    json_t *all_tiles = tg_add_list(task, "after_tiles");
    json_t *all_bytes = tg_add_list(task, "after_bytes");
    for (size_t d = 0; d < history->found.count; d++) {
        const tg_dependency *edge = &history->found.items[d];
        if (edge->is_reuse) continue;
        json_t *tiles = json_array();
        json_int_t bytes = 0;
        for (int p = edge->first_passed; p < edge->first_passed + edge->passed_count; p++) {
            int number =
                tg_written_tile(&self->found, (int)edge->task, history->passed.items[p].index);
            json_array_append_new(tiles, json_integer(place_of(self, number)));
            bytes += self->found.tiles[number].bytes;
        }
        json_array_append_new(all_tiles, tiles);
        json_array_append_new(all_bytes, json_integer(bytes));
    }
}

void tg_add_edge_tiles(const tg_plan *plan, const tg_graph *graph, json_t *report) {
    tile_list self = {.listed = tg_add_list(report, "tile_list")};
    if (tg_find_plan_tiles(plan, graph, &self.found))
        self.places = calloc((size_t)self.found.count + 1, sizeof *self.places);
    const void **buffers = calloc((size_t)plan->slot_count + 1, sizeof *buffers);
    bool has_memory = self.places && buffers;
    if (!has_memory) tg_raise_out_of_memory();
    for (int s = 0; s < plan->slot_count && has_memory; s++) buffers[s] = &plan->slots[s];
    tg_access_history history = {0};
    const json_t *tasks = json_object_get(report, "task_list");
    for (int t = 0; t < plan->task_count && has_memory; t++) {
        has_memory = tg_access_history_add(&history, t, &plan->tasks[t], buffers);
        if (has_memory) add_edges(&self, &history, json_array_get(tasks, (size_t)t));
    }
    tg_access_history_free(&history);
    free(buffers);
    free(self.places);
    tg_plan_tiles_free(&self.found);
}

/* An edge can have hundreds of tiles, so its label names only the largest. */
static void draw_label(const json_t *report, const json_t *ids, double bytes, FILE *out) {
    const json_t *largest = NULL;
    size_t index;
    const json_t *id;
    json_array_foreach(ids, index, id) {
        const json_t *tile =
            json_array_get(json_object_get(report, "tile_list"), (size_t)json_integer_value(id));
        if (!largest || tg_number_at(tile, "bytes") > tg_number_at(largest, "bytes"))
            largest = tile;
    }
    if (!largest) return;
    fputs(" [label=\"", out);
    tg_write_dot_text(out, tg_string_at(largest, "value"));
    fprintf(out, "\\n%s\\n", tg_string_at(largest, "box"));
    if (json_array_size(ids) > 1) fprintf(out, "with %zu more, ", json_array_size(ids) - 1);
    fprintf(out, "%s\"]", tg_format_bytes(bytes).text);
}

void tg_draw_edges(const json_t *report, const json_t *task, FILE *out) {
    size_t index;
    const json_t *earlier;
    json_array_foreach(json_object_get(task, "after"), index, earlier) {
        fprintf(out, "    t%.0f -> t%.0f", json_number_value(earlier), tg_number_at(task, "id"));
        draw_label(report, json_array_get(json_object_get(task, "after_tiles"), index),
                   json_number_value(json_array_get(json_object_get(task, "after_bytes"), index)),
                   out);
        fputs(";\n", out);
    }
    json_array_foreach(json_object_get(task, "after_reuse"), index, earlier) {
        fprintf(out, "    t%.0f -> t%.0f [style=dashed, color=gray];\n", json_number_value(earlier),
                tg_number_at(task, "id"));
    }
}
