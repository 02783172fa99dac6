/* tilegrad trains neural networks on a task graph. This header includes the whole C API. */
#ifndef TILEGRAD_TILEGRAD_H
#define TILEGRAD_TILEGRAD_H

#include <tilegrad/base.h>
#include <tilegrad/checkpoint.h>
#include <tilegrad/custom.h>
#include <tilegrad/dlpack.h>
#include <tilegrad/documents.h>
#include <tilegrad/functional.h>
#include <tilegrad/generate.h>
#include <tilegrad/io.h>
#include <tilegrad/lora.h>
#include <tilegrad/model.h>
#include <tilegrad/nn.h>
#include <tilegrad/ops.h>
#include <tilegrad/optim.h>
#include <tilegrad/pieces.h>
#include <tilegrad/plan.h>
#include <tilegrad/print.h>
#include <tilegrad/random.h>
#include <tilegrad/ranks.h>
#include <tilegrad/rehearsal.h>
#include <tilegrad/roles.h>
#include <tilegrad/runtime.h>
#include <tilegrad/tape.h>
#include <tilegrad/tensor.h>
#include <tilegrad/tokenizer.h>
#include <tilegrad/transformer.h>

#endif
