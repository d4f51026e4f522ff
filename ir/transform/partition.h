/* Splits a map's domain into an interior box, where edge rules change nothing, and a border. */
#ifndef IR_TRANSFORM_PARTITION_H
#define IR_TRANSFORM_PARTITION_H

#include "ir/rewrite.h"

typedef struct {
    Op *draft;                  /* the map without those edge rules; valid only in the box */
    Value *lo[AXES], *hi[AXES]; /* host i32s, with 0 <= lo <= hi <= extent */
    int edge_count;             /* edge rules removed */
    bool is_guess;              /* some may not be edge rules at all, and so leave the box small */
} Interior;

/* `map` is a specialised draft. A subscript that follows x stays short of its row's last partial
 * run of `x_multiple` elements, so that wide loads around it stay in the row. With `guesses`, tests
 * of the position and remainders count as edge rules that the program spells out. */
Interior partition(Builder *b, const Op *map, int x_multiple, bool guesses);

/* The same for code that is slow at the border. Stated rules that move a whole row stay in the
 * draft; those on halved subscripts, and on x less another position, go too. */
Interior partition_columns(Builder *b, const Op *map);

/* The same as partition, with guesses, but loops over planes stay loops. */
Interior partition_keeping_planes(Builder *b, const Op *map);

#endif
