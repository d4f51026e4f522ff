/* The CPU's kernels go in C files of their own, which are compiled side by side while the host code
 * is. */
#ifndef DRIVER_KERNEL_FILES_H
#define DRIVER_KERNEL_FILES_H

#include "backends/backends.h"
#include "driver/toolchain.h"

/* A bit for each sk_simd. What is built only to run here leaves out what this processor lacks. */
unsigned wanted_simd_sets(const Command *command);

/* For the next source's module; NULL if it is to stay one file. */
CParts *plan_kernel_files(const Toolchain *toolchain);
bool write_kernel_files(Toolchain *toolchain, const CParts *parts);

typedef struct KernelBuild KernelBuild;
KernelBuild *start_kernel_files(Toolchain *toolchain);

/* Waits, and puts the objects first in `inputs`. Unless `is_wanted`, it only waits for those that
 * have started, and returns false. */
bool finish_kernel_files(KernelBuild *build, bool is_wanted, Strings *inputs);

#endif
