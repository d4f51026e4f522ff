/* Launches that take each row through a merged chain (see ir/fusion/rows.h). Its reductions and
 * scans cut it into stages, and a row finishes one before it begins the next. */
#ifndef IR_FOLDS_ROW_STAGES_H
#define IR_FOLDS_ROW_STAGES_H

#include "ir/folds/fold.h"

typedef LIST(Op *) StageOps;

typedef struct {
    StageOps once, each; /* for a row, and then for each of its elements */
    Values lasting;      /* results of the second kind that later stages use */
    /* What ends it, unless it is the last. */
    Fold fold;
    bool is_scan;
    Values terms, results;
    int kept_words; /* of each element, past its end */
} Stage;

typedef struct {
    const Op *map;
    int along; /* the axis of a row; only one along x has scans */
    LIST(Stage) stages;
    int element_ops;
    int kept_words; /* the most that an element holds at once, from memory or between stages */
} Stages;

/* `map` is a specialised draft. */
Stages cut_into_stages(Builder *b, const Op *map, int along, Op *const *folds);

/* An i64. `extents` become the map's, with 1 for the axis of a row. */
Value *count_rows(Builder *b, const Stages *stages, Value *extents[AXES]);

Job row_job(Builder *b, const Stages *stages, const char *suffix, int targets);

enum { STREAMED_STEP_BITS = 6 };

bool writes_before_last_stage(const Stages *stages);
int words_of(const Value *value);
bool has_scans(const Stages *stages);

typedef struct {
    const char *name;
    int width, each;     /* elements in a vector, of which a row has whole ones; and to a thread */
    int least_team_bits; /* from a whole warp on, a thread's places are constants apart */
    int resident_groups;
    /* The team is a group, and each stage reads the row again in at most 2^STREAMED_STEP_BITS
     * steps. */
    bool streams;
    int tail; /* further elements to a thread, in whole vectors; only without scans */
} Holding;

/* GPU: a team of up to a group holds each row in registers. */
void hold_rows(Builder *b, const Stages *stages, Holding holding);

typedef struct {
    const char *name;
    int threads, each; /* in a group; elements to a thread */
    int least_width;   /* in columns, which limits their length */
    int resident_groups;
} Strip;

int strip_shared_bytes(const Stages *stages, Strip strip);

/* GPU, along any axis but x: a group holds a strip in registers. Returns whether it ran. */
Value *hold_columns(Builder *b, const Stages *stages, Strip strip);

/* CPU: a thread takes each row of at most `longest` elements, and keeps it in its scratch memory.
 */
void buffer_rows(Builder *b, const Stages *stages, int longest);

/* CPU, along any axis but x: the same for strips of as many columns as fit in `capacity` elements.
 */
void buffer_columns(Builder *b, const Stages *stages, int longest, int capacity);

#endif
