/* Maps with vouts. In general a rehearsal counts the pushes of each tile, the host makes streams of
 * just the right length, and the real run writes from each tile's offset. On CUDA, where an element
 * pushes few times, a thread holds the values in registers while its group looks back for its
 * offset; and if that is at most once, nothing is counted beforehand. */
#include "ir/folds/element.h"
#include "ir/folds/folds.h"
#include "ir/folds/prefixes.h"
#include "ir/plan/options.h"
#include "ir/transform/specialise.h"

enum {
    CPU_TILE = 4096,
    GPU_TILE = 32,
    SHORTEST_ROW = 1024,
    MOST_HELD_BYTES = 128,
    MOST_HELD_PUSHES = 8,
};

/* The pushes of one element. */
typedef struct Pushes Pushes;
struct Pushes {
    const Op *map;
    void (*accept)(Builder *b, const Pushes *pushes, int vout, Values fields);
    Values made;   /* for each vout, a variable that counts them */
    Values next;   /* for each vout, a variable: the subscript of the next push */
    Values limits; /* for each vout: where the tile's room ends */
    Values streams;
    Values *held; /* for each vout, variables for the fields of each push in turn */
};

static const Vout *vout_of(const Op *map, int vout)
{
    return &map->as.operation.vouts[vout];
}

static int vout_size(const Op *map, int vout)
{
    return vout_of(map, vout)->fields.items[0].element_size;
}

static Value *increment(Builder *b, Value *variable)
{
    Value *before = ir_get_variable(b, variable);
    ir_set_variable(b, variable, ir_with(b, OP_ADD, before, 1));
    return before;
}

static bool expand_push(Rewriter *r, Op *op)
{
    if (op->code != OP_PUSH)
        return false;
    Builder *b = r->b;
    const Pushes *pushes = r->context;
    int vout = op->as.number, bound = vout_of(pushes->map, vout)->bound;
    Value *made = pushes->made.items[vout];
    ir_begin_if(b, bound ? ir_with(b, OP_LT, ir_get_variable(b, made), bound) : ir_bool(b, true));
    increment(b, made);
    pushes->accept(b, pushes, vout, rewritten_all(r, op->operands, op->operand_count));
    ir_end(b, NO_VALUES);
    return true;
}

static Values variables_of(Builder *b, Values initial)
{
    Values variables = new_values(b, initial.count);
    for (int i = 0; i < initial.count; i++)
        variables.items[i] = ir_variable(b, initial.items[i]);
    return variables;
}

static void run_element(Builder *b, Pushes *pushes, Value *const position[AXES])
{
    pushes->made = new_values(b, pushes->map->as.operation.vout_count);
    LIST_EACH (made, pushes->made)
        *made = ir_variable(b, ir_i32(b, 0));
    Rewriter r = {.b = b, .hook = expand_push, .context = pushes};
    inline_region(&r, pushes->map->regions[0], position);
}

static void store_fields(Builder *b, const Vout *vout, Value *stream, Value *index, Values fields)
{
    index = as_subscript(b, index, 1);
    for (int i = 0; i < fields.count; i++) {
        Access field = vout->fields.items[i];
        Place place = row_place(stream, index, field.element_size, field.type, field.offset);
        ir_store(b, place, fields.items[i]);
    }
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
    ir_begin_if(b, ir_lt(b, index, pushes->limits.items[vout]));
    Value *stream = pushes->streams.items[vout];
    store_fields(b, vout_of(pushes->map, vout), stream, ir_narrow(b, index), fields);
    ir_end(b, NO_VALUES);
}

static void hold_push(Builder *b, const Pushes *pushes, int vout, Values fields)
{
    Value *made = ir_get_variable(b, pushes->made.items[vout]);
    int bound = vout_of(pushes->map, vout)->bound;
    for (int i = 0; i < bound * fields.count; i++) {
        Value *variable = pushes->held[vout].items[i];
        Value *is_it = bound > 1 ? ir_with(b, OP_EQ, made, i / fields.count + 1) : ir_bool(b, true);
        Value *before = ir_get_variable(b, variable);
        ir_set_variable(b, variable, ir_select(b, is_it, fields.items[i % fields.count], before));
    }
}

static Job filter_job(Builder *b, const Op *map, const char *suffix, int targets, Values filled)
{
    Value *work =
        ir_with(b, OP_MUL, product_of(b, map->operands, AXES), region_size(map->regions[0]));
    return (Job){map->as.operation.name, suffix, targets, work, filled, 0};
}

static void run_tile(Builder *b, Pushes *pushes, Value *tile, int tile_length)
{
    Value *const *extents = pushes->map->operands;
    Value *first = ir_with(b, OP_MUL, tile, tile_length), *position[AXES];
    Value *left = ir_sub(b, product_of(b, extents, AXES), first);
    Cursor cursor = new_cursor(b, first, extents);
    ir_begin_for(b, ir_narrow(b, ir_with(b, OP_MIN, left, tile_length)), NO_VALUES);
    read_cursor(b, &cursor, ir_bool(b, true), position);
    run_element(b, pushes, position);
    ir_end(b, NO_VALUES);
}

static void count_pushes(const Pyramid *p, const Op *map, int targets, int tile_length)
{
    Builder *b = p->fold->b;
    Values copies = {0};
    Pushes pushes = {.map = rehearsal_of(b, map, &copies), .accept = count_push};
    Job job = filter_job(b, map, "count", targets, one_value(b, p->entries));
    Value *tile = begin_items(b, job, ir_extend(b, p->tiles));
    Total counts = new_total(p->fold);
    pushes.next = counts.variables;
    run_tile(b, &pushes, tile, tile_length);
    record_total(p, ir_i32(b, 0), ir_narrow(b, tile), total_value(p->fold, counts));
    end_items(b);
    release_all(b, copies);
    complete_pyramid(p, targets);
}

/* Waits for the tuple in `row`, and releases the row. */
static Values fetch_lengths(const Fold *f, Value *row)
{
    Builder *b = f->b;
    Values lengths = new_values(b, f->count);
    for (int i = 0; i < f->count; i++) {
        MemoryType type = memory_type_of(f->types[i]);
        lengths.items[i] = ir_read(b, row_place(row, NULL, f->size, type, f->offsets[i]));
    }
    release(b, row);
    return lengths;
}

static Values total_pushes(const Pyramid *p, int targets)
{
    const Fold *f = p->fold;
    Builder *b = f->b;
    Value *row = new_row(b, ir_i32(b, 1), f->size), *one = ir_i64(b, 1);
    begin_items(b, (Job){f->name, "length", targets, one, one_value(b, row), 0}, one);
    store_tuple(f, row, NULL, prefix_of_tile(p, ir_i32(b, 0), p->tiles));
    end_items(b);
    return fetch_lengths(f, row);
}

static Values filter_in_two_passes(Builder *b, const Op *map, int targets)
{
    Fold sums = fold_of_sums(b, map->as.operation.name, IR_I64, map->as.operation.vout_count);
    int tile_length = targets == TARGET_CPU ? CPU_TILE : GPU_TILE;
    Value *tiles = divide_up_by(b, product_of(b, map->operands, AXES), tile_length);
    Pyramid p =
        new_pyramid(&sums, ir_i64(b, 1), checked_count(b, tiles, sums.name, "tiles"), false);
    count_pushes(&p, map, targets, tile_length);

    Pushes pushes = {.map = map, .accept = write_push, .limits = total_pushes(&p, targets)};
    pushes.streams = new_values(b, sums.count);
    for (int i = 0; i < sums.count; i++) {
        Value *length = checked_count(b, pushes.limits.items[i], sums.name, "pushed elements");
        pushes.streams.items[i] = new_row(b, length, vout_size(map, i));
    }
    Value *tile = begin_items(b, filter_job(b, map, "push", targets, pushes.streams), tiles);
    pushes.next = variables_of(b, prefix_of_tile(&p, ir_i32(b, 0), ir_narrow(b, tile)));
    run_tile(b, &pushes, tile, tile_length);
    end_items(b);
    release(b, p.entries);
    return pushes.streams;
}

/* A thread's share of a tile: in each round, the lanes of a warp take neighbouring elements. */
typedef struct {
    const Op *map;
    Group group;
    int rounds;
    Values kept;     /* for each vout, a bit for each push that each round may make */
    Values counts;   /* for each vout, of the whole warp */
    Values **fields; /* for each round and vout */
} Held;

static Values *variables_for_fields(Builder *b, const Op *map)
{
    Values *variables = NEW_ARRAY(b->arena, Values, map->as.operation.vout_count);
    for (int i = 0; i < map->as.operation.vout_count; i++)
        for (int push = 0; push < vout_of(map, i)->bound; push++)
            LIST_EACH (field, vout_of(map, i)->fields) {
                Value *zero = ir_zero(b, memory_value_type(field->type));
                LIST_PUSH(b->arena, variables[i], ir_variable(b, zero));
            }
    return variables;
}

static void hold_element(Builder *b, Held *held, int round, Value *exists, Value **position)
{
    int vouts = held->kept.count;
    Pushes pushes = {held->map, hold_push, .held = variables_for_fields(b, held->map)};
    bool is_guarded = has_effects(held->map->regions[0]);
    if (is_guarded)
        ir_begin_if(b, exists);
    run_element(b, &pushes, position);
    Values made = new_values(b, vouts), none = new_values(b, vouts);
    for (int i = 0; i < vouts; i++) {
        made.items[i] = ir_get_variable(b, pushes.made.items[i]);
        none.items[i] = ir_i32(b, 0);
    }
    if (is_guarded) {
        ir_next_region(b, made);
        made.items = ir_end(b, none);
    }
    for (int i = 0; i < vouts; i++) {
        int bound = vout_of(held->map, i)->bound;
        for (int push = 0; push < bound; push++) {
            Value *is_kept = ir_and(b, exists, is_above(b, made.items[i], push));
            Value *bit = ir_i32(b, 1LL << (round * bound + push));
            bit = ir_select(b, is_kept, bit, ir_i32(b, 0));
            held->kept.items[i] = ir_or(b, held->kept.items[i], bit);
        }
        LIST_EACH (field, pushes.held[i])
            *field = ir_get_variable(b, *field);
    }
    held->fields[round] = pushes.held;
}

static void hold_tile(const Fold *sums, Held *held, Value *const grid[AXES])
{
    Builder *b = sums->b;
    Value *position[AXES], *xs[WARP_SIZE] = {0}, *exists[WARP_SIZE] = {0};
    split_index(b, held->group.index, grid, AXES, position);
    Value *warp = scale_add(b, position[0], GROUP_WARPS, held->group.warp);
    Value *first = scale_add(b, warp, (int64_t)held->rounds * WARP_SIZE, held->group.lane);
    Value *last = ir_with(b, OP_SUB, held->map->operands[0], 1);
    for (int round = 0; round < held->rounds; round++) {
        Value *x = ir_with(b, OP_ADD, first, (int64_t)round * WARP_SIZE);
        exists[round] = ir_le(b, x, last);
        position[0] = xs[round] = as_subscript(b, ir_min(b, x, last), 1);
        start_loads(b, held->map->regions[0], position);
    }
    held->kept = zero_tuple(sums);
    held->fields = NEW_ARRAY(b->arena, Values *, held->rounds);
    for (int round = 0; round < held->rounds; round++) {
        position[0] = xs[round];
        hold_element(b, held, round, exists[round], position);
    }
    held->counts = new_values(b, sums->count);
    for (int i = 0; i < sums->count; i++)
        held->counts.items[i] = ir_unary(b, OP_POPCOUNT, held->kept.items[i]);
    scan_lanes(sums, &held->counts, 1, held->group.lane, ir_i32(b, WARP_BITS));
}

/* Pushes from `limit` on are dropped, unless that is NULL. */
static void write_held(Builder *b, const Held *held, int vout, Value *stream, Value *next,
                       Value *limit)
{
    const Vout *layout = vout_of(held->map, vout);
    for (int round = 0; round < held->rounds; round++) {
        Value *is_kept[MOST_HELD_PUSHES], *first = next;
        for (int push = 0; push < layout->bound; push++) {
            Value *bit = ir_i32(b, 1LL << (round * layout->bound + push));
            is_kept[push] = ir_with(b, OP_NE, ir_and(b, held->kept.items[vout], bit), 0);
            Value *votes = ballot(b, is_kept[push]);
            first =
                ir_add(b, first, ir_unary(b, OP_POPCOUNT, low_bits(b, votes, held->group.lane)));
            next = ir_add(b, next, ir_unary(b, OP_POPCOUNT, votes));
        }
        Values fields = {held->fields[round][vout].items, layout->fields.count, 0};
        for (int push = 0; push < layout->bound; push++, fields.items += fields.count) {
            Value *index = ir_with(b, OP_ADD, first, push);
            ir_begin_if(b,
                        limit ? ir_and(b, is_kept[push], ir_lt(b, index, limit)) : is_kept[push]);
            store_fields(b, layout, stream, index, fields);
            ir_end(b, NO_VALUES);
        }
    }
}

/* The most pushes of an element to one vout, or INT32_MAX if there is no bound. */
static int most_pushes(const Op *map)
{
    int most = 1;
    for (int i = 0; i < map->as.operation.vout_count; i++) {
        int bound = vout_of(map, i)->bound ? vout_of(map, i)->bound : INT32_MAX;
        most = bound > most ? bound : most;
    }
    return most;
}

/* The registers that one element's pushes take, if they have a small bound. */
static int held_bytes(const Op *map)
{
    int bytes = 0;
    for (int i = 0; i < map->as.operation.vout_count; i++)
        LIST_EACH (field, vout_of(map, i)->fields)
            bytes += vout_of(map, i)->bound * type_size(memory_value_type(field->type));
    return bytes;
}

/* The room that each vout needs. Streams for every possible push would waste too much, unless that
 * is one for each element. */
static Values measure_room(const Fold *sums, const Held *plan, Value *const grid[AXES],
                           Value *tiles)
{
    Builder *b = sums->b;
    Values room = new_values(b, sums->count), copies = {0};
    if (most_pushes(plan->map) == 1) {
        LIST_EACH (length, room)
            *length = ir_narrow(b, product_of(b, plan->map->operands, AXES));
        return room;
    }
    Held held = {.map = rehearsal_of(b, plan->map, &copies), .rounds = plan->rounds};
    Value *row = new_row(b, ir_i32(b, 1), sums->size);
    held.group = begin_groups(b, filter_job(b, held.map, "measure", TARGET_CUDA, NO_VALUES), tiles);
    hold_tile(sums, &held, grid);
    Values total;
    scan_warps(sums, held.group, held.counts, &total);
    ir_begin_if(b, ir_with(b, OP_EQ, held.group.thread, 0));
    for (int i = 0; i < sums->count; i++)
        ir_atomic_add(b, row_place(row, NULL, sums->size, MEMORY_I32, sums->offsets[i]),
                      total.items[i]);
    ir_end(b, NO_VALUES);
    ir_end(b, NO_VALUES);
    release_all(b, copies);
    return fetch_lengths(sums, row);
}

static Value *leading_part(Builder *b, Value *row, Value *length)
{
    Value *zero = ir_i32(b, 0), *one = ir_i32(b, 1);
    Values operands = VALUES(row, zero, zero, zero, zero, length, one, one, one);
    return ir_op(b, OP_DOMAIN, IR_STREAM, operands, NULL);
}

static Values filter_by_looking_back(Builder *b, const Op *map)
{
    Fold sums = fold_of_sums(b, map->as.operation.name, IR_I32, map->as.operation.vout_count);
    int bytes = schedule_option(b, "filter_bytes", MOST_HELD_BYTES);
    Held held = {.map = map};
    held.rounds = batch_of(held_bytes(map), bytes, region_size(map->regions[0]),
                           WARP_SIZE / most_pushes(map));
    Value *pieces = divide_up_by(b, map->operands[0], (int64_t)held.rounds * GROUP_THREADS);
    Value *grid[] = {pieces, map->operands[1], map->operands[2], map->operands[3]};
    Value *tiles = ir_narrow(b, product_of(b, grid, AXES));
    Pyramid p = new_pyramid(&sums, ir_i64(b, 1), tiles, true);
    Values streams = new_values(b, sums.count);
    Values room = measure_room(&sums, &held, grid, tiles);
    for (int i = 0; i < sums.count; i++)
        streams.items[i] = new_row(b, room.items[i], vout_size(map, i));
    Value *lengths_row = new_row(b, ir_i32(b, 1), sums.size);
    Job job = filter_job(b, map, "filter", TARGET_CUDA, streams);
    LIST_PUSH(b->arena, job.filled, lengths_row);
    job.resident_groups = schedule_option(b, "filter_resident", 0);

    held.group = begin_groups(b, job, tiles);
    hold_tile(&sums, &held, grid);
    Values total, before_warp = scan_warps(&sums, held.group, held.counts, &total);
    Values prefix = look_back(&p, held.group, ir_i32(b, 0), held.group.index, total);
    Values offsets = combine(&sums, prefix, before_warp);
    for (int i = 0; i < sums.count; i++)
        write_held(b, &held, i, streams.items[i], offsets.items[i],
                   most_pushes(map) > 1 ? room.items[i] : NULL);
    Value *is_last = ir_eq(b, ir_with(b, OP_ADD, held.group.index, 1), tiles);
    ir_begin_if(b, ir_and(b, is_last, ir_with(b, OP_EQ, held.group.thread, 0)));
    store_tuple(&sums, lengths_row, NULL, combine(&sums, prefix, total));
    ir_end(b, NO_VALUES);
    ir_end(b, NO_VALUES);

    release(b, p.entries);
    Values results = fetch_lengths(&sums, lengths_row);
    for (int i = 0; i < sums.count; i++)
        results.items[i] =
            leading_part(b, streams.items[i], ir_min(b, results.items[i], room.items[i]));
    return results;
}

static void try_looking_back(Cases *cases, const Op *map)
{
    Builder *b = cases->b;
    Specialised dense = normalise_and_specialise(b, map, (Assumptions){.collapses = true});
    Value *const *extents = dense.draft->operands;
    Value *count = product_of(b, extents, AXES);
    Value *is_one_row = ir_eq(b, count, ir_extend(b, extents[0]));
    Value *holds = ir_or(b, is_one_row, is_above(b, extents[0], SHORTEST_ROW - 1));
    holds = ir_and(b, holds, ir_with(b, OP_LE, count, INT32_MAX / most_pushes(map)));
    holds = ir_and(b, holds, ir_device(b, DEVICE_IS_CUDA));
    if (begin_case(cases, ir_and(b, dense.holds, holds)))
        end_case(cases, filter_by_looking_back(b, dense.draft));
}

Values expand_filter(Builder *b, const Op *draft)
{
    bool can_hold = !b->schedules_plainly && most_pushes(draft) <= MOST_HELD_PUSHES &&
                    held_bytes(draft) <= MOST_HELD_BYTES;
    explain(b->function, draft->location, "%s counts its pushes in one pass and writes them in %s",
            draft->as.operation.name,
            can_hold && most_pushes(draft) == 1 ? "another, or the same one on CUDA" : "another");
    Cases cases = {.b = b};
    begin_case(&cases, ir_device(b, DEVICE_IS_CPU));
    end_case(&cases, filter_in_two_passes(b, draft, TARGET_CPU));
    if (can_hold)
        try_looking_back(&cases, draft);
    return end_cases(&cases, filter_in_two_passes(b, draft, TARGET_GPU));
}
