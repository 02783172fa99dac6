/* A *chain* is an element-wise program that is compiled for a GPU at run time, to code without a
 * loop or a switch. The interpreter spends about a hundred instructions on each step of each pack,
 * whereas a compiled chain is limited only by memory.
 *
 * A kernel is compiled for a program and a class of layouts, and serves calls of any size. It gives
 * the interpreter's bits: each instruction is rounded to its type, and none is fused with
 * another. */
#ifndef TG_OPS_ELEMENTWISE_CHAIN_H
#define TG_OPS_ELEMENTWISE_CHAIN_H

#include "ops/elementwise/program.h"
#include "runtime/ir/account.h"

#ifdef __cplusplus
extern "C" {
#endif

/* How a thread reaches a pack of a view's elements. */
typedef enum {
    TG_CHAIN_PACKED,    /* they are consecutive and aligned, and no pack is cut short */
    TG_CHAIN_BROADCAST, /* they are all one element */
    TG_CHAIN_ANY        /* the kernel finds out for each pack */
} tg_chain_access;

/* A thread loads this many packs of each input before it computes, to keep the memory busy. */
enum { TG_CHAIN_PACKS = 2 };

/* All that a kernel's source depends on. It has no padding, since kernels are found by its
 * bytes. */
typedef struct {
    tg_program program;
    uint8_t input_count;
    uint8_t output_count;
    uint8_t lanes; /* the elements in a pack */
    uint8_t outer_rank;
    uint8_t dtypes[TG_LOOP_VIEWS];
    uint8_t accesses[TG_LOOP_VIEWS];
} tg_chain;

bool tg_is_worth_compiling(const tg_call *call);

tg_chain tg_chain_of(const tg_call *call, const tg_loop *loop);

/* Writes the kernel `chain` for the tg_chain `key`, as snprintf does. */
size_t tg_write_chain(const void *key, char *text, size_t size);

/* Such a program is interpreted four elements at a time, and others one at a time. */
bool tg_computes_in_f32(const tg_program *program);

/* The two kernels between which tg_elementwise_cuda chooses. Each takes a call of any size. */
bool tg_interpret_cuda(const tg_call *call);
bool tg_compiled_chain_cuda(const tg_call *call);

void tg_elementwise_account(const tg_call *call, tg_device_kind kind, tg_account *account);

#ifdef __cplusplus
}
#endif

#endif
