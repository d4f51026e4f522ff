/* Atomic updates of a small stream contend. So each group updates a private table in shared memory,
 * and applies that table to the stream when it has done its many elements. A GPU's lanes are spread
 * over as many copies of the table as fit, which keeps them in different banks. */
#include "ir/analysis/variance.h"
#include "ir/atomics.h"
#include "ir/cpu/cpu.h"
#include "ir/folds/element.h"
#include "ir/folds/folds.h"
#include "ir/folds/grid.h"
#include "ir/plan/options.h"
#include "ir/plan/variants.h"
#include "ir/transform/specialise.h"

enum {
    GPU_WORDS = 1 << 13,
    CPU_WORDS = 1 << 16,
    MOST_TABLES = 4,
    ELEMENTS_PER_WORD = 16, /* with fewer, clearing and adding the tables is not repaid */
    SHORTEST_ROW = 256,
    CPU_TILE = 2048,
    MOST_DEFERRED = 8,
    CPU_COPIES = 4, /* so that neighbours with the same value do not wait for each other */
    CPU_COPIED_WORDS = 1 << 12,
    GROUPS_PER_UNIT = 24,
};

typedef struct {
    Value *stream;
    Access access;
    const Op *first;          /* of its updates */
    Value *extents[1 + AXES]; /* the words of an element, then the stream's extents */
    Value *words, *copy_bits, *array;
} Table;

/* On the CPU, lanes work out a tile's updates, and a scalar loop then applies them. */
typedef struct {
    const Op *op;
    Value *slot, *value;   /* variables; there is no `value` if all elements agree on it */
    Value *slots, *values; /* arrays */
} Deferred;

typedef struct {
    const Op *map;
    int targets, threads;
    Table tables[MOST_TABLES];
    int table_count, capacity; /* in words, of each */
    Value *thread;
    LIST(Deferred) deferred;
} Scatter;

static bool is_used(const Region *region, const Value *value)
{
    LIST_EACH (yield, region->yields)
        if (*yield == value)
            return true;
    REGION_EACH (op, region) {
        for (int i = 0; i < op->operand_count; i++)
            if (op->operands[i] == value)
                return true;
        for (int i = 0; i < op->region_count; i++)
            if (is_used(op->regions[i], value))
                return true;
    }
    return false;
}

/* Whether one element may add to the same float twice. It would see the rounding change. */
static bool may_add_again(const Op *add, const Op *other)
{
    return is_in_loop(add) ||
           (other != add && (other->as.access.offset == add->as.access.offset ||
                             !is_integer_constant(other->operands[ACCESS_OFFSET], 0)));
}

static bool can_privatise(const Region *body, const Op *add)
{
    Access access = add->as.access;
    if (access.role != ROLE_SCATTER || (access.type != MEMORY_I32 && access.type != MEMORY_F32))
        return false;
    bool adds_floats = access.type == MEMORY_F32 && access.update == OP_ADD;
    REGION_WALK (op, body) {
        if (!is_access(op) || op->operands[ACCESS_STREAM] != add->operands[ACCESS_STREAM])
            continue;
        if (op->code != OP_ATOMIC || is_used(body, op->results[0]))
            return false;
        if (!are_like_updates(op, add))
            continue;
        REGION_WALK (other, body)
            if (other->code == OP_ATOMIC &&
                other->operands[ACCESS_STREAM] == op->operands[ACCESS_STREAM] &&
                (are_like_updates(op, other) ? adds_floats && may_add_again(op, other)
                                             : !are_always_apart(op, other)))
                return false;
    }
    return true;
}

static const Table *table_of(const Scatter *s, const Op *update)
{
    for (int i = 0; i < s->table_count; i++)
        if (are_like_updates(s->tables[i].first, update))
            return &s->tables[i];
    return NULL;
}

static Scatter find_tables(const Op *map, int targets)
{
    Scatter s = {map, targets, .threads = targets == TARGET_CPU ? 1 : GROUP_THREADS};
    Map refused = {0};
    Arena *arena = arena_create();
    REGION_WALK (op, map->regions[0]) {
        if (op->code != OP_ATOMIC || table_of(&s, op) ||
            map_get(&refused, op->operands[ACCESS_STREAM]))
            continue;
        if (s.table_count < MOST_TABLES && can_privatise(map->regions[0], op))
            s.tables[s.table_count++] =
                (Table){op->operands[ACCESS_STREAM], op->as.access, .first = op};
        else
            map_set(arena, &refused, op->operands[ACCESS_STREAM], op);
    }
    arena_destroy(arena);
    if (s.table_count)
        s.capacity = (targets == TARGET_CPU ? CPU_WORDS : GPU_WORDS) / s.table_count;
    return s;
}

/* Gives the test that the tables fit and are worth having. */
static Value *size_tables(Builder *b, Scatter *s)
{
    Value *elements = product_of(b, s->map->operands, AXES);
    Value *holds = is_above(b, s->map->operands[0], SHORTEST_ROW - 1);
    holds = ir_and(b, holds, ir_with(b, OP_LE, elements, (int64_t)SHORTEST_ROW << 29));
    for (Table *table = s->tables; table < s->tables + s->table_count; table++) {
        table->extents[0] = ir_i32(b, table->access.element_size / 4);
        for (int axis = 0; axis < AXES; axis++)
            table->extents[1 + axis] = ir_extent(b, table->stream, axis);
        Value *words = product_of(b, table->extents, 1 + AXES);
        holds = ir_and(b, holds, ir_with(b, OP_LE, words, s->capacity));
        holds = ir_and(b, holds, ir_le(b, ir_with(b, OP_MUL, words, ELEMENTS_PER_WORD), elements));
        table->words = ir_narrow(b, clamp_between(b, words, 0, s->capacity));
        int room = s->threads > 1 ? s->capacity : CPU_COPIED_WORDS;
        int most_copies = s->threads > 1 ? WARP_SIZE : CPU_COPIES;
        Value *copies = ir_binary(b, OP_DIV, ir_i32(b, room), table->words);
        copies = clamp_between(b, copies, 1, schedule_option(b, "scatter_copies", most_copies));
        table->copy_bits = ir_sub(b, ir_i32(b, 31), ir_unary(b, OP_CLZ, copies));
    }
    return holds;
}

static Value *table_slot(Builder *b, const Table *table, Value *word, Value *copy)
{
    Value *first = ir_binary(b, OP_SHL, word, table->copy_bits);
    return ir_add(b, first, low_bits(b, copy, table->copy_bits));
}

static void update_slot(Builder *b, const Table *table, Value *slot, Value *value)
{
    Value *old = ir_get(b, table->array, slot);
    ir_set(b, table->array, slot, ir_binary(b, table->access.update, old, value));
}

static bool add_privately(Rewriter *r, Op *op)
{
    const Scatter *s = r->context;
    const Table *table = op->code == OP_ATOMIC ? table_of(s, op) : NULL;
    if (!table)
        return false;
    Builder *b = r->b;
    Place place = rewritten_place(r, op);
    Opcode update = place.access.update;
    Value *value = entry_of_value(b, place.access, rewritten(r, op->operands[ACCESS_VALUE]));
    Value *offset = ir_with(b, OP_USHR, ir_with(b, OP_ADD, place.offset, place.access.offset), 2);
    Value *digits[] = {offset, place.at[0], place.at[1], place.at[2], place.at[3]};
    Value *slot = table_slot(b, table, join_index(b, digits, table->extents, 1 + AXES), s->thread);
    ir_begin_if(b, place.guard);
    LIST_EACH (deferred, s->deferred) {
        if (deferred->op == op)
            ir_set_variable(b, deferred->slot, slot);
        if (deferred->op == op && deferred->value)
            ir_set_variable(b, deferred->value, value);
    }
    if (s->threads > 1)
        ir_array_atomic(b, update, table->array, slot, value);
    else if (!s->deferred.count)
        update_slot(b, table, slot, value);
    ir_end(b, NO_VALUES);
    return true;
}

/* Opens a loop over `first`, `first + stride` and so on, below `end`. */
static Value *begin_strided(Builder *b, Value *first, Value *stride, Value *end)
{
    Value *count = ir_divide_up(b, ir_with(b, OP_MAX, ir_sub(b, end, first), 0), stride);
    Value *turn = loop_index(ir_begin_for(b, count, NO_VALUES));
    return as_subscript(b, ir_add(b, first, ir_mul(b, turn, stride)), 1);
}

static void clear_table(Builder *b, const Scatter *s, Table *table)
{
    table->array =
        shared_array(b, empty_entry(b, table->access)->type, s->capacity + (s->threads == 1));
    Value *used = ir_binary(b, OP_SHL, table->words, table->copy_bits);
    Value *slot = begin_strided(b, s->thread, ir_i32(b, s->threads), used);
    ir_set(b, table->array, slot, empty_entry(b, table->access));
    ir_end(b, NO_VALUES);
}

static void add_table_to_stream(Builder *b, const Scatter *s, const Table *table)
{
    Value *word = begin_strided(b, s->thread, ir_i32(b, s->threads), table->words);
    Value *none = empty_entry(b, table->access);
    Op *loop = ir_begin_for(b, power_of_two(b, table->copy_bits), VALUES(none));
    Value *slot = table_slot(b, table, word, ir_add(b, loop_index(loop), s->thread));
    Value *sum =
        ir_binary(b, table->access.update, loop_carried(loop, 0), ir_get(b, table->array, slot));
    sum = ir_end(b, VALUES(sum))[0];

    Value *bits = is_float(sum->type) ? ir_convert(b, OP_BITCAST, IR_I32, sum) : sum;
    ir_begin_if(b, ir_with(b, OP_NE, bits, (int32_t)constant_bits(none)));
    Value *digits[1 + AXES];
    split_index(b, word, table->extents, 1 + AXES, digits);
    Place place = {table->stream, .at = {digits[1], digits[2], digits[3], digits[4]}};
    place.offset = ir_with(b, OP_MUL, digits[0], 4);
    place.access = row_place(NULL, NULL, table->access.element_size, table->access.type, 0).access;
    place.access.role = ROLE_SCATTER;
    place.access.is_dense = false;
    ir_atomic(b, table->access.update, place, value_of_entry(b, table->access, sum));
    ir_end(b, NO_VALUES);
    ir_end(b, NO_VALUES);
}

static void run_element(Builder *b, Scatter *s, Value *const position[AXES])
{
    Rewriter r = {.b = b, .hook = add_privately, .context = s};
    inline_region(&r, s->map->regions[0], position);
}

/* The elements from `position` to the end of the tile or the row, one at a time. */
static void run_one_by_one(Builder *b, Scatter *s, Value *position[AXES], Value *length)
{
    Value *offset = begin_strided(b, s->thread, ir_i32(b, s->threads), length);
    Value *x = as_subscript(b, ir_add(b, position[0], offset), 1);
    run_element(b, s, (Value *[]){x, position[1], position[2], position[3]});
    ir_end(b, NO_VALUES);
}

/* An update in a loop happens any number of times, so it has no one place in an array. */
static bool find_deferred(Builder *b, Scatter *s)
{
    REGION_WALK (op, s->map->regions[0]) {
        if (op->code != OP_ATOMIC || !table_of(s, op))
            continue;
        if (is_in_loop(op) || s->deferred.count == MOST_DEFERRED) {
            s->deferred.count = 0;
            break;
        }
        LIST_PUSH(b->arena, s->deferred, (Deferred){.op = op});
    }
    return s->deferred.count > 0;
}

/* An update that does not happen goes to a slot past the table's end. */
static void run_in_lanes(Builder *b, Scatter *s, Value *position[AXES], Value *length)
{
    LIST_EACH (each, s->deferred) {
        each->slots = shared_array(b, IR_I32, CPU_TILE);
        if (!is_uniform(each->op->operands[ACCESS_VALUE]))
            each->values = shared_array(b, empty_entry(b, each->op->as.access)->type, CPU_TILE);
    }
    Value *own_copy = s->thread;
    Op *loop = ir_begin_for(b, length, NO_VALUES);
    mark_long_and_independent(loop);
    Value *at = s->thread = loop_index(loop);
    LIST_EACH (each, s->deferred) {
        each->slot = ir_variable(b, ir_i32(b, s->capacity));
        each->value = each->values ? ir_variable(b, empty_entry(b, each->op->as.access)) : NULL;
    }
    Value *x = as_subscript(b, ir_add(b, position[0], at), 1);
    run_element(b, s, (Value *[]){x, position[1], position[2], position[3]});
    LIST_EACH (each, s->deferred) {
        ir_set(b, each->slots, at, ir_get_variable(b, each->slot));
        if (each->value)
            ir_set(b, each->values, at, ir_get_variable(b, each->value));
    }
    ir_end(b, NO_VALUES);
    s->thread = own_copy;

    at = loop_index(ir_begin_for(b, length, NO_VALUES));
    LIST_EACH (each, s->deferred) {
        Value *value =
            each->value ? ir_get(b, each->values, at)
                        : entry_of_value(b, each->op->as.access, each->op->operands[ACCESS_VALUE]);
        update_slot(b, table_of(s, each->op), ir_get(b, each->slots, at), value);
    }
    ir_end(b, NO_VALUES);
}

static void run_whole_tile(Builder *b, Scatter *s, Value *position[AXES], int width, int batch)
{
    Value *first = scale_add(b, s->thread, width, position[0]);
    first = ir_assume(b, first, 0, INT32_MAX - (int64_t)batch * GROUP_THREADS);
    for (int runs = 0; runs < 2; runs++)
        for (int i = 0; i < batch; i++) {
            int offset = i / width * width * GROUP_THREADS + i % width;
            Value *at[] = {ir_with(b, OP_ADD, first, offset), position[1], position[2],
                           position[3]};
            if (runs)
                run_element(b, s, at);
            else
                start_loads(b, s->map->regions[0], at);
        }
}

/* Each group ends with an atomic add for every word, which must stay the lesser cost. */
static Value *most_useful_groups(Builder *b, const Scatter *s)
{
    Value *words = ir_i32(b, 1);
    for (int i = 0; i < s->table_count; i++)
        words = ir_max(b, words, s->tables[i].words);
    Value *least_share = ir_extend(b, ir_with(b, OP_MUL, words, ELEMENTS_PER_WORD));
    Value *groups = ir_binary(b, OP_DIV, product_of(b, s->map->operands, AXES), least_share);
    Value *units = ir_device(b, DEVICE_UNITS);
    return ir_max(b, units, ir_narrow(b, clamp_between(b, groups, 1, INT32_MAX)));
}

static Value *launch_private(Builder *b, Scatter *s, const char *variant, int width)
{
    const Region *body = s->map->regions[0];
    Value *const *extents = s->map->operands;
    int batch = batch_size(body, schedule_option(b, "scatter_bytes", 64), region_size(body), 32);
    batch = batch > width ? batch : width;
    int tile_length = s->threads > 1 ? batch * GROUP_THREADS : CPU_TILE;
    Value *grid[] = {divide_up_by(b, extents[0], tile_length), extents[1], extents[2], extents[3]};
    Value *tiles = ir_narrow(b, product_of(b, grid, AXES));
    int per_unit = s->threads > 1 ? schedule_option(b, "scatter_groups", GROUPS_PER_UNIT) : 1;
    Value *groups = ir_with(b, OP_MUL, ir_device(b, DEVICE_UNITS), per_unit);
    groups = ir_min(b, ir_min(b, tiles, groups), most_useful_groups(b, s));
    Launch launch = {variant_name(b, s->map, variant), s->targets, s->threads,
                     .is_optional = s->threads > 1};
    Value *work = ir_with(b, OP_MUL, product_of(b, extents, AXES), region_size(body));
    Op *op = ir_begin_launch(b, launch, groups, work, NO_VALUES);

    s->thread = s->threads > 1 ? launch_thread(op) : ir_i32(b, 0);
    for (int i = 0; i < s->table_count; i++)
        clear_table(b, s, &s->tables[i]);
    if (s->threads > 1)
        group_barrier(b);
    Value *tile = begin_strided(b, launch_group(op), groups, tiles), *position[AXES];
    split_index(b, tile, grid, AXES, position);
    position[0] = ir_with(b, OP_MUL, position[0], tile_length);
    Value *length = ir_with(b, OP_MIN, ir_sub(b, extents[0], position[0]), tile_length);
    Cases cases = {.b = b};
    if (s->threads > 1 && batch > 1 && begin_case(&cases, ir_with(b, OP_EQ, length, tile_length))) {
        run_whole_tile(b, s, position, width, batch);
        end_case(&cases, NO_VALUES);
    }
    (s->threads == 1 && find_deferred(b, s) ? run_in_lanes : run_one_by_one)(b, s, position,
                                                                             length);
    end_cases(&cases, NO_VALUES);
    ir_end(b, NO_VALUES);
    if (s->threads > 1)
        group_barrier(b);
    for (int i = 0; i < s->table_count; i++)
        add_table_to_stream(b, s, &s->tables[i]);
    return ir_end(b, NO_VALUES)[0];
}

static void try_private(Variants *variants, Specialised variant, int targets, int width)
{
    Builder *b = variants->b;
    Scatter s = find_tables(variant.draft, targets);
    Value *is_cpu = ir_device(b, DEVICE_IS_CPU);
    Value *holds = ir_and(b, variant.holds, targets == TARGET_CPU ? is_cpu : ir_not(b, is_cpu));
    begin_variant(variants, ir_and(b, holds, size_tables(b, &s)));
    end_variant(variants, launch_private(b, &s, width > 1 ? "private_packed" : "private", width));
}

Value *expand_scatter(Builder *b, const Op *draft)
{
    Scatter s = find_tables(draft, TARGET_GPU);
    if (b->schedules_plainly || !s.table_count)
        return ir_bool(b, false);
    explain(b->function, draft->location,
            "%s updates private copies of a scatter of up to %d numbers (%d on the CPU)",
            draft->as.operation.name, s.capacity, CPU_WORDS / s.table_count);
    Variants variants = {.b = b};
    int width = packing_width(draft->regions[0]);
    if (width > 1) {
        Assumptions packed = {.x_multiple = width, .collapses = true};
        try_private(&variants, normalise_and_specialise(b, draft, packed), TARGET_GPU, width);
    }
    Specialised dense = normalise_and_specialise(b, draft, (Assumptions){.collapses = true});
    try_private(&variants, dense, TARGET_GPU, 1);
    try_private(&variants, dense, TARGET_CPU, 1);
    return variants.done;
}
