/* Small compositions of builder calls. Sizes are computed in 64 bits and then checked, so device
 * code can use 32-bit subscripts. */
#include "ir/folds/grid.h"

/* Enough operations for a CPU thread to forget the cost of fetching them. */
enum { CPU_GROUP_WORK = 1 << 14 };

Values new_values(Builder *b, int count)
{
    return (Values){NEW_ARRAY(b->arena, Value *, count), count, count};
}

Values one_value(Builder *b, Value *value)
{
    Values values = new_values(b, 1);
    values.items[0] = value;
    return values;
}

Value *scale_add(Builder *b, Value *x, int64_t factor, Value *y)
{
    return ir_add(b, ir_with(b, OP_MUL, x, factor), y);
}

Value *clamp_between(Builder *b, Value *x, int64_t low, int64_t high)
{
    return ir_with(b, OP_MIN, ir_with(b, OP_MAX, x, low), high);
}

Value *divide_up_by(Builder *b, Value *x, int64_t divisor)
{
    return ir_divide_up(b, x, ir_integer(b, x->type, divisor));
}

Value *is_above(Builder *b, Value *x, int64_t limit)
{
    return ir_lt(b, ir_integer(b, x->type, limit), x);
}

Value *ceil_log2(Builder *b, Value *x)
{
    return ir_sub(b, ir_i32(b, 32), ir_unary(b, OP_CLZ, ir_with(b, OP_SUB, x, 1)));
}

Value *power_of_two(Builder *b, Value *bits)
{
    return ir_binary(b, OP_SHL, ir_i32(b, 1), bits);
}

Value *low_bits(Builder *b, Value *x, Value *bits)
{
    return ir_and(b, x, ir_with(b, OP_SUB, power_of_two(b, bits), 1));
}

Value *as_subscript(Builder *b, Value *x, int scale)
{
    return is_constant(x) ? x : ir_assume(b, x, 0, INT32_MAX / scale - 1);
}

Value *product_of(Builder *b, Value *const *extents, int count)
{
    Value *product = ir_i64(b, 1);
    for (int i = 0; i < count; i++)
        product = ir_mul(b, product, ir_extend(b, extents[i]));
    return product;
}

/* Divides in the type of `index`. */
static Values peel_digits(Builder *b, Value *index, Values extents)
{
    Values digits = new_values(b, extents.count);
    bool is_wide = index->type == IR_I64;
    for (int i = 0; i < extents.count; i++) {
        Value *digit = index;
        if (i + 1 < extents.count) {
            Value *extent = ir_with(b, OP_MAX, extents.items[i], 1);
            extent = is_wide ? ir_extend(b, extent) : extent;
            index = is_wide ? ir_binary(b, OP_UDIV, index, extent)
                            : ir_divide_by_uniform(b, as_subscript(b, index, 1), extent);
            digit = ir_sub(b, digit, ir_mul(b, index, extent));
        }
        digits.items[i] = is_wide ? ir_narrow(b, digit) : digit;
    }
    return digits;
}

void split_index(Builder *b, Value *index, Value *const *extents, int count, Value **digits)
{
    Values used = {0};
    for (int i = 0; i < count; i++)
        if (!is_integer_constant(extents[i], 1))
            LIST_PUSH(b->arena, used, extents[i]);
    Value **found;
    if (used.count > 1 && index->type == IR_I64) {
        ir_begin_if(b, ir_with(b, OP_LT, product_of(b, extents, count), INT32_MAX));
        ir_next_region(b, peel_digits(b, ir_narrow(b, index), used));
        found = ir_end(b, peel_digits(b, index, used));
    } else {
        found = peel_digits(b, index, used).items;
    }
    for (int i = 0, next = 0; i < count; i++)
        digits[i] =
            is_integer_constant(extents[i], 1) ? ir_i32(b, 0) : as_subscript(b, found[next++], 1);
}

Value *join_index(Builder *b, Value *const *digits, Value *const *extents, int count)
{
    Value *index = ir_i32(b, 0);
    for (int i = count - 1; i >= 0; i--)
        index = ir_add(b, ir_mul(b, index, extents[i]), digits[i]);
    return index;
}

Cursor new_cursor(Builder *b, Value *index, Value *const extents[AXES])
{
    Cursor cursor = {.extents = extents};
    split_index(b, index, extents, AXES, cursor.variables);
    for (int axis = 0; axis < AXES; axis++)
        cursor.variables[axis] = ir_variable(b, cursor.variables[axis]);
    return cursor;
}

void read_cursor(Builder *b, const Cursor *cursor, Value *moves, Value *position[AXES])
{
    int last = 0;
    for (int axis = 0; axis < AXES; axis++)
        last = is_integer_constant(cursor->extents[axis], 1) ? last : axis;
    Value *carry = moves, *zero = ir_i32(b, 0);
    for (int axis = 0; axis < AXES; axis++) {
        position[axis] = zero;
        if (is_integer_constant(cursor->extents[axis], 1))
            continue;
        position[axis] = as_subscript(b, ir_get_variable(b, cursor->variables[axis]), 1);
        Value *next = ir_add(b, position[axis], ir_select(b, carry, ir_i32(b, 1), zero));
        carry = axis < last ? ir_eq(b, next, cursor->extents[axis]) : ir_bool(b, false);
        ir_set_variable(b, cursor->variables[axis], ir_select(b, carry, zero, next));
    }
}

Value *checked_count(Builder *b, Value *count, const char *name, const char *what)
{
    Value *fits = ir_with(b, OP_ULE, count, INT32_MAX);
    if (!is_integer_constant(fits, 1)) {
        Attributes as = {0};
        as.text = arena_format(b->function->module->arena,
                               "%s: %%lld %s are more than the limit of %d", name, what, INT32_MAX);
        ir_effect(b, OP_REQUIRE, VALUES(fits, count), &as);
    }
    return ir_narrow(b, clamp_between(b, count, 0, INT32_MAX));
}

Value *new_row(Builder *b, Value *length, int element_size)
{
    Value *one = ir_i32(b, 1);
    return ir_temporary(b, one, (Value *[]){length, one, one, one}, element_size);
}

Place row_place(Value *row, Value *index, int element_size, MemoryType type, int offset)
{
    Place place = {.stream = row, .at = {index}};
    place.access.type = type;
    place.access.role = ROLE_MEMORY;
    place.access.element_size = element_size;
    place.access.offset = offset;
    place.access.is_dense = true;
    return place;
}

void release(Builder *b, Value *stream)
{
    ir_effect(b, OP_RELEASE, VALUES(stream), NULL);
}

void release_all(Builder *b, Values streams)
{
    LIST_EACH (stream, streams)
        release(b, *stream);
}

bool begin_case(Cases *cases, Value *condition)
{
    if (is_integer_constant(condition, 0))
        return false;
    ir_begin_if(cases->b, condition);
    cases->count++;
    return true;
}

void end_case(Cases *cases, Values results)
{
    ir_next_region(cases->b, results);
}

Values end_cases(Cases *cases, Values results)
{
    for (; cases->count; cases->count--)
        results.items = ir_end(cases->b, results);
    return results;
}

static Op *begin_job(Builder *b, Job job, Value *groups)
{
    Launch launch = {
        .name = arena_format(b->function->module->arena, "%s_%s", job.name, job.suffix),
        .targets = job.targets,
        .threads = job.targets == TARGET_CPU ? 1 : GROUP_THREADS,
        .resident_groups = job.resident_groups,
        .is_optional = job.is_optional,
    };
    Value *count = groups->type == IR_I64 ? checked_count(b, groups, job.name, "groups") : groups;
    return ir_begin_launch(b, launch, count, job.work, job.filled);
}

Group begin_groups(Builder *b, Job job, Value *count)
{
    Op *launch = begin_job(b, job, count);
    Group group = {.index = launch_group(launch), .thread = launch_thread(launch)};
    group.warp = ir_with(b, OP_USHR, group.thread, WARP_BITS);
    group.lane = ir_with(b, OP_AND, group.thread, WARP_SIZE - 1);
    return group;
}

Batches plan_batches(Builder *b, Job job, Value *count)
{
    Value *item_work = ir_with(b, OP_MAX, ir_binary(b, OP_DIV, job.work, count), 1);
    Value *size = ir_divide_up(b, ir_i64(b, CPU_GROUP_WORK), item_work);
    size = ir_max(b, size, divide_up_by(b, count, INT32_MAX));
    return (Batches){count, size, ir_narrow(b, ir_divide_up(b, count, size))};
}

Value *begin_batch(Builder *b, Batches batches, const Op *launch)
{
    Value *first = ir_mul(b, ir_extend(b, launch_group(launch)), batches.size);
    Value *length = ir_narrow(b, ir_min(b, batches.size, ir_sub(b, batches.items, first)));
    Op *loop = ir_begin_for(b, length, NO_VALUES);
    return ir_add(b, first, ir_extend(b, loop_index(loop)));
}

Value *begin_items(Builder *b, Job job, Value *count)
{
    if (job.targets == TARGET_CPU) {
        Batches batches = plan_batches(b, job, count);
        return begin_batch(b, batches, begin_job(b, job, batches.groups));
    }
    Op *launch = begin_job(b, job, divide_up_by(b, count, GROUP_THREADS));
    Value *thread = ir_extend(b, launch_thread(launch));
    Value *item = scale_add(b, ir_extend(b, launch_group(launch)), GROUP_THREADS, thread);
    ir_begin_if(b, ir_lt(b, item, count));
    return item;
}

Value *end_items(Builder *b)
{
    ir_end(b, NO_VALUES);
    return ir_end(b, NO_VALUES)[0];
}

Value *shared_array(Builder *b, IrType type, int count)
{
    return ir_array(b, (Array){.type = type, .space = SPACE_SHARED, .count = count});
}

void add_to_shared(Builder *b, Value *array, Value *index, Value *value)
{
    ir_array_atomic(b, OP_ADD, array, index, value);
}

void group_barrier(Builder *b)
{
    ir_effect(b, OP_BARRIER, NO_VALUES, NULL);
}

void warp_barrier(Builder *b)
{
    ir_effect(b, OP_WARP_BARRIER, NO_VALUES, NULL);
}

Value *ballot(Builder *b, Value *condition)
{
    return ir_emit(b, OP_BALLOT, VALUES(condition), NULL, 1, IR_I32, 0)->results[0];
}

/* The shuffles follow one another, which lets an emulation share its barriers among them. */
Values shuffle_all(Builder *b, Values values, Value *lane)
{
    Values taken = new_values(b, values.count);
    for (int i = 0; i < values.count; i++) {
        Value *value = values.items[i];
        taken.items[i] =
            ir_emit(b, OP_SHUFFLE, VALUES(value, lane), NULL, 1, value->type, 0)->results[0];
    }
    return taken;
}
