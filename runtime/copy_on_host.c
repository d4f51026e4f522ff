/* Strided copies and written-out iterators in host memory, shared among the threads by rows. */
#include "runtime/threads.h"
#include "runtime/transfer.h"

#include <math.h>
#include <string.h>

typedef struct {
    const sk_view *target, *source;
    const CopyPlan *plan;
} Job;

static inline void copy_row(char *target, const char *source, const CopyPlan *plan, int64_t count,
                            size_t run)
{
    int64_t to = plan->target_stride[0], from = plan->source_stride[0];
    for (int64_t i = 0; i < count; i++)
        memcpy(target + i * to, source + i * from, run);
}

static void copy_runs(void *data, int64_t first, int64_t end, int thread)
{
    (void)thread;
    const Job *job = data;
    const CopyPlan *plan = job->plan;
    while (first < end) {
        char *target = host_address(job->target);
        const char *source = host_address(job->source);
        int64_t rest = first, count = plan->extent[0] - first % plan->extent[0];
        for (int axis = 0; axis < AXES; rest /= plan->extent[axis++]) {
            target += rest % plan->extent[axis] * plan->target_stride[axis];
            source += rest % plan->extent[axis] * plan->source_stride[axis];
        }
        if (count > end - first)
            count = end - first;
        /* A constant size turns memcpy into one move. */
        switch (plan->run) {
        case 1: copy_row(target, source, plan, count, 1); break;
        case 4: copy_row(target, source, plan, count, 4); break;
        case 8: copy_row(target, source, plan, count, 8); break;
        default: copy_row(target, source, plan, count, (size_t)plan->run);
        }
        first += count;
    }
}

static void write_iterator(void *data, int64_t first, int64_t end, int thread)
{
    (void)thread;
    const sk_view *target = ((const Job *)data)->target, *source = ((const Job *)data)->source;
    int32_t at[AXES];
    int64_t rest = first;
    for (int axis = 0; axis < AXES; rest /= source->extent[axis++])
        at[axis] = (int32_t)(rest % source->extent[axis]);
    for (; first < end; first++) {
        char *element = host_address(target);
        for (int axis = 0; axis < AXES; axis++)
            element += at[axis] * target->stride[axis];
        for (size_t c = 0; c < (size_t)source->element_size / sizeof(float); c++) {
            size_t axis = source->rank == 1 ? 0 : c;
            float position = (float)(at[axis] + source->origin[axis]);
            float value = fmaf(position, source->step[c], source->lo[c]);
            memcpy(element + c * sizeof value, &value, sizeof value);
        }
        for (int axis = 0; axis < AXES && ++at[axis] == source->extent[axis]; axis++)
            at[axis] = 0;
    }
}

void copy_on_host(const sk_view *target, const sk_view *source, const CopyPlan *plan)
{
    Job job = {target, source, plan};
    int64_t bytes = (int64_t)view_bytes(target), runs = bytes / plan->run;
    int64_t count = view_count(target);
    if (!source->storage)
        run_in_parallel(write_iterator, &job, count, threads_for(count, 4 * bytes));
    else if (runs == 1)
        copy_in_parallel(host_address(target), host_address(source), (size_t)bytes);
    else
        run_in_parallel(copy_runs, &job, runs, threads_for(runs, bytes / 4 + 4 * runs));
}
