/* The adjoints of streams: temporaries of the same shape, with the derivative's element. */
#include "ir/analysis/variance.h"
#include "ir/gradient/reversal.h"
#include "ir/streams.h"

const ElementLayout *stream_layout(const Reversal *v, Value *stream)
{
    return layout_of(v->arena, v->formals, stream);
}

Value *new_adjoint(Reversal *v, Value *like, const ElementLayout *layout, bool is_zeroed)
{
    Value *adjoint = ir_name(temporary_like(v->b, like, layout->derivative_size), "adjoint");
    if (is_zeroed)
        map_set(v->arena, &v->zeroed, adjoint, adjoint);
    return adjoint;
}

Place real_place(Value *adjoint, Value *const at[AXES], const ElementLayout *layout,
                 const Real *real, Role role)
{
    return (Place){.stream = adjoint,
                   .at = {at[0], at[1], at[2], at[3]},
                   .access = {.type = memory_type_of(real->type),
                              .role = role,
                              .element_size = layout->derivative_size,
                              .offset = real->derivative_offset}};
}

const Real *real_at(const ElementLayout *layout, int offset)
{
    LIST_EACH (real, layout->reals)
        if (real->offset == offset)
            return real;
    return NULL;
}

const Op *begin_map_over(Builder *b, const char *name, Value *const extents[AXES],
                         Value *position[AXES])
{
    Attributes as = {0};
    as.operation.name = name;
    const Op *map = ir_begin(b, OP_MAP, (Values){(Value **)extents, AXES, 0}, &as);
    ir_add_position(b, extents, position);
    return map;
}

void begin_reduction(Builder *b, const char *name, Value *const source[AXES],
                     Value *const target[AXES], Value *position[AXES])
{
    Attributes as = {0};
    as.operation.name = name;
    ir_begin(b, OP_REDUCE,
             VALUES(source[0], source[1], source[2], source[3], target[0], target[1], target[2],
                    target[3]),
             &as);
    ir_add_position(b, source, position);
}

void extents_of(Builder *b, Value *stream, Value *extents[AXES])
{
    for (int axis = 0; axis < AXES; axis++)
        extents[axis] = ir_extent(b, stream, axis);
}

bool find_frame(const Op *access, int frame[AXES])
{
    unsigned taken = 0;
    for (int axis = 0; axis < AXES; axis++) {
        const Value *subscript = access->operands[ACCESS_X + axis];
        if (defined_by(subscript, OP_REPEAT_INDEX))
            subscript = subscript->op->operands[0];
        frame[axis] = position_axis(subscript);
        if (frame[axis] < 0 && !is_integer_constant(subscript, 0))
            return false;
        taken |= frame[axis] < 0 ? 0 : 1U << frame[axis];
    }
    for (int axis = 0; axis < AXES; axis++) {
        frame[axis] = frame[axis] < 0 ? __builtin_ctz(~taken) : frame[axis];
        taken |= 1U << frame[axis];
    }
    return true;
}

Value *turned_to_frame(Builder *b, Value *stream, const int frame[AXES])
{
    Value *operands[2 + AXES] = {stream, ir_i32(b, AXES)};
    bool is_turned = false;
    for (int axis = 0; axis < AXES; axis++) {
        operands[2 + frame[axis]] = ir_i32(b, axis);
        is_turned |= frame[axis] != axis;
    }
    return is_turned
               ? ir_op(b, OP_TRANSPOSE, IR_STREAM, (Values){operands, COUNT_OF(operands), 0}, NULL)
               : stream;
}

static Values add_arguments(Builder *b, const ElementLayout *layout)
{
    int count = layout->reals.count;
    Values arguments = {NEW_ARRAY(b->arena, Value *, count), count, count};
    for (int i = 0; i < count; i++)
        arguments.items[i] = ir_add_argument(b, layout->reals.items[i].type, 0);
    return arguments;
}

void end_sum(Builder *b, Values terms, Value *target, const ElementLayout *layout)
{
    const Op *fold = b->region->owner;
    Value *position[AXES], *const *extents = fold->operands + fold->operand_count - AXES;
    ir_next_region(b, terms);
    Values left = add_arguments(b, layout), right = add_arguments(b, layout);
    for (int i = 0; i < left.count; i++)
        left.items[i] = ir_add(b, left.items[i], right.items[i]);
    ir_next_region(b, left);
    ir_add_position(b, extents, position);
    Values totals = add_arguments(b, layout);
    for (int i = 0; i < totals.count; i++)
        ir_store(b, real_place(target, position, layout, &layout->reals.items[i], ROLE_OUTPUT),
                 totals.items[i]);
    ir_end(b, NO_VALUES);
}

/* `target` may be among the terms. */
static void store_sum(Builder *b, const char *name, Value *target, Values terms,
                      const ElementLayout *layout)
{
    Value *extents[AXES], *position[AXES];
    Values sums = {0};
    extents_of(b, target, extents);
    begin_map_over(b, name, extents, position);
    LIST_EACH (real, layout->reals) {
        Value *sum = NULL;
        LIST_EACH (term, terms) {
            Role role = *term == target ? ROLE_OUTPUT : ROLE_MEMORY;
            Value *value = ir_load(b, real_place(*term, position, layout, real, role));
            sum = sum ? ir_add(b, sum, value) : value;
        }
        LIST_PUSH(b->arena, sums, sum ? sum : ir_zero(b, real->type));
    }
    for (int i = 0; i < sums.count; i++)
        ir_store(b, real_place(target, position, layout, &layout->reals.items[i], ROLE_OUTPUT),
                 sums.items[i]);
    ir_end(b, NO_VALUES);
}

void fill_with_zeros(Builder *b, Value *adjoint, const ElementLayout *layout)
{
    store_sum(b, "zeros", adjoint, NO_VALUES, layout);
}

static Value *copy_of(Reversal *v, Value *adjoint, const ElementLayout *layout)
{
    Value *copy = new_adjoint(v, adjoint, layout, false);
    ir_effect(v->b, OP_COPY, VALUES(copy, adjoint), NULL);
    return copy;
}

/* The part of the root's adjoint that `view` names, which may be changed in place. */
static Value *private_part(Reversal *v, const Rewriter *r, Value *view)
{
    Value *root = stream_root(view);
    Adjoint *whole = adjoint_of(v, root);
    if (!whole->value)
        whole->value = adjoint_or_zero(v, r, root);
    else if (!whole->is_private)
        whole->value = copy_of(v, whole->value, stream_layout(v, root));
    whole->is_private = true;
    return view_on(r, view, whole->value);
}

void contribute_stream(Reversal *v, const Rewriter *r, Value *to, Value *adjoint)
{
    const ElementLayout *layout = stream_layout(v, to);
    Adjoint *sum = adjoint_of(v, stream_root(to));
    if (to != stream_root(to)) {
        bool is_first = !sum->value;
        Value *part = private_part(v, r, to);
        if (is_first)
            ir_effect(v->b, OP_COPY, VALUES(part, adjoint), NULL);
        else
            store_sum(v->b, "sum", part, VALUES(part, adjoint), layout);
    } else if (sum->value) {
        /* Their extents are equal, but only one may know that its last is 1. */
        bool is_known = is_constant(ir_extent(v->b, adjoint, AXES - 1));
        Value *total = new_adjoint(v, is_known ? adjoint : sum->value, layout, false);
        store_sum(v->b, "sum", total, VALUES(sum->value, adjoint), layout);
        *sum = (Adjoint){total, .is_private = true};
    } else {
        *sum = (Adjoint){.value = adjoint};
    }
}

Value *take_adjoint(Reversal *v, const Rewriter *r, Value *written, bool is_overwritten)
{
    Adjoint *whole = adjoint_of(v, stream_root(written));
    Value *adjoint = whole->value;
    if (!adjoint || written == stream_root(written)) {
        if (is_overwritten)
            *whole = (Adjoint){0};
        return adjoint;
    }
    const ElementLayout *layout = stream_layout(v, written);
    Value *part = private_part(v, r, written);
    adjoint = copy_of(v, part, layout);
    if (is_overwritten)
        ir_effect(v->b, OP_COPY, VALUES(part, new_adjoint(v, part, layout, true)), NULL);
    return adjoint;
}

/* The reads of one element follow each other, and the first speaks for all. */
void reverse_host_read(Reversal *v, const Rewriter *r, const Op *read)
{
    Builder *b = v->b;
    Value *stream = read->operands[ACCESS_STREAM], *extents[AXES], *position[AXES];
    OpList reads = {0};
    REGION_EACH (op, read->parent)
        if (op->code == OP_READ && op->operands[ACCESS_STREAM] == stream)
            LIST_PUSH(v->arena, reads, op);
    if (v->map || !is_active(v, stream) || !reads.count || reads.items[0] != read)
        return;
    const ElementLayout *layout = stream_layout(v, stream);
    Value *adjoint = new_adjoint(v, rewritten(r, stream), layout, false);
    extents_of(b, adjoint, extents);
    begin_map_over(b, "seed", extents, position);
    LIST_EACH (real, layout->reals) {
        Value *seed = ir_zero(b, real->type);
        LIST_EACH (each, reads)
            if ((*each)->as.access.offset == real->offset)
                seed = adjoint_or_zero(v, r, (*each)->results[0]);
        ir_store(b, real_place(adjoint, position, layout, real, ROLE_OUTPUT), seed);
    }
    ir_end(b, NO_VALUES);
    contribute_stream(v, r, stream, adjoint);
}
