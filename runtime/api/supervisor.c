#include "runtime/api/supervisor.h"

tg_supervisor tg_current_supervisor;
