// The median time of a piece of work, once it is warm.
#ifndef BENCH_APPLICATIONS_TIMING_H
#define BENCH_APPLICATIONS_TIMING_H

#include <stdlib.h>
#include <time.h>

static int compare_times(const void *a, const void *b)
{
    double first = *(const double *)a, second = *(const double *)b;
    return (first > second) - (first < second);
}

static double median_milliseconds(void (*work)(void *), void *data)
{
    enum { RUNS = 21 };
    double times[RUNS];
    work(data);
    for (int i = 0; i < RUNS; i++) {
        struct timespec start, end;
        timespec_get(&start, TIME_UTC);
        work(data);
        timespec_get(&end, TIME_UTC);
        times[i] = 1e3 * (double)(end.tv_sec - start.tv_sec) +
                   1e-6 * (double)(end.tv_nsec - start.tv_nsec);
    }
    qsort(times, RUNS, sizeof times[0], compare_times);
    return times[RUNS / 2];
}

#endif
