/* A filter on CUDA, where an element pushes few times. A thread holds the values in registers while
 * its group looks back for its offset; and if that is at most once, nothing is counted beforehand.
 */
#include "ir/folds/element.h"
#include "ir/folds/prefixes.h"
#include "ir/folds/pushes.h"
#include "ir/plan/options.h"
#include "ir/transform/specialise.h"

enum { SHORTEST_ROW = 1024 };

/* A thread's share of a tile: in each round, the lanes of a warp take neighbouring elements. */
typedef struct {
    const Op *map;
    Group group;
    int rounds;
    Values kept;     /* for each vout, a bit for each push that each round may make */
    Values counts;   /* for each vout, of the whole warp */
    Values **fields; /* for each round and vout */
} Held;

static void hold_element(Builder *b, Held *held, int round, Value *exists, Value **position)
{
    int vouts = held->kept.count;
    Pushes pushes = {held->map, hold_push, .held = variables_for_fields(b, held->map)};
    bool is_guarded = has_effects(held->map->regions[0]);
    if (is_guarded)
        ir_begin_if(b, exists);
    run_pushing(b, &pushes, position);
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
            store_pushed(b, layout, stream, index, fields);
            ir_end(b, NO_VALUES);
        }
    }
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

void try_looking_back(Cases *cases, const Op *map)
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
