#include "ir/folds/pushes.h"

const Vout *vout_of(const Op *map, int vout)
{
    return &map->as.operation.vouts[vout];
}

int vout_size(const Op *map, int vout)
{
    return vout_of(map, vout)->fields.items[0].element_size;
}

Value *increment(Builder *b, Value *variable)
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

void run_pushing(Builder *b, Pushes *pushes, Value *const position[AXES])
{
    pushes->made = new_values(b, pushes->map->as.operation.vout_count);
    LIST_EACH (made, pushes->made)
        *made = ir_variable(b, ir_i32(b, 0));
    Rewriter r = {.b = b, .hook = expand_push, .context = pushes};
    inline_region(&r, pushes->map->regions[0], position);
}

void store_pushed(Builder *b, const Vout *vout, Value *stream, Value *index, Values fields)
{
    index = as_subscript(b, index, 1);
    for (int i = 0; i < fields.count; i++) {
        Access field = vout->fields.items[i];
        Place place = row_place(stream, index, field.element_size, field.type, field.offset);
        place.access.small_strides = true;
        ir_store(b, place, fields.items[i]);
    }
}

void hold_push(Builder *b, const Pushes *pushes, int vout, Values fields)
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

Job filter_job(Builder *b, const Op *map, const char *suffix, int targets, Values filled)
{
    Value *work =
        ir_with(b, OP_MUL, product_of(b, map->operands, AXES), region_size(map->regions[0]));
    return (Job){map->as.operation.name, suffix, targets, work, .filled = filled};
}

Values *variables_for_fields(Builder *b, const Op *map)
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

int most_pushes(const Op *map)
{
    int most = 1;
    for (int i = 0; i < map->as.operation.vout_count; i++) {
        int bound = vout_of(map, i)->bound ? vout_of(map, i)->bound : INT32_MAX;
        most = bound > most ? bound : most;
    }
    return most;
}

int held_bytes(const Op *map)
{
    int bytes = 0;
    for (int i = 0; i < map->as.operation.vout_count; i++)
        LIST_EACH (field, vout_of(map, i)->fields)
            bytes += vout_of(map, i)->bound * type_size(memory_value_type(field->type));
    return bytes;
}

Values fetch_lengths(const Fold *f, Value *row)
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

const Op *with_tight_bounds(Builder *b, const Op *map)
{
    int count = map->as.operation.vout_count;
    Vout *vouts = arena_copy(b->function->module->arena, map->as.operation.vouts,
                             sizeof *vouts * (size_t)count);
    for (int i = 0; i < count; i++) {
        int64_t pushes = 0;
        REGION_WALK (op, map->regions[0])
            if (op->code == OP_PUSH && op->as.number == i)
                pushes += is_in_loop(op) ? INT32_MAX : 1;
        if (pushes && pushes < (vouts[i].bound ? vouts[i].bound : INT32_MAX))
            vouts[i].bound = (int)pushes;
    }
    Op *tight = arena_copy(b->arena, map, sizeof *map);
    tight->as.operation.vouts = vouts;
    return tight;
}
