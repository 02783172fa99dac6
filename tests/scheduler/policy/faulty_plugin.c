/* A shared object that falls short of being a policy in the one way that the build defines. */
#include <tilegrad/policy.h>

int tg_call_of_a_later_release(void);

__attribute__((unused)) static int push_task(struct starpu_task *task) {
#ifdef UNKNOWN_CALL
    tg_call_of_a_later_release();
#endif
    return starpu_push_local_task(0, task, 0);
}

__attribute__((unused)) static const struct starpu_sched_policy policy = {
#ifndef NO_PUSH
    .push_task = push_task,
#endif
#ifndef NO_NAME
    .policy_name = "faulty",
#endif
};

#ifdef NEWER_VERSION
#undef TG_POLICY_VERSION
#define TG_POLICY_VERSION 1000
#endif
#ifdef OTHER_STARPU
#undef STARPU_MINOR_VERSION
#define STARPU_MINOR_VERSION 3
#endif
#ifndef NO_EXPORT
TG_EXPORT_POLICY(policy);
#endif
