/* A map that reads a window of an image, whose size and place may be known only when it runs. Each
 * load of the window is a *tap*. Before its edge rule, a tap's x subscript is a base that follows
 * from the element's x alone, plus an offset that all elements share; and the same for y. */
#ifndef IR_ANALYSIS_TAPS_H
#define IR_ANALYSIS_TAPS_H

#include "ir/analysis/bounds.h"
#include "ir/analysis/variance.h"

enum { LONGEST_REACH = 1 << 14 };

/* The window along one axis. */
typedef struct {
    Affine base;
    bool slides;  /* the base is the position, plus what the host knows */
    Value *low;   /* the least offset */
    Value *reach; /* how many offsets there are from that on, or LONGEST_REACH if more */
} Reach;

/* `subscript` follows from `index` and the host's values alone. */
typedef struct {
    Value *index, *subscript;
} EdgeRule;

/* One scalar of a pixel. */
typedef struct {
    const Op *load;
    Value *value; /* the load's result, or all that is made of that alone */
    EdgeRule rules[2];
    int tap_count;
} Channel;

typedef struct {
    const Op *load;
    int channel;
    Affine offsets[2];
} Tap;

typedef struct {
    const Op *map;
    Variance variance;
    Reach along[2];
    /* A resampler's loop whose count differs between elements, or NULL; and the edge rule by which
     * its turn reads a table. The reach covers only the elements whose turns all lie in that table.
     */
    const Op *uneven_loop, *table_rule;
    LIST(Channel) channels;
    LIST(Tap) taps; /* none if the map is not of this kind */
} Taps;

/* `map` is a specialised draft. The window slides along the axis other than `axis`. Its taps are
 * the loads of `streams`, or if there are none, all loads that move with both x and y. The map's
 * other loops take the same turns for all elements, and it stores only to its own. */
Taps find_window_taps(Builder *b, const Op *map, int axis, Values streams);

/* Whether its rule is known to leave alone an index that lies in the stream. */
bool is_trivial_in_range(Builder *b, const Channel *channel, int axis);

/* Makes `rule` serve for the indices of `other` too, or returns false. */
bool join_edge_rules(EdgeRule *rule, EdgeRule other);

#endif
