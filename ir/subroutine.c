#include "ir/subroutine.h"
#include "ir/rewrite.h"
#include "ir/simplifier.h"

enum {
    GUESSED_TURNS = 64,
    MAX_COST = 1 << 24,
    MAX_PURE_COST = 1 << 17, /* a pure op may run where its result is not wanted */
};

Subroutine *subroutine_create(Module *module, Entry *entry, const char *name)
{
    Subroutine *callee = NEW(module->arena, Subroutine);
    callee->written_name = name;
    callee->name = arena_format(module->arena, "sk_f%d_%.64s", module->callees.count, name);
    callee->function = NEW(module->arena, Function);
    *callee->function = (Function){.module = module, .entry = entry, .callee = callee};
    LIST_PUSH(module->arena, module->callees, callee->function);
    return callee;
}

Value *ir_parameter(Builder *b, IrType type)
{
    Subroutine *callee = b->function->callee;
    Attributes as = {0};
    as.argument.parameter = callee->parameters.count;
    LIST_PUSH(b->function->module->arena, callee->parameters, type);
    return ir_emit(b, OP_ARGUMENT, NO_VALUES, &as, 1, type, callee->lanes)->results[0];
}

void ir_return(Builder *b, Value *value)
{
    Subroutine *callee = b->function->callee;
    Attributes as = {0};
    as.argument.parameter = callee->results.count;
    LIST_PUSH(b->function->module->arena, callee->results, value->type);
    ir_effect(b, OP_RESULT, VALUES(value), &as);
}

int op_cost(const Op *op)
{
    if (!is_call(op))
        return 1;
    const Subroutine *callee = op->as.call.callee;
    return op->code == OP_CALL ? callee->cost : 1 + callee->cost / callee->results.count;
}

static void note_types(Subroutine *callee, Value *const *values, int count)
{
    for (int i = 0; i < count; i++) {
        callee->uses_double |= values[i]->type == IR_F64;
        callee->has_64_bits |= values[i]->type == IR_F64 || values[i]->type == IR_I64;
    }
}

static int measure_region(Subroutine *callee, const Region *region)
{
    int64_t cost = 0;
    REGION_EACH (op, region) {
        bool is_counted = op->code == OP_FOR && is_constant(op->operands[0]);
        int64_t turns = is_counted    ? (int64_t)constant_bits(op->operands[0])
                        : is_loop(op) ? GUESSED_TURNS
                                      : 1;
        callee->is_pure &= op->code != OP_CALL && (is_counted || !is_loop(op));
        callee->has_64_bits |= is_call(op) && op->as.call.callee->has_64_bits;
        callee->uses_double |= is_call(op) && op->as.call.callee->uses_double;
        note_types(callee, op->operands, op->operand_count);
        note_types(callee, op->results, op->result_count);
        cost += op_cost(op);
        for (int i = 0; i < op->region_count; i++)
            cost += turns * measure_region(callee, op->regions[i]);
        cost = cost < MAX_COST ? cost : MAX_COST;
    }
    return (int)cost;
}

int array_bytes_in(const Region *region)
{
    int64_t bytes = 0;
    REGION_WALK (op, region) {
        if (op->code == OP_ARRAY && op->as.array.space == SPACE_PRIVATE)
            bytes += (int64_t)op->as.array.count * type_size(op->as.array.type);
        if (op->code == OP_CALL || (op->code == OP_APPLY && op->as.call.result == 0))
            bytes += op->as.call.callee->array_bytes;
    }
    return bytes < 1 << 30 ? (int)bytes : 1 << 30;
}

void measure_subroutine(Subroutine *callee)
{
    callee->array_bytes = array_bytes_in(callee->function->body);
    callee->is_pure = true;
    callee->cost = measure_region(callee, callee->function->body);
    callee->is_pure &= callee->cost <= MAX_PURE_COST;
}

Op *ir_call(Builder *b, Subroutine *callee, Values arguments, int lanes)
{
    Attributes as = {0};
    as.call.callee = callee;
    Op *op = ir_emit(b, OP_CALL, arguments, &as, callee->results.count, IR_I32, lanes);
    for (int i = 0; i < op->result_count; i++) {
        op->results[i]->type = callee->results.items[i];
        op->results[i]->facts = unknown_facts(callee->results.items[i]);
    }
    return op;
}

Value **ir_use_callee(Builder *b, Subroutine *callee, Values arguments)
{
    if (!callee->is_pure)
        return ir_call(b, callee, arguments, 0)->results;
    Value **results = NEW_ARRAY(b->arena, Value *, callee->results.count);
    Attributes as = {0};
    as.call.callee = callee;
    for (int i = 0; i < callee->results.count; i++) {
        as.call.result = i;
        results[i] = ir_op(b, OP_APPLY, callee->results.items[i], arguments, &as);
    }
    return results;
}

Values inline_callee(Builder *b, const Subroutine *callee, Value *const *arguments)
{
    Rewriter r = {.b = b};
    Location location = b->location;
    Values results = {0};
    REGION_EACH (op, callee->function->body) {
        if (op->code == OP_ARGUMENT)
            replace(&r, op->results[0], arguments[op->as.argument.parameter]);
        else if (op->code == OP_RESULT)
            LIST_PUSH(b->arena, results, rewritten(&r, op->operands[0]));
        else
            copy_op(&r, op);
    }
    b->location = location;
    return results;
}

static void collect_callees(Arena *arena, const Region *region, Map *seen, Subroutines *callees)
{
    REGION_WALK (op, region) {
        Subroutine *callee = is_call(op) ? op->as.call.callee : NULL;
        if (!callee || map_get(seen, callee))
            continue;
        map_set(arena, seen, callee, callee);
        collect_callees(arena, callee->function->body, seen, callees);
        LIST_PUSH(arena, *callees, callee);
    }
}

Subroutines callees_in(Arena *arena, const Region *region)
{
    Subroutines callees = {0};
    collect_callees(arena, region, &(Map){0}, &callees);
    return callees;
}
