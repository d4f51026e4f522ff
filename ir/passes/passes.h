/* The passes, in the order in which passes.c runs them. */
#ifndef IR_PASSES_PASSES_H
#define IR_PASSES_PASSES_H

#include "ir/ir.h"

/* Takes a lowered module to the form that the printers read. If options->print_after names a pass,
 * the IR after it is appended to `listing`. */
void run_passes(Module *module, Text *listing);

/* The names that --print-after accepts, or NULL past the last. */
const char *pass_name(int index);

/* Variables and small arrays to SSA values, counted loops found, short ones unrolled. */
void simplify(Function *function);

/* The same, but loops over the planes of a volume are left for tile_volumes to unroll. */
void simplify_but_planes(Function *function);

/* Just the variables, for the variables that schedules use. */
void promote(Function *function);

/* A pipeline's shape checks go ahead of its launches. */
void hoist_checks(Function *function);

/* PRINT and ASSERT become writes to a log that the host reads. */
void lower_reports(Function *function);

/* Gives maps that make volumes, and the one that loops over their planes, a single GPU launch. */
void tile_volumes(Function *function);

/* Loops that many elements would repeat, or whose turns can run side by side, become stream
 * operations of their own. */
void hoist_loops(Function *function);

/* The trees of `reduce for` loops become plain loops. */
void lower_trees(Function *function);

/* Producers into their consumers, and siblings. */
void fuse(Function *function);

/* Integer sums over large windows become differences of scans. */
void scan_windows(Function *function);

/* An integer minimum or maximum over a large window is taken along rows, and then down them. */
void separate_extremes(Function *function);

/* Gives chains and loops of stencils a launch that keeps their rows on the chip. */
void march(Function *function);

/* Reduced values stay on the device until the host needs them. */
void defer_reads(Function *function);

/* Temporaries end at their last use. */
void release_early(Function *function);

/* Snapshots of what a stream operation both reads and writes; the flags of Parameter. */
void isolate(Function *function);

/* Stream operations become launches, and the host tests that choose among them. */
void expand(Function *function);

/* Neighbouring accesses in GPU launches become wide ones. */
void pack(Function *function);

/* Removes JOIN and SET_LATER. */
void lower_matrices(Function *function);

/* Subscripts become pointers; loads that may be from an iterator get both forms. */
void flatten(Function *function);

/* Gives OpenCL its own copy of a launch that has warp operations, through shared memory. */
void emulate_warps(Function *function);

/* Gives OpenCL its own copy of a launch with large tables, which reads them from streams. */
void upload_tables(Function *function);

/* Edge rules become arithmetic. */
void legalise(Function *function);

/* Hides from NVIDIA's assembler the integer code that it gets wrong. */
void shield(Function *function);

/* Calls get the forms of their callees that are printed. */
void link_calls(Function *function);

#endif
