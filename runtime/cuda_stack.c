/* Giving the stacks back waits for the device, and taking them again costs milliseconds. So a long
 * run of calls that need them keeps them, until the first call after it. */
#include "runtime/cuda_stack.h"

#include "runtime/cuda_driver.h"
#include "runtime/threads.h"

enum { LONG_RUN = 16 };
#define SECONDS_BETWEEN_RUNS 0.25

sk_status grow_stack(CudaStack *stack)
{
    if (!stack->has_grown)
        TRY(CUDA_UNCAPTURED(cuCtxGetLimit, &stack->former_size, CU_LIMIT_STACK_SIZE));
    stack->has_grown = stack->is_in_use = true;
    return SK_OK;
}

void settle_stack(CudaStack *stack)
{
    if (!stack->has_grown)
        return;
    double now = seconds_now();
    if (stack->is_in_use) {
        if (now > stack->run_ends)
            stack->calls_in_run = 0;
        stack->calls_in_run += stack->calls_in_run <= LONG_RUN;
        stack->run_ends = now + SECONDS_BETWEEN_RUNS;
        stack->keep_until = stack->calls_in_run > LONG_RUN ? stack->run_ends : 0;
        stack->is_in_use = false;
    }
    if (now < stack->keep_until)
        return;
    UNCAPTURED(cuCtxSetLimit, CU_LIMIT_STACK_SIZE, stack->former_size);
    stack->has_grown = false;
}
