/* The state shared by the parts of the PTX printer. Every SSA value has its own virtual register;
 * the assembler allocates them. */
#ifndef BACKENDS_PTX_WRITER_H
#define BACKENDS_PTX_WRITER_H

#include "backends/backends.h"

typedef struct {
    Arena *arena;
    const Module *module;
    const Subroutine *callee; /* NULL in a kernel */
    Text declarations, code;
    Map registers; /* a value to its register's name */
    int named_count, temporary_counts[IR_ARRAY + 1], label_count;
    Location last_location;
    const LaunchInterface *interface; /* of a kernel */
    const char *sized_array;          /* the name of the shared one, if the launch gives its size */
} Writer;

/* Writes one instruction. */
void instruction(Writer *w, const char *format, ...) PRINTF_LIKE(2);

/* The register or immediate for `value`. */
const char *operand(Writer *w, const Value *value);

/* The same, where PTX takes no immediate. */
const char *in_register(Writer *w, const Value *value);
const char *temporary(Writer *w, IrType type);
const char *new_label(Writer *w, const char *purpose);
void place_label(Writer *w, const char *label);

const char *bits_suffix(IrType type);     /* pred, b32, f32, ... */
const char *signed_suffix(IrType type);   /* s32, f32, ... */
const char *unsigned_suffix(IrType type); /* u32, f32, ... */

const char *update_suffix(Writer *w, Opcode update, IrType type); /* add.u32, min.s64, ... */

const char *element_address(Writer *w, const Value *array, Value *index); /* in brackets */

void write_arithmetic(Writer *w, const Op *op);
bool write_division_by_constant(Writer *w, const Op *op); /* false if it is no such division */
void write_access(Writer *w, const Op *op);
void write_atomic(Writer *w, const Op *op);
void write_array(Writer *w, const Op *op);
void write_array_access(Writer *w, const Op *op);
void write_matrix_product(Writer *w, const Op *op);
void write_get_blocks(Writer *w, const Op *op);
void write_copy_later(Writer *w, const Op *op);
void write_group_op(Writer *w, const Op *op);
void write_call(Writer *w, const Op *op);
void write_callee_heading(Writer *w, Text *out);
void write_argument_or_result(Writer *w, const Op *op);

#endif
