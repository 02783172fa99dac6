#include "runtime/base/testing.h"

tg_testing_options tg_testing;
