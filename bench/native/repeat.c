/* The timing loop, in C so that Python's overhead stays out of short calls. */

/* Our calls and the peers' all take two pointers and return 0 on success. */
typedef struct {
    int (*function)(void *, void *);
    void *first, *second;
} Step;

int repeat_steps(const Step *steps, int step_count, int repeats)
{
    for (int i = 0; i < repeats; i++) {
        for (const Step *step = steps; step < steps + step_count; step++) {
            int status = step->function(step->first, step->second);
            if (status)
                return status;
        }
    }
    return 0;
}
