/* An input is a machine file or, if it starts with a small letter, a change to a shipped one as
 * --set takes it. The machine is described to the planner, and must survive being saved. */
#include <math.h>

#include "simulation/hardware.h"
#include "simulation/simulation.h"
#include "tests/fuzz/target.h"

extern const char tg_file_mixed_json[], tg_file_8xh100_json[], tg_file_64_cores_json[];

static tg_status read_input(tg_bytes input, tg_hardware *hardware) {
    if (input.size == 0 || input.data[0] < 'a' || input.data[0] > 'z') {
        put_file("machine", input);
        return tg_read_hardware("machine", hardware);
    }
    char change[256];
    snprintf(change, sizeof change, "%.*s", (int)input.size, (const char *)input.data);
    tg_status status = tg_read_changed_hardware("mixed", (const char *[]){change}, 1, hardware);
    return status != TG_OK ? status : tg_write_hardware(hardware, "machine");
}

static void run(tg_bytes input) {
    static tg_hardware hardware, again;
    if (read_input(input, &hardware) != TG_OK) return;
    REQUIRE(tg_write_hardware(&hardware, "saved") == TG_OK);
    REQUIRE(tg_read_hardware("saved", &again) == TG_OK);
    REQUIRE(again.gpu_count == hardware.gpu_count && again.cpu.count == hardware.cpu.count);
    REQUIRE(fabs(again.cpu.product_rate / hardware.cpu.product_rate - 1) < 0.01);
    tg_init_options runtime = tg_init_defaults();
    tg_assume_machine(&(tg_simulation_options){.machine = "machine"}, &runtime);
}

static void start(void) {
    add_text_seed(tg_file_mixed_json);
    add_text_seed(tg_file_8xh100_json);
    add_text_seed(tg_file_64_cores_json);
    add_text_seed("gpus[1].ops.matmul=1.5");
    add_text_seed("gpus.tf32_gflops=none");
    add_text_seed("links.switch_gb_s=12");
}

const fuzz_target fuzz_machine = {"machine", start, run};
