/* Moves the fields of evenly spaced elements between memory and vectors, a block at a time. No byte
 * before the first element or after the last is touched. */
#ifndef IR_CPU_BYTE_MOVES_H
#define IR_CPU_BYTE_MOVES_H

#include "ir/cpu/widen.h"

enum { BLOCK = 16, MAX_VECTOR = 64, MAX_STORED = 16 };

/* Element i starts at pointer + offset + ((i + phase) >> halvings) * step * element_size. Block k
 * of each vector serves those from k * per_block on. */
typedef struct {
    Value *pointer;
    int offset, element_size, per_block;
    int step, phase, halvings;
} Run;

/* Whether a run with such elements is worth shuffling rather than gathering. */
bool is_close_run(int64_t step, int element_size);

/* A field as integers of `bits`, or as the bits of floats. If a block's elements take several
 * vectors, this is the one numbered `part`. */
Value *load_field(Widener *w, const Run *run, int field_offset, MemoryType type, int bits, int part,
                  bool is_stable);

/* A field to be stored, as the low bytes of integers of `bits`. */
typedef struct {
    int offset, size, bits;
    Value *parts[4];
} Stored;

/* Whether the fields set each byte of an element once. */
bool fill_element(const Stored *fields, int count, int element_size);

/* The run has a step of 1, and the fields fill its elements. */
void store_fields(Widener *w, const Run *run, const Stored *fields, int count);

/* If `load` reads one of two small elements that are side by side but for a clamp, the left one's
 * subscript in each lane; else NULL. */
Value *left_of_pair(Widener *w, Instance *instance, const Op *load);

/* Element `own` of each lane's row, as a word, where that is `left` or the next. `rows_apart` is
 * NULL, or the bytes from `row` to the lane's. All lanes' subscripts must be in range. */
Value *load_of_pair(Widener *w, Value *row, Value *rows_apart, Value *left, Value *own,
                    Value *row_bytes, int size);

/* One of the ops that read vectors as integers of `bits`. One operand may be a scalar. */
Value *packed(Widener *w, Opcode code, int bits, Value *x, Value *y);

Value *constant_bytes(Widener *w, const uint8_t *bytes);
Value *shuffle_bytes(Widener *w, Value *vector, const uint8_t *indices);

/* Stands for a byte of 0 among a shuffle's indices. */
enum { NO_BYTE = 0x80 };

#endif
