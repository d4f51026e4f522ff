/* The CPU kernels of a module that has `cpu_parts` (backends/backends.h). */
#ifndef BACKENDS_C_CPU_PARTS_H
#define BACKENDS_C_CPU_PARTS_H

#include "backends/c/printer.h"

typedef struct {
    const char *name, *body;
    size_t size;
    int number, simd;
} SeparateKernel;

/* Set the arena of `bodies`, and zero the rest. */
typedef struct {
    Names bodies;
    Map by_body;
    LIST(SeparateKernel *) kernels;
    Text device_texts; /* their definitions */
} SeparateKernels;

/* Prints only a declaration, and returns the function's name. */
const char *separate_cpu_kernel(SeparateKernels *all, Printer *p, const Op *launch,
                                const LaunchInterface *interface);

/* The same for a string of PTX or OpenCL C. */
void separate_device_text(SeparateKernels *all, const Module *module, Text *out, const char *name,
                          const Text *text);

/* Defines the functions and strings in the module's parts, which start with `opening`; or, if there
 * is too little to share out, at the end of `main`. */
void deal_cpu_kernels(SeparateKernels *all, const Module *module, const char *opening, Text *main);

#endif
