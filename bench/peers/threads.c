/* Runs the functions of kernels.ispc on OpenMP's threads. */

enum { BODIES_IN_A_RUN = 64 };

void mandelbrot_row(int y, int size, const float *corners, int limit, int *steps);
void lens_row(int y, int size, const float *lens, const float *src, float *dst);
void nbody_run(int first, int end, int count, float softening, const float *bodies, float *pull);

void mandelbrot(int size, const float *corners, int limit, int *steps)
{
#pragma omp parallel for schedule(dynamic)
    for (int y = 0; y < size; y++)
        mandelbrot_row(y, size, corners, limit, steps);
}

void lens(int size, const float *parameters, const float *src, float *dst)
{
#pragma omp parallel for schedule(dynamic, 16)
    for (int y = 0; y < size; y++)
        lens_row(y, size, parameters, src, dst);
}

/* `count` is a multiple of BODIES_IN_A_RUN. */
void nbody(int count, const float *softening, const float *bodies, float *pull)
{
#pragma omp parallel for schedule(dynamic)
    for (int first = 0; first < count; first += BODIES_IN_A_RUN)
        nbody_run(first, first + BODIES_IN_A_RUN, count, *softening, bodies, pull);
}
