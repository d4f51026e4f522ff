/* Maps with vouts. A rehearsal counts the pushes of each tile, the host makes streams of just the
 * right length, and the real run writes from each tile's offset. */
#include "ir/cpu/cpu.h"
#include "ir/folds/element.h"
#include "ir/folds/folds.h"
#include "ir/folds/prefixes.h"
#include "ir/folds/pushes.h"
#include "ir/plan/options.h"
#include "ir/transform/specialise.h"

enum {
    CPU_TILE = 4096,
    GPU_TILE = 32,
    LANE_TILE = 1024,
    LANE_TOTALS = 32,
    SHORTEST_ROW_FOR_LANES = 64,
    MOST_STARTS = 1 << 29,
    LIGHT_BODY = 24,
};

/* With lanes, a tile is a piece of one row. Otherwise tiles run on from row to row. */
typedef struct {
    int targets, length;
    bool has_lanes;
    /* If pushes are too many for lanes to hold: a stream for each vout, in which the rehearsal
     * notes how many come before each element in its tile. */
    Values starts;
} Tiling;

static Values variables_of(Builder *b, Values initial)
{
    Values variables = new_values(b, initial.count);
    for (int i = 0; i < initial.count; i++)
        variables.items[i] = ir_variable(b, initial.items[i]);
    return variables;
}

static void count_push(Builder *b, const Pushes *pushes, int vout, Values fields)
{
    (void)fields;
    increment(b, pushes->next.items[vout]);
}

/* Colliding scatters can make a run push more than its rehearsal did. */
static void write_push(Builder *b, const Pushes *pushes, int vout, Values fields)
{
    Value *index = increment(b, pushes->next.items[vout]);
    ir_begin_if(b, ir_binary(b, OP_ULT, index, pushes->limits.items[vout]));
    index = index->type == IR_I64 ? ir_narrow(b, index) : index;
    Value *stream = pushes->streams.items[vout];
    store_pushed(b, vout_of(pushes->map, vout), stream, index, fields);
    ir_end(b, NO_VALUES);
}

static void run_tile(Builder *b, Pushes *pushes, Value *tile, int tile_length)
{
    Value *const *extents = pushes->map->operands;
    Value *first = ir_with(b, OP_MUL, tile, tile_length), *position[AXES];
    Value *left = ir_sub(b, product_of(b, extents, AXES), first);
    Cursor cursor = new_cursor(b, first, extents);
    ir_begin_for(b, ir_narrow(b, ir_with(b, OP_MIN, left, tile_length)), NO_VALUES);
    read_cursor(b, &cursor, ir_bool(b, true), position);
    run_pushing(b, pushes, position);
    ir_end(b, NO_VALUES);
}

/* What each element of a tile pushed to one vout. */
typedef struct {
    Value *made;
    Values fields; /* an array for each field of each push in turn */
} Staged;

static Value *pieces_in_row(Builder *b, const Op *map)
{
    return divide_up_by(b, map->operands[0], LANE_TILE);
}

static Staged *new_stages(Builder *b, const Op *map, bool keeps_fields)
{
    Staged *staged = NEW_ARRAY(b->arena, Staged, map->as.operation.vout_count);
    for (int i = 0; i < map->as.operation.vout_count; i++) {
        staged[i].made = shared_array(b, IR_I32, LANE_TILE);
        for (int push = 0; push < vout_of(map, i)->bound && keeps_fields; push++)
            LIST_EACH (field, vout_of(map, i)->fields)
                LIST_PUSH(b->arena, staged[i].fields,
                          shared_array(b, memory_value_type(field->type), LANE_TILE));
    }
    return staged;
}

typedef struct {
    Value *first[AXES], *length;
} Piece;

static Piece piece_of_row(Builder *b, const Op *map, Value *tile)
{
    Value *grid[] = {pieces_in_row(b, map), map->operands[1], map->operands[2], map->operands[3]};
    Piece piece;
    split_index(b, tile, grid, AXES, piece.first);
    piece.first[0] = ir_with(b, OP_MUL, piece.first[0], LANE_TILE);
    piece.length = ir_with(b, OP_MIN, ir_sub(b, map->operands[0], piece.first[0]), LANE_TILE);
    return piece;
}

/* Opens a loop over the piece's elements. */
static Op *begin_piece(Builder *b, const Piece *piece, Value *position[AXES])
{
    Op *loop = ir_begin_for(b, piece->length, NO_VALUES);
    for (int axis = 1; axis < AXES; axis++)
        position[axis] = piece->first[axis];
    position[0] = as_subscript(b, ir_add(b, piece->first[0], loop_index(loop)), 1);
    return loop;
}

/* Lanes run the elements, and leave their pushes in arrays. */
static Staged *stage_tile(Builder *b, const Op *map, const Piece *piece, bool keeps_fields)
{
    Value *position[AXES];
    Staged *staged = new_stages(b, map, keeps_fields);
    Op *loop = begin_piece(b, piece, position);
    mark_long_and_independent(loop);
    Pushes pushes = {map, hold_push, .held = variables_for_fields(b, map)};
    run_pushing(b, &pushes, position);
    for (int i = 0; i < pushes.made.count; i++) {
        ir_set(b, staged[i].made, loop_index(loop), ir_get_variable(b, pushes.made.items[i]));
        for (int k = 0; k < staged[i].fields.count; k++)
            ir_set(b, staged[i].fields.items[k], loop_index(loop),
                   ir_get_variable(b, pushes.held[i].items[k]));
    }
    ir_end(b, NO_VALUES);
    return staged;
}

static Value *count_staged(Builder *b, Value *made, Value *length)
{
    Value *totals = shared_array(b, IR_I32, LANE_TOTALS), *zero = ir_i32(b, 0);
    Op *lanes = ir_begin_for(b, ir_i32(b, LANE_TOTALS), NO_VALUES);
    mark_independent(lanes);
    const Op *loop = ir_begin_for(b, divide_up_by(b, length, LANE_TOTALS), VALUES(zero));
    Value *at = scale_add(b, loop_index(loop), LANE_TOTALS, loop_index(lanes));
    Value *exists = ir_lt(b, at, length);
    Value *own = ir_select(b, exists, ir_get(b, made, at), zero);
    Value *sum = ir_end(b, VALUES(ir_add(b, loop_carried(loop, 0), own)))[0];
    ir_set(b, totals, loop_index(lanes), sum);
    ir_end(b, NO_VALUES);
    loop = ir_begin_for(b, ir_i32(b, LANE_TOTALS), VALUES(zero));
    sum = ir_add(b, loop_carried(loop, 0), ir_get(b, totals, loop_index(loop)));
    return ir_extend(b, ir_end(b, VALUES(sum))[0]);
}

/* Closes up the gaps with no branch: what was not pushed is copied too, and then overwritten. */
static void write_staged(Builder *b, const Pushes *pushes, int vout, const Staged *staged,
                         Value *length)
{
    const Vout *layout = vout_of(pushes->map, vout);
    int count = layout->fields.count;
    Values packed = new_values(b, count), fields = new_values(b, count);
    for (int i = 0; i < count; i++)
        packed.items[i] = shared_array(b, memory_value_type(layout->fields.items[i].type),
                                       LANE_TILE * layout->bound);
    Op *loop = ir_begin_for(b, length, VALUES(ir_i32(b, 0)));
    for (int i = 0; i < staged->fields.count; i++) {
        Value *to = ir_with(b, OP_ADD, loop_carried(loop, 0), i / count);
        ir_set(b, packed.items[i % count], to,
               ir_get(b, staged->fields.items[i], loop_index(loop)));
    }
    Value *made = ir_get(b, staged->made, loop_index(loop));
    made = ir_end(b, VALUES(ir_add(b, loop_carried(loop, 0), made)))[0];

    Value *first = ir_narrow(b, ir_get_variable(b, pushes->next.items[vout]));
    Value *room = ir_sub(b, ir_narrow(b, pushes->limits.items[vout]), first);
    loop = ir_begin_for(b, ir_min(b, made, room), NO_VALUES);
    mark_long_and_independent(loop);
    for (int i = 0; i < count; i++)
        fields.items[i] = ir_get(b, packed.items[i], loop_index(loop));
    store_pushed(b, layout, pushes->streams.items[vout], ir_add(b, first, loop_index(loop)),
                 fields);
    ir_end(b, NO_VALUES);
}

static Place start_of(Builder *b, const Op *map, Value *starts, const Piece *piece, Value *turn)
{
    Value *index = ir_add(b, join_index(b, piece->first, map->operands, AXES), turn);
    Place place = row_place(starts, as_subscript(b, index, 1), 4, MEMORY_I32, 0);
    place.access.small_strides = true;
    return place;
}

/* It stops at 2^31, which no stream can hold, rather than wrap. */
static void count_in_lane(Builder *b, const Pushes *pushes, int vout, Values fields)
{
    (void)fields;
    Value *count = ir_with(b, OP_ADD, ir_get_variable(b, pushes->next.items[vout]), 1);
    ir_set_variable(b, pushes->next.items[vout], ir_with(b, OP_UMIN, count, INT32_MIN));
}

static void note_starts(Builder *b, const Op *map, const Piece *piece, Values starts, Values totals)
{
    Value *position[AXES];
    const Staged *staged = new_stages(b, map, false);
    Op *loop = begin_piece(b, piece, position);
    mark_long_and_independent(loop);
    Pushes pushes = {map, count_in_lane, .next = new_values(b, starts.count)};
    LIST_EACH (count, pushes.next)
        *count = ir_variable(b, ir_i32(b, 0));
    run_pushing(b, &pushes, position);
    for (int i = 0; i < starts.count; i++)
        ir_set(b, staged[i].made, loop_index(loop), ir_get_variable(b, pushes.next.items[i]));
    ir_end(b, NO_VALUES);
    for (int i = 0; i < starts.count; i++) {
        loop = ir_begin_for(b, piece->length, VALUES(ir_i64(b, 0)));
        Place start = start_of(b, map, starts.items[i], piece, loop_index(loop));
        ir_store(b, start, ir_narrow(b, loop_carried(loop, 0)));
        Value *made =
            ir_convert(b, OP_UEXTEND, IR_I64, ir_get(b, staged[i].made, loop_index(loop)));
        Value *total = ir_end(b, VALUES(ir_add(b, loop_carried(loop, 0), made)))[0];
        ir_set_variable(b, totals.items[i], total);
    }
}

/* Whether a loop does little but push at every turn. Lanes store one at a time, so gain nothing. */
static bool only_pushes(const Op *map)
{
    REGION_WALK (op, map->regions[0])
        if (op->code == OP_PUSH && is_loop(op->parent->owner))
            return region_size(map->regions[0]) <= LIGHT_BODY;
    return false;
}

/* Each element writes its own pushes, from its start. */
static void write_from_starts(Builder *b, const Pushes *tile, const Piece *piece, Values starts)
{
    Pushes own = *tile;
    Value *position[AXES];
    own.limits = new_values(b, starts.count);
    own.next = new_values(b, starts.count);
    for (int i = 0; i < starts.count; i++) {
        own.limits.items[i] = ir_narrow(b, tile->limits.items[i]);
        own.next.items[i] = ir_narrow(b, ir_get_variable(b, tile->next.items[i]));
    }
    Op *loop = begin_piece(b, piece, position);
    if (!only_pushes(own.map))
        mark_long_and_independent(loop);
    for (int i = 0; i < starts.count; i++) {
        Value *start = ir_load(b, start_of(b, own.map, starts.items[i], piece, loop_index(loop)));
        own.next.items[i] = ir_variable(b, ir_add(b, own.next.items[i], start));
    }
    run_pushing(b, &own, position);
    ir_end(b, NO_VALUES);
}

static void count_pushes(const Pyramid *p, const Op *map, Tiling tiling)
{
    Builder *b = p->fold->b;
    Values copies = {0};
    Pushes pushes = {.map = rehearsal_of(b, map, &copies), .accept = count_push};
    Values filled = {0};
    LIST_PUSH(b->arena, filled, p->entries);
    LIST_EACH (starts, tiling.starts)
        LIST_PUSH(b->arena, filled, *starts);
    Job job = filter_job(b, map, "count", tiling.targets, filled);
    Value *tile = begin_items(b, job, ir_extend(b, p->tiles));
    Total counts = new_total(p->fold);
    pushes.next = counts.variables;
    Piece piece = tiling.has_lanes ? piece_of_row(b, map, tile) : (Piece){0};
    if (tiling.starts.count) {
        note_starts(b, pushes.map, &piece, tiling.starts, pushes.next);
    } else if (tiling.has_lanes) {
        const Staged *staged = stage_tile(b, pushes.map, &piece, false);
        for (int i = 0; i < pushes.next.count; i++)
            ir_set_variable(b, pushes.next.items[i], count_staged(b, staged[i].made, piece.length));
    } else {
        run_tile(b, &pushes, tile, tiling.length);
    }
    record_total(p, ir_i32(b, 0), ir_narrow(b, tile), total_value(p->fold, counts));
    end_items(b);
    release_all(b, copies);
    complete_pyramid(p, tiling.targets);
}

static Values total_pushes(const Pyramid *p, int targets)
{
    const Fold *f = p->fold;
    Builder *b = f->b;
    Value *row = new_row(b, ir_i32(b, 1), f->size), *one = ir_i64(b, 1);
    begin_items(b, (Job){f->name, "length", targets, one, .filled = one_value(b, row)}, one);
    store_tuple(f, row, NULL, prefix_of_tile(p, ir_i32(b, 0), p->tiles));
    end_items(b);
    return fetch_lengths(f, row);
}

static Values filter_in_two_passes(Builder *b, const Op *map, Tiling tiling)
{
    Fold sums = fold_of_sums(b, map->as.operation.name, IR_I64, map->as.operation.vout_count);
    int targets = tiling.targets;
    Value *tiles = divide_up_by(b, product_of(b, map->operands, AXES), tiling.length);
    if (tiling.has_lanes) {
        Value *pieces = ir_extend(b, pieces_in_row(b, map));
        tiles = ir_mul(b, pieces, product_of(b, map->operands + 1, AXES - 1));
    }
    Pyramid p =
        new_pyramid(&sums, ir_i64(b, 1), checked_count(b, tiles, sums.name, "tiles"), false);
    count_pushes(&p, map, tiling);

    Pushes pushes = {.map = map, .accept = write_push, .limits = total_pushes(&p, targets)};
    pushes.streams = new_values(b, sums.count);
    for (int i = 0; i < sums.count; i++) {
        Value *length = checked_count(b, pushes.limits.items[i], sums.name, "pushed elements");
        pushes.streams.items[i] = new_row(b, length, vout_size(map, i));
    }
    const char *suffix = tiling.starts.count ? "push_apart"
                         : tiling.has_lanes  ? "push_staged"
                                             : "push";
    Value *tile = begin_items(b, filter_job(b, map, suffix, targets, pushes.streams), tiles);
    pushes.next = variables_of(b, prefix_of_tile(&p, ir_i32(b, 0), ir_narrow(b, tile)));
    Piece piece = tiling.has_lanes ? piece_of_row(b, map, tile) : (Piece){0};
    if (tiling.starts.count) {
        write_from_starts(b, &pushes, &piece, tiling.starts);
    } else if (tiling.has_lanes) {
        const Staged *staged = stage_tile(b, map, &piece, true);
        for (int i = 0; i < sums.count; i++)
            write_staged(b, &pushes, i, &staged[i], piece.length);
    } else {
        run_tile(b, &pushes, tile, tiling.length);
    }
    end_items(b);
    release(b, p.entries);
    release_all(b, tiling.starts);
    return pushes.streams;
}

static void try_lanes(Cases *cases, const Op *map, bool can_hold)
{
    Builder *b = cases->b;
    Specialised dense = normalise_and_specialise(b, map, (Assumptions){.collapses = true});
    also(b, &dense.holds, is_above(b, dense.draft->operands[0], SHORTEST_ROW_FOR_LANES - 1));
    Value *count = product_of(b, map->operands, AXES);
    if (!can_hold)
        also(b, &dense.holds, ir_with(b, OP_LT, count, MOST_STARTS));
    if (!begin_case(cases, ir_and(b, ir_device(b, DEVICE_IS_CPU), dense.holds)))
        return;
    Tiling tiling = {TARGET_CPU, LANE_TILE, .has_lanes = true};
    for (int i = 0; i < map->as.operation.vout_count && !can_hold; i++)
        LIST_PUSH(b->arena, tiling.starts, new_row(b, ir_narrow(b, count), 4));
    end_case(cases, filter_in_two_passes(b, dense.draft, tiling));
}

Values expand_filter(Builder *b, const Op *draft)
{
    draft = b->schedules_plainly ? draft : with_tight_bounds(b, draft);
    bool can_hold = !b->schedules_plainly && most_pushes(draft) <= MOST_HELD_PUSHES &&
                    held_bytes(draft) <= MOST_HELD_BYTES;
    explain(b->function, draft->location, "%s counts its pushes in one pass and writes them in %s",
            draft->as.operation.name,
            can_hold && most_pushes(draft) == 1 ? "another, or the same one on CUDA" : "another");
    Cases cases = {.b = b};
    if (!b->schedules_plainly && schedule_option(b, "cpu_lanes", 1))
        try_lanes(&cases, draft, can_hold);
    begin_case(&cases, ir_device(b, DEVICE_IS_CPU));
    end_case(&cases, filter_in_two_passes(b, draft, (Tiling){TARGET_CPU, .length = CPU_TILE}));
    if (can_hold)
        try_looking_back(&cases, draft);
    return end_cases(&cases,
                     filter_in_two_passes(b, draft, (Tiling){TARGET_GPU, .length = GPU_TILE}));
}
