/* A pass of the sort on a GPU, in which thread d of a group looks after digit d. To count, a group
 * takes a span of several sections; to move, one section, so that the groups running together write
 * side by side. Each warp ranks its keys among those with the same digit; a tile is then put in
 * order in shared memory, and leaves in runs of neighbouring addresses. */
#include "ir/folds/element.h"
#include "ir/folds/prefixes.h"
#include "ir/folds/sort.h"
#include "ir/plan/options.h"

_Static_assert((int)DIGITS == (int)GROUP_THREADS, "a thread looks after each digit");

enum {
    SECTION = 1 << 12,
    SPAN = 8 * SECTION, /* counts within a span fit 16 bits */
    COUNT_BATCH = SECTION / GROUP_THREADS,
    MOST_ROUNDS = 32,
    SECTOR_DIGITS = 8, /* whose counts fill a memory sector */
    SLICES = GROUP_THREADS / SECTOR_DIGITS,
    SUM_BATCH = 8,
};

/* Both rows have an entry for each digit in turn. */
typedef struct {
    Value *count;
    Value *counts;  /* of each span, and then of all */
    Value *earlier; /* for each section, the counts of those before it in its span */
} Spans;

static Place count_place(Builder *b, Spans spans, Value *digit, Value *span)
{
    Value *index = as_subscript(b, scale_add(b, span, DIGITS, digit), 1);
    return row_place(spans.counts, index, 4, MEMORY_I32, 0);
}

static Place earlier_place(Builder *b, Spans spans, Value *digit, Value *first_key)
{
    Value *section = ir_with(b, OP_UDIV, first_key, SECTION);
    return row_place(spans.earlier, scale_add(b, section, DIGITS, digit), 2, MEMORY_U16, 0);
}

typedef struct {
    Value *start, *length; /* `length` reaches to the end of the group's keys */
} Stretch;

/* Opens a loop over the tiles of the group's `share` of keys. */
static Stretch begin_tiles(const Sort *s, Group group, int share, int tile_size)
{
    Builder *b = s->b;
    Value *start = ir_with(b, OP_MUL, group.index, share);
    Value *length = ir_with(b, OP_MIN, ir_sub(b, s->length, start), share);
    Value *count = share == tile_size ? ir_i32(b, 1) : divide_up_by(b, length, tile_size);
    Value *tile = loop_index(ir_begin_for(b, count, NO_VALUES));
    start = scale_add(b, tile, tile_size, start);
    return (Stretch){start, scale_add(b, tile, -tile_size, length)};
}

/* From `offset` on. A thread then tests constants against the length, which takes no registers. */
static Stretch rest_of(Builder *b, Stretch stretch, Value *offset)
{
    Value *start = ir_add(b, stretch.start, offset);
    return (Stretch){start, ir_sub(b, stretch.length, offset)};
}

static Subscript subscript_in(Builder *b, Stretch stretch, int round, int stride)
{
    Value *index = ir_with(b, OP_ADD, stretch.start, (int64_t)round * stride);
    return (Subscript){index, is_above(b, stretch.length, (int64_t)round * stride)};
}

static void count_digits(const Sort *s, Spans spans)
{
    Builder *b = s->b;
    Job job = sort_job(s, "count", TARGET_GPU);
    job.filled = VALUES(spans.counts, spans.earlier);
    Group group = begin_groups(b, job, spans.count);
    Value *counters = shared_array(b, IR_I32, DIGITS);
    ir_set(b, counters, group.thread, ir_i32(b, 0));

    Stretch section = begin_tiles(s, group, SPAN, SECTION);
    Stretch mine = rest_of(b, section, group.thread);
    Value *keys[COUNT_BATCH];
    for (int i = 0; i < COUNT_BATCH; i++)
        keys[i] = load_key(s, subscript_in(b, mine, i, GROUP_THREADS));
    Place earlier = earlier_place(b, spans, group.thread, section.start);
    ir_store(b, earlier, ir_get(b, counters, group.thread));
    group_barrier(b);
    for (int i = 0; i < COUNT_BATCH; i++) {
        Value *digit = digit_of_key(s, keys[i]);
        ir_begin_if(b, subscript_in(b, mine, i, GROUP_THREADS).exists);
        add_to_shared(b, counters, digit, ir_i32(b, 1));
        ir_end(b, NO_VALUES);
    }
    group_barrier(b);
    ir_end(b, NO_VALUES);

    Place count = count_place(b, spans, group.thread, group.index);
    ir_store(b, count, ir_get(b, counters, group.thread));
    ir_end(b, NO_VALUES);
}

/* The sum of `value` over the threads before this one. */
static Value *sum_before(const Sort *s, Group group, Value *value)
{
    Builder *b = s->b;
    Fold sums = fold_of_sums(b, "sort", IR_I32, 1);
    Values inclusive = one_value(b, value), total;
    scan_lanes(&sums, &inclusive, 1, group.lane, ir_i32(b, WARP_BITS));
    Value *before_warp = scan_warps(&sums, group, inclusive, &total).items[0];
    return ir_add(b, before_warp, ir_sub(b, inclusive.items[0], value));
}

/* Adds a digit's counts in some spans to `sum`. If `replaces`, each becomes the sum before it. */
static Value *add_counts(Builder *b, Spans spans, Value *digit, Stretch slice, Value *sum,
                         bool replaces)
{
    Op *loop = ir_begin_for(b, divide_up_by(b, slice.length, SUM_BATCH), VALUES(sum));
    Stretch rest = rest_of(b, slice, ir_with(b, OP_MUL, loop_index(loop), SUM_BATCH));
    Place places[SUM_BATCH];
    Value *counts[SUM_BATCH];
    for (int i = 0; i < SUM_BATCH; i++) {
        Subscript span = subscript_in(b, rest, i, 1);
        places[i] = count_place(b, spans, digit, span.index);
        places[i].guard = span.exists;
        counts[i] = ir_read(b, places[i]);
    }
    sum = loop_carried(loop, 0);
    for (int i = 0; i < SUM_BATCH; i++) {
        if (replaces)
            ir_store(b, places[i], sum);
        sum = ir_add(b, sum, counts[i]);
    }
    return ir_end(b, VALUES(sum))[0];
}

/* Replaces each count with the sum of the earlier spans'. A thread takes a digit in a slice of the
 * spans. */
static void sum_counts(const Sort *s, Spans spans)
{
    Builder *b = s->b;
    Job job = sort_job(s, "offsets", TARGET_GPU);
    Group group = begin_groups(b, job, ir_i32(b, DIGITS / SECTOR_DIGITS));
    Value *sums = shared_array(b, IR_I32, GROUP_THREADS), *zero = ir_i32(b, 0);
    Value *column = ir_with(b, OP_UREM, group.thread, SECTOR_DIGITS);
    Value *number = ir_with(b, OP_UDIV, group.thread, SECTOR_DIGITS);
    Value *digit = scale_add(b, group.index, SECTOR_DIGITS, column);
    Value *share = divide_up_by(b, spans.count, SLICES);
    Stretch slice = {.start = ir_mul(b, number, share)};
    slice.length = ir_min(b, share, ir_with(b, OP_MAX, ir_sub(b, spans.count, slice.start), 0));
    ir_set(b, sums, group.thread, add_counts(b, spans, digit, slice, zero, false));
    group_barrier(b);

    Op *loop = ir_begin_for(b, number, VALUES(zero));
    Value *earlier = ir_get(b, sums, scale_add(b, loop_index(loop), SECTOR_DIGITS, column));
    Value *sum = ir_add(b, loop_carried(loop, 0), earlier);
    sum = add_counts(b, spans, digit, slice, ir_end(b, VALUES(sum))[0], true);
    ir_begin_if(b, ir_with(b, OP_EQ, number, SLICES - 1));
    ir_store(b, count_place(b, spans, digit, spans.count), sum);
    ir_end(b, NO_VALUES);
    ir_end(b, NO_VALUES);
}

typedef struct {
    Group group;
    int rounds;      /* keys for each thread */
    bool votes;      /* finds equal digits with ballots, rather than through shared memory */
    Value *counters; /* for each warp and digit */
    Value *stage;    /* the tile in order, 32 bits at a time */
    Value *shifts;   /* for each digit, from a place in the stage to one in the stream */
    Stretch arriving, leaving;        /* the tile, from this thread's first key in each order */
    Value *slots[MOST_ROUNDS];        /* of the keys that this thread loads, in the stage */
    Value *destinations[MOST_ROUNDS]; /* of the keys that this thread takes from the stage */
} Mover;

static Value *warp_counter(Builder *b, const Mover *m, Value *digit)
{
    return scale_add(b, m->group.warp, DIGITS, digit);
}

static void clear_warp_counters(Builder *b, const Mover *m, Value *array)
{
    for (int i = 0; i < DIGITS; i += WARP_SIZE) {
        Value *counter = warp_counter(b, m, ir_with(b, OP_ADD, m->group.lane, i));
        ir_set(b, array, counter, ir_i32(b, 0));
    }
}

/* The lanes that have the same digit. */
static Value *find_peers(Builder *b, const Mover *m, Value *digit)
{
    if (!m->votes) {
        Value *mask = warp_counter(b, m, digit);
        add_to_shared(b, m->stage, mask, power_of_two(b, m->group.lane));
        warp_barrier(b);
        return ir_get(b, m->stage, mask);
    }
    Value *peers = ir_i32(b, -1);
    for (int bit = 0; bit < DIGIT_BITS; bit++) {
        Value *is_set = ir_with(b, OP_NE, ir_with(b, OP_AND, digit, 1 << bit), 0);
        Value *votes = ballot(b, is_set);
        Value *flip = ir_select(b, is_set, ir_i32(b, 0), ir_i32(b, -1));
        peers = ir_and(b, peers, ir_binary(b, OP_XOR, votes, flip));
    }
    return peers;
}

/* How many keys of this warp with the same digit come earlier. */
static Value *rank_in_warp(Builder *b, const Mover *m, Value *digit)
{
    Value *peers = find_peers(b, m, digit);
    Value *counter = warp_counter(b, m, digit);
    Value *earlier = ir_unary(b, OP_POPCOUNT, low_bits(b, peers, m->group.lane));
    Value *rank = ir_add(b, ir_get(b, m->counters, counter), earlier);
    warp_barrier(b);
    ir_begin_if(b, ir_with(b, OP_EQ, ir_binary(b, OP_USHR, peers, m->group.lane), 1));
    ir_set(b, m->counters, counter, ir_with(b, OP_ADD, rank, 1));
    if (!m->votes)
        ir_set(b, m->stage, counter, ir_i32(b, 0));
    ir_end(b, NO_VALUES);
    warp_barrier(b);
    return rank;
}

/* Turns the warps' counts into places in the stage, and moves the variable `next`, where this
 * thread's digit goes in the stream, past the tile. */
static void place_digits(const Sort *s, const Mover *m, Value *next)
{
    Builder *b = s->b;
    Value *counters[GROUP_WARPS], *before[GROUP_WARPS], *count = ir_i32(b, 0);
    for (int warp = 0; warp < GROUP_WARPS; warp++) {
        counters[warp] = ir_with(b, OP_ADD, m->group.thread, (int64_t)warp * DIGITS);
        before[warp] = count;
        count = ir_add(b, count, ir_get(b, m->counters, counters[warp]));
    }
    Value *start = sum_before(s, m->group, count);
    for (int warp = 0; warp < GROUP_WARPS; warp++)
        ir_set(b, m->counters, counters[warp], ir_add(b, start, before[warp]));
    Value *destination = ir_get_variable(b, next);
    ir_set(b, m->shifts, m->group.thread, ir_sub(b, destination, start));
    ir_set_variable(b, next, ir_add(b, destination, count));
}

static Value *high_slot(Builder *b, const Mover *m, Value *slot)
{
    return ir_with(b, OP_ADD, slot, (int64_t)m->rounds * GROUP_THREADS);
}

static void stage_key(Builder *b, const Mover *m, Value *slot, Value *key)
{
    if (key->type == IR_I64) {
        Value *high = ir_narrow(b, ir_binary(b, OP_USHR, key, ir_i32(b, 32)));
        ir_set(b, m->stage, high_slot(b, m, slot), high);
        key = ir_narrow(b, key);
    }
    ir_set(b, m->stage, slot, key);
}

static Value *staged_key(const Sort *s, const Mover *m, Value *slot)
{
    Builder *b = s->b;
    Value *low = ir_get(b, m->stage, slot);
    if (s->key.size < 8)
        return low;
    Value *high = ir_extend(b, ir_get(b, m->stage, high_slot(b, m, slot)));
    high = ir_binary(b, OP_SHL, high, ir_i32(b, 32));
    return ir_or(b, high, ir_convert(b, OP_UEXTEND, IR_I64, low));
}

static Value *leaving_slot(Builder *b, const Mover *m, int round)
{
    return ir_with(b, OP_ADD, m->group.thread, (int64_t)round * GROUP_THREADS);
}

/* Places past the end count as the last digit, so they stay at the end of the stage. */
static void stage_keys(const Sort *s, Mover *m, Value *next)
{
    Builder *b = s->b;
    Value *keys[MOST_ROUNDS];
    for (int i = 0; i < m->rounds; i++)
        keys[i] = load_key(s, subscript_in(b, m->arriving, i, WARP_SIZE));
    clear_warp_counters(b, m, m->counters);
    if (!m->votes)
        clear_warp_counters(b, m, m->stage);
    warp_barrier(b);
    for (int i = 0; i < m->rounds; i++) {
        Value *exists = subscript_in(b, m->arriving, i, WARP_SIZE).exists;
        Value *digit = ir_select(b, exists, digit_of_key(s, keys[i]), ir_i32(b, DIGITS - 1));
        /* The rank and the digit wait in one register. */
        m->slots[i] = scale_add(b, rank_in_warp(b, m, digit), DIGITS, digit);
    }
    group_barrier(b);
    place_digits(s, m, next);
    group_barrier(b);
    for (int i = 0; i < m->rounds; i++) {
        Value *digit = ir_with(b, OP_AND, m->slots[i], DIGITS - 1);
        Value *start = ir_get(b, m->counters, warp_counter(b, m, digit));
        m->slots[i] = ir_add(b, start, ir_with(b, OP_USHR, m->slots[i], DIGIT_BITS));
    }
    for (int i = 0; i < m->rounds; i++)
        stage_key(b, m, m->slots[i], keys[i]);
    group_barrier(b);
}

static Subscript destination_of(Builder *b, const Mover *m, int round)
{
    Value *exists = subscript_in(b, m->leaving, round, GROUP_THREADS).exists;
    return (Subscript){m->destinations[round], exists};
}

static void write_keys(const Sort *s, Mover *m)
{
    Builder *b = s->b;
    for (int i = 0; i < m->rounds; i++) {
        Value *key = staged_key(s, m, leaving_slot(b, m, i));
        Value *first = ir_add(b, m->group.thread, ir_get(b, m->shifts, digit_of_key(s, key)));
        m->destinations[i] = ir_with(b, OP_ADD, first, (int64_t)i * GROUP_THREADS);
        store_key(s, destination_of(b, m, i), key);
    }
    group_barrier(b);
}

static void move_word(const Sort *s, Word word, void *context)
{
    Builder *b = s->b;
    const Mover *m = context;
    Value *words[MOST_ROUNDS];
    for (int i = 0; i < m->rounds; i++)
        words[i] = load_word(s, subscript_in(b, m->arriving, i, WARP_SIZE), word);
    for (int i = 0; i < m->rounds; i++)
        ir_set(b, m->stage, m->slots[i], words[i]);
    group_barrier(b);
    for (int i = 0; i < m->rounds; i++) {
        Value *bits = ir_get(b, m->stage, leaving_slot(b, m, i));
        store_word(s, destination_of(b, m, i), word, bits);
    }
    group_barrier(b);
}

/* Where the group's first key with this thread's digit goes. */
static Value *first_destination(const Sort *s, Spans spans, Group group, int share)
{
    Builder *b = s->b;
    Value *first_key = ir_with(b, OP_MUL, group.index, share);
    Value *span = ir_with(b, OP_UDIV, first_key, SPAN);
    Value *total = ir_load(b, count_place(b, spans, group.thread, spans.count));
    Value *earlier = ir_load(b, count_place(b, spans, group.thread, span));
    earlier = ir_add(b, earlier, ir_load(b, earlier_place(b, spans, group.thread, first_key)));
    return ir_add(b, sum_before(s, group, total), earlier);
}

typedef struct {
    int rounds, resident_groups;
} Tuning;

/* Longer tiles leave in longer runs, but values, wide keys and floats need registers too. */
static Tuning tuning_for(const Sort *s)
{
    bool is_one_word = is_constant(s->value_size) && s->value_size->facts.high <= 4;
    if (!is_one_word)
        return (Tuning){8, 2};
    if (s->key.size == 8)
        return (Tuning){16, 2};
    if (s->from.values)
        return (Tuning){16, 3};
    return is_integer_constant(s->key.is_float, 0) ? (Tuning){MOST_ROUNDS, 3} : (Tuning){16, 5};
}

static void move_records(const Sort *s, Spans spans, int target)
{
    Builder *b = s->b;
    int planes = s->key.size == 8 ? 2 : 1;
    Mover m = {.rounds = 4};
    Job job = sort_job(s, "move", target);
    job.filled = filled_by_pass(s);
    if (target == TARGET_CUDA) {
        Tuning tuning = tuning_for(s);
        m.rounds = schedule_option(b, "sort_rounds", tuning.rounds);
        m.rounds = batch_of(1, m.rounds, 1, MOST_ROUNDS / planes);
        m.votes = schedule_option(b, "sort_votes", 1);
        job.resident_groups = schedule_option(b, "sort_resident", tuning.resident_groups);
    }
    int tile_size = m.rounds * GROUP_THREADS, share = tile_size > SECTION ? tile_size : SECTION;
    m.group = begin_groups(b, job, divide_up_by(b, s->length, share));
    int stage_size = planes * tile_size, table_size = GROUP_WARPS * DIGITS;
    m.counters = shared_array(b, IR_I32, table_size);
    m.stage = shared_array(b, IR_I32, stage_size > table_size ? stage_size : table_size);
    m.shifts = shared_array(b, IR_I32, DIGITS);

    Value *next = ir_variable(b, first_destination(s, spans, m.group, share));
    Value *first = scale_add(b, m.group.warp, (int64_t)m.rounds * WARP_SIZE, m.group.lane);
    Stretch tile = begin_tiles(s, m.group, share, tile_size);
    m.arriving = rest_of(b, tile, first);
    m.leaving = rest_of(b, tile, m.group.thread);
    stage_keys(s, &m, next);
    write_keys(s, &m);
    for_each_word(s, move_word, &m);
    ir_end(b, NO_VALUES);
    ir_end(b, NO_VALUES);
}

void sort_pass_on_gpu(const Sort *s)
{
    Builder *b = s->b;
    Spans spans = {.count = divide_up_by(b, s->length, SPAN)};
    spans.earlier = new_row(b, ir_with(b, OP_MUL, divide_up_by(b, s->length, SECTION), DIGITS), 2);
    spans.counts = new_row(b, ir_with(b, OP_MUL, ir_with(b, OP_ADD, spans.count, 1), DIGITS), 4);
    count_digits(s, spans);
    sum_counts(s, spans);
    ir_begin_if(b, ir_device(b, DEVICE_IS_CUDA));
    move_records(s, spans, TARGET_CUDA);
    ir_next_region(b, NO_VALUES);
    move_records(s, spans, TARGET_OPENCL);
    ir_end(b, NO_VALUES);
    release_all(b, VALUES(spans.counts, spans.earlier));
}
