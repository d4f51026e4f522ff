/* Maps that are simpler taken one case at a time, the host choosing among the cases. */
#ifndef IR_TRANSFORM_CASES_H
#define IR_TRANSFORM_CASES_H

#include "ir/transform/assumptions.h"

/* A host bool that decides how the map's loops or neighbours reach memory, or NULL. */
Value *find_switch(const Op *map);
Op *fix_switch(Builder *b, const Op *map, Value *flag, bool truth);

/* A domain of one axis that the map takes apart into several, as in x / width and x % width. */
typedef struct {
    Value *lengths[AXES - 1]; /* of each axis but the slowest */
    int count;
    Value *holds;
} FlatDomain;

/* `count` is 0 if the map has none. */
FlatDomain find_flat_domain(Builder *b, const Op *map);

/* Only where `holds` has been tested, as it makes views of the streams. */
Op *split_domain(Builder *b, const Op *map, const FlatDomain *flat);

#endif
