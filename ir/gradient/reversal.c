/* The two sweeps over a region, and the adding up of adjoints. */
#include "ir/gradient/reversal.h"
#include "ir/streams.h"

void refuse_gradient(Reversal *v, Location at, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (!v->derivation->has_failed)
        report_error(v->b->function->module->diagnostics, at, "%s",
                     arena_vformat(v->arena, format, arguments));
    va_end(arguments);
    v->derivation->has_failed = true;
}

bool is_active(const Reversal *v, Value *value)
{
    return !is_constant(value) && v->is_active[stream_root(value)->id];
}

Adjoint *adjoint_of(const Reversal *v, const Value *value)
{
    return &v->adjoints[value->id];
}

Value *adjoint_or_zero(Reversal *v, const Rewriter *r, Value *value)
{
    if (adjoint_of(v, value)->value)
        return adjoint_of(v, value)->value;
    return value->type == IR_STREAM
               ? new_adjoint(v, rewritten(r, value), stream_layout(v, value), true)
               : ir_zero(v->b, value->type == IR_F64 ? IR_F64 : IR_F32);
}

void contribute(Reversal *v, const Rewriter *r, Value *to, Adjoint adjoint)
{
    if (!adjoint.value || !is_active(v, to))
        return;
    Adjoint *sum = adjoint_of(v, to);
    const Op *product = defined_by(adjoint.value, OP_MUL);
    if (to->type == IR_STREAM) {
        contribute_stream(v, r, to, adjoint.value);
    } else if (!sum->value) {
        *sum = adjoint;
    } else {
        sum->value = product ? ir_ternary(v->b, OP_FMA, product->operands[0], product->operands[1],
                                          sum->value)
                             : ir_add(v->b, sum->value, adjoint.value);
        sum->is_masked &= adjoint.is_masked;
    }
}

Rewriter rewriter_inside(const Rewriter *outer)
{
    return (Rewriter){
        .b = outer->b, .hook = outer->hook, .context = outer->context, .outer = outer};
}

static void note_inputs(const Reversal *v, const Op *op, Values used, Map *seen, Values *inputs)
{
    LIST_EACH (each, used) {
        Value *value = stream_root(*each);
        bool is_memory = value->type == IR_ARRAY || (value->type == IR_STREAM && v->map);
        if (!is_active(v, value) || is_memory || value->region->depth > op->parent->depth ||
            map_get(seen, value))
            continue;
        map_set(v->arena, seen, value, value);
        LIST_PUSH(v->arena, *inputs, value);
    }
}

Values active_inputs(const Reversal *v, const Op *op)
{
    Values inputs = {0};
    Map seen = {0};
    for (int i = 0; i < op->region_count; i++) {
        note_inputs(v, op, op->regions[i]->yields, &seen, &inputs);
        REGION_WALK (inner, op->regions[i]) {
            if (inner->code != OP_QUERY && inner->code != OP_REQUIRE)
                note_inputs(v, op, (Values){inner->operands, inner->operand_count, 0}, &seen,
                            &inputs);
            for (int k = 0; k < inner->region_count; k++)
                note_inputs(v, op, inner->regions[k]->yields, &seen, &inputs);
        }
    }
    return inputs;
}

void replay_region(Reversal *v, Rewriter *r, const Region *region)
{
    REGION_EACH (op, region) {
        v->b->location = op->location;
        if (op->code == OP_ARGUMENT)
            replace(r, op->results[0], v->arguments[op->as.argument.parameter]);
        else if (op->code == OP_IF || is_loop(op))
            replay_control(v, r, op);
        else if (op->code != OP_RESULT)
            rewrite_op(r, op);
        if (op->code == OP_ARRAY && is_active(v, op->results[0])) {
            Array shadow = op->as.array;
            shadow.is_zeroed = true;
            adjoint_of(v, op->results[0])->value = ir_array(v->b, shadow);
        }
    }
}

static void reverse_array_use(Reversal *v, const Rewriter *r, const Op *op)
{
    Builder *b = v->b;
    if (!is_active(v, op->operands[0]))
        return;
    Value *shadow = adjoint_of(v, op->operands[0])->value, *index = rewritten(r, op->operands[1]);
    Value *held = ir_get(b, shadow, index);
    if (op->code == OP_SET) {
        ir_set(b, shadow, index, ir_zero(b, held->type));
        contribute(v, r, op->operands[2], (Adjoint){held, .is_masked = true});
    } else if (adjoint_of(v, op->results[0])->value) {
        ir_set(b, shadow, index, ir_add(b, held, adjoint_of(v, op->results[0])->value));
    }
}

static bool has_adjoints(const Reversal *v, const Op *op)
{
    for (int i = 0; i < op->result_count; i++)
        if (adjoint_of(v, op->results[i])->value)
            return true;
    return false;
}

static void reverse_op(Reversal *v, Rewriter *r, const Op *op)
{
    switch (op->code) {
    case OP_RESULT:
        contribute(v, r, op->operands[0],
                   (Adjoint){v->seeds[op->as.argument.parameter],
                             .is_masked = v->b->function->callee != NULL});
        break;
    case OP_GET:
    case OP_SET: reverse_array_use(v, r, op); break;
    case OP_LOAD:
    case OP_STORE:
    case OP_ATOMIC: reverse_access(v, r, op); break;
    case OP_MAP: reverse_map(v, r, op); break;
    case OP_REDUCE:
    case OP_SCAN: reverse_fold(v, r, op); break;
    case OP_COPY:
        contribute(v, r, op->operands[1],
                   (Adjoint){.value = take_adjoint(v, r, op->operands[0], true)});
        break;
    case OP_IF:
    case OP_FOR:
    case OP_WHILE:
        if (has_adjoints(v, op) || writes_active(v, op, false))
            (is_loop(op) ? reverse_loop : reverse_branch)(v, r, op);
        break;
    case OP_CALL:
        if (has_adjoints(v, op))
            reverse_call(v, r, op);
        break;
    case OP_INVOKE: reverse_invoke(v, r, op); break;
    case OP_READ: reverse_host_read(v, r, op); break;
    case OP_ARGUMENT: break;
    default:
        if (op_has(op, PURE) && has_adjoints(v, op))
            reverse_arithmetic(v, r, op);
    }
}

void unwind_region(Reversal *v, Rewriter *r, const Region *region)
{
    LIST(const Op *) ops = {0};
    REGION_EACH (op, region)
        LIST_PUSH(v->arena, ops, op);
    while (ops.count && !v->derivation->has_failed) {
        const Op *op = ops.items[--ops.count];
        v->b->location = op->location;
        reverse_op(v, r, op);
    }
}

void reverse_region(Reversal *v, Rewriter *r, const Region *region, const Adjoint *seeds)
{
    replay_region(v, r, region);
    for (int i = 0; seeds && i < region->yields.count; i++)
        contribute(v, r, region->yields.items[i], seeds[i]);
    unwind_region(v, r, region);
}
