#include "ir/gpu/feeds.h"
#include "ir/folds/grid.h"
#include "ir/gpu/tiler.h"
#include "ir/gpu/tiling.h"
#include "ir/streams.h"
#include "ir/transform/recompute.h"

enum {
    PIECE_BYTES = 16,
    FLOAT_PARTS = 3,
    QUIET_NAN = 0x7fc00000,
    LEAST_SPLIT_FLOAT = 24 << 23, /* 2^-103, whose last place is the least normal number */
};

typedef struct {
    Arena *arena;
    const Region *body;
    const Value *position, *turn;
    Map passed;
} Pairing;

static bool uses_only_sum(Pairing *p, Value *value)
{
    if (!is_defined_in(value, p->body) || map_get(&p->passed, value))
        return true;
    if (!value->op)
        return value != p->position && value != p->turn;
    Affine form = value->type == IR_I32 ? affine_of(value) : (Affine){0};
    bool holds = true;
    if (value->type != IR_I32 || term_of(&form, value)) {
        for (int i = 0; i < value->op->operand_count; i++)
            holds = holds && uses_only_sum(p, value->op->operands[i]);
    } else {
        LIST_EACH (term, form) {
            const Value *partner = term->variable == p->position ? p->turn
                                   : term->variable == p->turn   ? p->position
                                                                 : NULL;
            bool is_matched = !partner && (!term->variable || uses_only_sum(p, term->variable));
            LIST_EACH (other, form)
                is_matched |= partner && other->variable == partner &&
                              other->scale == term->scale && same_factors(other, term);
            holds &= is_matched;
        }
    }
    map_set(p->arena, &p->passed, value, holds ? value : NULL);
    return holds;
}

static void add_index(Axis *to, const Axis *from, int index)
{
    to->indices[to->count] = from->indices[index];
    to->extents[to->count++] = from->extents[index];
}

/* The index of the side that a turn's is only ever added to, or -1. */
static int partner_of(Builder *b, const Feeds *f, int side, const Value *turn, unsigned taken)
{
    const Axis *axis = &f->nest->sides[side];
    Value *operand = f->feeds[side].factor.operand.value;
    for (int i = 0; i < axis->count; i++) {
        Pairing p = {b->arena, f->nest->map->regions[0], axis->indices[i], .turn = turn};
        bool is_used = varies(&f->nest->variance, operand) >> axis->indices[i]->index & 1;
        if (!(taken >> i & 1) && is_used && uses_only_sum(&p, operand))
            return i;
    }
    return -1;
}

/* The first index is padded to whole runs, so that neighbouring columns stay together. */
static bool try_sliding(Builder *b, Feeds *f, int side)
{
    const Axis *turns = &f->nest->sweeps.items[0].turns;
    Feeds slid = *f;
    unsigned taken = 0;
    slid.depth.count = 0;
    slid.sliding_side = side;
    for (int i = 0; i < turns->count; i++) {
        int digit = partner_of(b, f, side, turns->indices[i], taken);
        add_index(digit < 0 ? &slid.depth : &slid.taps, turns, i);
        if (digit < 0)
            continue;
        taken |= 1U << digit;
        slid.tap_digits[slid.taps.count - 1] = digit;
        Value **extent = &slid.sides[side].extents[digit];
        Value *reach = ir_with(b, OP_SUB, clamp_between(b, turns->extents[i], 1, 1 << 29), 1);
        *extent = ir_add(b, *extent, reach);
        *extent = digit ? *extent
                        : ir_with(b, OP_MUL, divide_up_by(b, *extent, f->store_run), f->store_run);
    }
    if (!slid.taps.count || !slid.depth.count)
        return false;
    *f = slid;
    return true;
}

/* The load that is the operand, if its first two subscripts are just the turn and the slot. */
static const Op *find_plain_load(const Feeds *f, int side)
{
    const Feed *feed = &f->feeds[side];
    if (feed->parts > 1 || f->taps.count || f->depth.count > 1 || f->sides[side].count > 1)
        return NULL;
    const Op *load = defined_by(stored_factor(feed->factor), OP_LOAD);
    if (!load || load->as.access.element_size != feed->bytes || !load->as.access.is_dense ||
        memory_size(load->as.access.type) != feed->bytes ||
        !is_integer_constant(load->operands[ACCESS_GUARD], 1))
        return NULL;
    const Value *x = without_promises(load->operands[ACCESS_X]),
                *y = without_promises(load->operands[ACCESS_Y]);
    const Value *slot = f->sides[side].indices[0], *turn = f->depth.indices[0];
    bool is_plain = (x == turn && y == slot) || (x == slot && y == turn && f->unit->can_transpose);
    for (int i = ACCESS_Z; i <= ACCESS_W; i++)
        is_plain &= !sides_of(f->nest, load->operands[i]) &&
                    !(varies(&f->nest->variance, load->operands[i]) & ~VARIES_POSITION);
    return is_plain ? load : NULL;
}

/* The engine fills in zeros past the stream's end, which must so be the sum's. */
static Value *can_read_directly(Builder *b, const Feeds *f, const Feed *feed)
{
    if (!feed->load)
        return ir_bool(b, false);
    Value *stream = feed->load->operands[ACCESS_STREAM];
    Value *holds = ir_eq(b, ir_extent(b, stream, feed->is_transposed), f->depth_length);
    also(b, &holds, is_above(b, ir_query(b, stream, STREAM_ALIGNMENT, 0), PIECE_BYTES - 1));
    for (int axis = 1; axis < AXES; axis++) {
        Value *stride = ir_query(b, stream, STREAM_STRIDE, axis);
        Value *stray_bits = ir_with(b, OP_AND, stride, ~(int64_t)INT32_MAX | (PIECE_BYTES - 1));
        Value *is_single = ir_with(b, OP_EQ, ir_extent(b, stream, axis), 1);
        also(b, &holds, ir_with(b, OP_EQ, stray_bits, 0));
        also(b, &holds, ir_or(b, is_single, is_above(b, stride, 0)));
    }
    return holds;
}

static Value *limited_count(Builder *b, Feeds *f, Value *count)
{
    also(b, &f->holds, lies_within(b, (Range){count, count, true}, 1, MAX_LIMITED_TURNS / 2));
    return ir_narrow(b, clamp_between(b, count, 1, MAX_LIMITED_TURNS / 2));
}

static void count_feeds(Builder *b, Feeds *f)
{
    int mask = f->sides[COLUMNS].mask | f->sides[ROWS].mask;
    for (int axis = 0; axis < AXES; axis++)
        f->batch[axis] = mask >> axis & 1 ? ir_i32(b, 1) : f->nest->map->operands[axis];
    f->holds = ir_bool(b, true);
    for (int side = 0; side < 2; side++)
        f->lengths[side] = limited_count(b, f, axis_length(b, &f->sides[side]));
    f->depth_length = limited_count(b, f, axis_length(b, &f->depth));
    f->tap_count = limited_count(b, f, axis_length(b, &f->taps));
    f->batch_count = limited_count(b, f, element_count(b, f->batch));
}

/* Four lanes share a row, and should fill a sector of memory with each store. Lanes that check
 * their sums of parts may have diverged, and so cannot trade them. */
static int choose_store_run(const Feeds *f)
{
    bool is_narrow = false;
    REGION_WALK (op, f->nest->map->regions[0])
        is_narrow |= op->code == OP_STORE && op->as.access.element_size < 4;
    return is_narrow && !has_parts(f) ? TRADED_RUN : LANE_SUMS;
}

bool has_parts(const Feeds *f)
{
    return f->feeds[ROWS].parts + f->feeds[COLUMNS].parts > 2;
}

bool plan_feeds(Builder *b, const Nest *nest, Feeds *f)
{
    Factor factors[2];
    if (find_factors(nest, factors))
        return false;
    *f = (Feeds){nest, .sides = {nest->sides[0], nest->sides[1]},
                 .depth = nest->sweeps.items[0].turns, .sliding_side = NEITHER_SIDE};
    for (int side = 0; side < 2; side++) {
        Feed *feed = &f->feeds[side];
        bool is_float = factors[side].format == FORMAT_TF32;
        feed->factor = factors[side];
        feed->factor.format = is_float ? FORMAT_BF16 : factors[side].format;
        feed->parts = is_float && !holds_factor(FORMAT_BF16, factors[side]) ? FLOAT_PARTS : 1;
        feed->bytes = 4 / MATRIX_FORMATS[feed->factor.format].per_word;
    }
    f->store_run = choose_store_run(f);
    f->unit = find_group_unit(f->feeds[ROWS].factor.format, f->feeds[COLUMNS].factor.format);
    if (!f->unit)
        return false;
    if (!try_sliding(b, f, COLUMNS))
        try_sliding(b, f, ROWS);
    count_feeds(b, f);
    for (int side = 0; side < 2; side++) {
        Feed *feed = &f->feeds[side];
        feed->load = find_plain_load(f, side);
        feed->is_transposed =
            feed->load ? without_promises(feed->load->operands[ACCESS_X]) != f->depth.indices[0]
                       : !feed->factor.operand.follows_turn && f->unit->can_transpose &&
                             side != f->sliding_side;
        feed->is_direct = can_read_directly(b, f, feed);
    }
    return true;
}

static Value *stored_taps(Builder *b, const Feeds *f, int side)
{
    return side == f->sliding_side ? ir_i32(b, 1) : f->tap_count;
}

Value *packed_count(Builder *b, const Feeds *f, int side)
{
    Value *extents[AXES] = {f->depth_length, f->lengths[side], stored_taps(b, f, side),
                            f->batch_count};
    Value *count = ir_i64(b, 1);
    for (int axis = 0; axis < AXES; axis++)
        count = ir_with(b, OP_MIN, ir_mul(b, count, ir_extend(b, extents[axis])), UINT32_MAX);
    return ir_select(b, f->feeds[side].is_direct, ir_i64(b, 0), count);
}

void split_along(Builder *b, const Axis *axis, Value *number, Value *digits[AXES])
{
    Value *extents[AXES];
    for (int i = 0; i < AXES; i++)
        extents[i] = i < axis->count ? ir_with(b, OP_MAX, axis->extents[i], 1) : ir_i32(b, 1);
    unflatten_index(b, as_subscript(b, number, 1), extents, digits);
}

static void bind_batch(Rewriter *r, const Feeds *f, Value *batch)
{
    Value *position[AXES];
    unflatten_index(r->b, batch, f->batch, position);
    replace_all(r, f->nest->map->regions[0]->arguments.items, position, AXES);
}

static Value *compute_operand(Builder *b, const Feeds *f, int side, Corner at)
{
    Rewriter r = {.b = b};
    Value *slots[AXES], *turns[AXES], *taps[AXES];
    bind_batch(&r, f, at.batch);
    split_along(b, &f->sides[side], at.slot, slots);
    split_along(b, &f->depth, at.turn, turns);
    split_along(b, &f->taps, at.tap, taps);
    for (int i = 0; i < f->taps.count && side == f->sliding_side; i++) {
        int digit = f->tap_digits[i];
        Value *sum = slots[digit];
        slots[digit] = ir_min(b, sum, ir_with(b, OP_SUB, f->nest->sides[side].extents[digit], 1));
        taps[i] = ir_sub(b, sum, slots[digit]);
        taps[i] = ir_min(b, taps[i], ir_with(b, OP_SUB, f->taps.extents[i], 1));
    }
    replace_all(&r, f->sides[side].indices, slots, f->sides[side].count);
    replace_all(&r, f->depth.indices, turns, f->depth.count);
    replace_all(&r, f->taps.indices, taps, f->taps.count);
    return recompute(&r, f->nest->map->regions[0], f->feeds[side].factor.operand.value);
}

/* Each part is what the earlier ones leave, rounded. A float that overflows on the way, or that is
 * too small to split, ends as a NaN, and has its sums computed again. */
static void split_float(Builder *b, Value *value, Value *parts[FLOAT_PARTS])
{
    Value *bits = ir_convert(b, OP_BITCAST, IR_I32, value);
    Value *size = ir_with(b, OP_SUB, ir_with(b, OP_MUL, bits, 2), 1);
    Value *is_tiny = ir_with(b, OP_ULT, size, 2 * LEAST_SPLIT_FLOAT - 1);
    value = ir_select(b, is_tiny, ir_from_bits(b, IR_F32, QUIET_NAN), value);
    for (int i = 0; i < FLOAT_PARTS; i++) {
        bits = ir_convert(b, OP_BITCAST, IR_I32, value);
        bits = i + 1 < FLOAT_PARTS ? ir_with(b, OP_ADD, bits, 1 << 15) : bits;
        bits = ir_with(b, OP_AND, bits, -(1 << 16));
        parts[i] = ir_with(b, OP_USHR, bits, 16);
        value = ir_sub(b, value, ir_convert(b, OP_BITCAST, IR_F32, bits));
    }
}

/* One word of each part, from number `first` of a line on. Past the line's end it has zeros. */
static void compute_words(Builder *b, const Feeds *f, int side, Corner at, Value *first,
                          Value *words[FLOAT_PARTS])
{
    const Feed *feed = &f->feeds[side];
    Value *length = feed->is_transposed ? f->lengths[side] : f->depth_length;
    Values fields[FLOAT_PARTS] = {0};
    for (int i = 0; i < 4 / feed->bytes; i++) {
        Value *number = ir_with(b, OP_ADD, first, i), *parts[FLOAT_PARTS];
        *(feed->is_transposed ? &at.slot : &at.turn) = clamp_run(b, number, length, 1);
        Value *value = compute_operand(b, f, side, at);
        value = ir_select(b, ir_lt(b, number, length), value, ir_zero(b, value->type));
        if (feed->parts > 1)
            split_float(b, value, parts);
        else
            parts[0] = encode_factor(b, feed->factor.format, value);
        for (int part = 0; part < feed->parts; part++)
            LIST_PUSH(b->arena, fields[part], parts[part]);
    }
    for (int part = 0; part < feed->parts; part++)
        words[part] = ir_op(b, OP_JOIN, IR_I32, fields[part], NULL);
}

/* Neighbouring threads read neighbouring elements. Where those go to different lines, each thread
 * writes two pieces, which are a whole sector. */
static void launch_packing(Builder *b, const Feeds *f, int side, Value *packed, const Op *map)
{
    const Feed *feed = &f->feeds[side];
    bool goes_along = feed->factor.operand.follows_turn != feed->is_transposed;
    int pieces = goes_along ? 1 : 2, count = pieces * PIECE_BYTES / 4;
    Value *extents[AXES] = {[2] = stored_taps(b, f, side), f->batch_count}, *cell[AXES];
    extents[!goes_along] = ir_with(b, OP_UDIV, ir_extent(b, packed, 0), pieces);
    extents[goes_along] = ir_extent(b, packed, 1);
    Job job = {map->as.operation.name, side == ROWS ? "packed_rows" : "packed_columns", TARGET_CUDA,
               .work = packed_count(b, f, side), .filled = VALUES(packed)};
    Value *item = begin_items(b, job, element_count(b, extents));
    unflatten_index(b, as_subscript(b, ir_narrow(b, item), 1), extents, cell);
    Value *line = cell[goes_along], *piece = ir_with(b, OP_MUL, cell[!goes_along], pieces);
    Corner at = {line, line, cell[2], .batch = cell[3]};
    Value *words[2 * PIECE_BYTES / 4][FLOAT_PARTS];
    for (int i = 0; i < count; i++) {
        Value *first =
            scale_add(b, piece, PIECE_BYTES / feed->bytes, ir_i32(b, i * 4 / feed->bytes));
        compute_words(b, f, side, at, first, words[i]);
    }
    for (int i = 0; i < feed->parts * count; i++) {
        Place place = {packed, .access = {MEMORY_I32, ROLE_OUTPUT, PIECE_BYTES, i * 4 % PIECE_BYTES,
                                          PIECE_BYTES, .is_dense = true}};
        place.at[0] = ir_with(b, OP_ADD, piece, i % count * 4 / PIECE_BYTES);
        place.at[1] = line;
        place.at[2] = scale_add(b, cell[2], feed->parts, ir_i32(b, i / count));
        place.at[3] = cell[3];
        ir_store(b, place, words[i % count][i / count]);
    }
    end_items(b);
}

Values pack_feeds(Builder *b, Feeds *f, const Op *map)
{
    Values temporaries = {0};
    for (int side = 0; side < 2; side++) {
        Feed *feed = &f->feeds[side];
        Value *extents[AXES] = {[3] = f->batch_count};
        extents[feed->is_transposed] = f->depth_length;
        extents[!feed->is_transposed] = f->lengths[side];
        extents[0] = divide_up_by(b, extents[0], LINE_BYTES / feed->bytes);
        extents[0] = ir_with(b, OP_MUL, extents[0], LINE_BYTES / PIECE_BYTES);
        extents[2] = ir_with(b, OP_MUL, stored_taps(b, f, side), feed->parts);
        feed->stream = ir_name(ir_temporary(b, ir_i32(b, AXES), extents, PIECE_BYTES), "packed");
        LIST_PUSH(b->arena, temporaries, feed->stream);
        ir_begin_if(b, ir_not(b, feed->is_direct));
        launch_packing(b, f, side, feed->stream, map);
        ir_end(b, NO_VALUES);
        if (feed->load)
            feed->stream =
                ir_select(b, feed->is_direct, feed->load->operands[ACCESS_STREAM], feed->stream);
    }
    return temporaries;
}

static Value *slide_of(Builder *b, const Feeds *f, Value *tap)
{
    const Axis *side = &f->sides[f->sliding_side];
    Value *taps[AXES], *digits[AXES];
    split_along(b, &f->taps, tap, taps);
    for (int i = 0; i < side->count; i++)
        digits[i] = ir_i32(b, 0);
    for (int i = 0; i < f->taps.count; i++)
        digits[f->tap_digits[i]] = taps[i];
    return join_index(b, digits, side->extents, side->count);
}

void locate_box(Builder *b, const Feeds *f, int side, Corner corner, Value *at[AXES])
{
    const Feed *feed = &f->feeds[side];
    if (side == f->sliding_side) {
        corner.slot = ir_add(b, corner.slot, slide_of(b, f, corner.tap));
        corner.tap = ir_i32(b, 0);
    }
    at[feed->is_transposed] = corner.turn;
    at[!feed->is_transposed] = corner.slot;
    at[2] = scale_add(b, corner.tap, feed->parts, ir_i32(b, corner.part));
    at[3] = corner.batch;
    Rewriter r = {.b = b};
    bind_batch(&r, f, corner.batch);
    for (int axis = 2; axis < AXES && feed->load; axis++) {
        Value *own = recompute(&r, f->nest->map->regions[0], feed->load->operands[ACCESS_X + axis]);
        at[axis] = ir_select(b, feed->is_direct, own, at[axis]);
    }
}
