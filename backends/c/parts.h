/* The code of a module that has `c_parts` (backends/backends.h). */
#ifndef BACKENDS_C_PARTS_H
#define BACKENDS_C_PARTS_H

#include "backends/c/printer.h"

typedef struct {
    const char *name, *body; /* a host function has no name here, and its body is all its code */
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

/* The same for host function `index`. It takes over `code`, which is that and its launches. */
void separate_host_function(SeparateKernels *all, const Module *module, Text *out, int index,
                            Text *code);

/* Defines the functions and strings in the module's parts, which start with `opening`; or, if there
 * is too little to share out, at the end of `main`. */
void deal_code(SeparateKernels *all, const Module *module, const char *opening, Text *main);

#endif
