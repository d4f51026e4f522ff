/* The printers. They decide nothing: every schedule is already in the IR that they are given. */
#ifndef BACKENDS_BACKENDS_H
#define BACKENDS_BACKENDS_H

#include "ir/launch_interface.h"

/* A device program is its prelude, then tables, callees and kernels. The runtime compiles only the
 * pieces that a launch needs; the .ptx and .cl files hold them all. */
typedef struct {
    int target;
    /* `needed` is the highest Launch.architecture of the program's kernels. */
    void (*print_prelude)(Text *out, const Module *module, int needed);
    void (*print_table)(Text *out, const Op *table);
    void (*print_callee)(Text *out, const Module *module, const Subroutine *callee);
    void (*print_kernel)(Text *out, const Module *module, const Op *launch,
                         const LaunchInterface *interface);
} DevicePrinter;

extern const DevicePrinter PTX_PRINTER, OPENCL_PRINTER;

/* The NN of the oldest sm_NN that runs the module's PTX. */
int ptx_architecture(const Module *module);

/* A table's name in generated code: "sk_table_" and a hash of its type and contents. */
const char *table_name(Arena *arena, const Op *table);

/* The printer's print_kernel, remembered: the .sk.c file and the device's file both hold it. */
void print_device_kernel(Text *out, const Module *module, const DevicePrinter *printer,
                         const Op *launch, const LaunchInterface *interface);

/* The whole .ptx or .cl file. The former leaves out launches that its architecture cannot run. */
void print_device_file(Text *out, const Module *module, const DevicePrinter *printer);

/* Asks for the kernels and host functions in further C files, which can be compiled side by
 * side. */
typedef struct CParts {
    const char *tag;          /* keeps their names apart from another module's */
    int most;                 /* files */
    unsigned simd_sets;       /* a bit for each sk_simd that is wanted */
    LIST(const char *) texts; /* set by print_c_functions */
} CParts;

/* The middle of the .sk.c file: kernels for every device, and for module->functions.items[i]
 *     static void sk_function_<i>(sk_call *call, void *const *arguments);
 * where arguments[p] points at parameter p: a constant's bytes, a stream's sk_view, or the place
 * for a result. A shape function writes rank and extents to five int32_t at one argument more.
 * Returns the SK_NEEDS_ flags of the kernels that OpenCL cannot do without. */
int print_c_functions(Text *out, const Module *module);

#endif
