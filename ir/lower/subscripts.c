/* Subscripts of arrays, gathers and scatters: edge rules, --check, and sample(). */
#include "ir/lower/lowering.h"

Value *saturate_to_int(Builder *b, Subscript subscript)
{
    Value *x = subscript.value;
    if (is_real_scalar(subscript.scalar))
        return ir_convert(b, OP_NEAREST_INDEX, IR_I32, x);
    if (is_unsigned_scalar(subscript.scalar))
        x = ir_with(b, OP_UMIN, x, INT32_MAX);
    else if (x->type == IR_I64)
        x = ir_with(b, OP_MIN, ir_with(b, OP_MAX, x, INT32_MIN), INT32_MAX);
    return x->type == IR_I64 ? ir_narrow(b, x) : x;
}

/* An int that repeats to the same element as a subscript that may not fit one. */
static Value *periodic_index(Builder *b, Subscript subscript, Value *extent, Edge edge)
{
    if (subscript.scalar == SCALAR_INT || is_real_scalar(subscript.scalar))
        return saturate_to_int(b, subscript);
    if (subscript.scalar == SCALAR_UINT && edge == EDGE_WRAP)
        return ir_binary(b, OP_UREM, subscript.value, extent);
    Value *period = ir_extend(b, extent);
    if (edge == EDGE_MIRROR)
        period = ir_with(b, OP_SUB, ir_add(b, period, period), 2);
    Value *wide = convert_scalar(b, subscript.value, subscript.scalar, SCALAR_LONG);
    Value *rest = ir_binary(b, subscript.scalar == SCALAR_ULONG ? OP_UREM : OP_REM, wide, period);
    if (edge == EDGE_MIRROR) {
        rest = ir_unary(b, OP_ABS, rest);
        rest = ir_min(b, rest, ir_sub(b, period, rest));
    }
    return ir_narrow(b, rest);
}

static void add_guard(Builder *b, Value **guard, Value *condition)
{
    *guard = *guard ? ir_and(b, *guard, condition) : condition;
}

/* Under the rule `zero`, the result is in range only if the guard holds. */
static Value *edge_index(Builder *b, Subscript subscript, Value *extent, Edge edge, Value **guard)
{
    if (edge == EDGE_WRAP || edge == EDGE_MIRROR)
        return ir_binary(b, edge == EDGE_WRAP ? OP_WRAP_INDEX : OP_MIRROR_INDEX,
                         periodic_index(b, subscript, extent, edge), extent);
    Value *index = saturate_to_int(b, subscript);
    if (edge != EDGE_ZERO)
        return ir_binary(b, OP_CLAMP_INDEX, index, extent);
    add_guard(b, guard, ir_binary(b, OP_IN_RANGE, index, extent));
    return index;
}

static bool is_checked_at(const Lowering *l, Location at)
{
    return l->options->check && at.file && !at.file->is_library;
}

static void check_subscript(Lowering *l, Subscript subscript, Value *extent, const char *name,
                            Location at)
{
    Builder *b = l->b;
    Value *index = saturate_to_int(b, subscript);
    Value *holds = ir_binary(b, OP_IN_RANGE, index, extent);
    if (is_integer_constant(holds, 1))
        return;
    Value *last = ir_with(b, OP_SUB, extent, 1);
    Value *shown = is_real_scalar(subscript.scalar) ? index : subscript.value;
    const char *conversion = is_unsigned_scalar(subscript.scalar) ? "u" : "d";
    Attributes as = {0};
    as.text = arena_format(l->module->arena, "subscript %%%s%s of '%s' is outside 0..%%d",
                           shown->type == IR_I64 ? "ll" : "", conversion, name);
    set_location(l, at);
    ir_effect(b, OP_ASSERT, VALUES(holds, shown, last), &as);
}

Reference lower_index(Lowering *l, const Expr *index)
{
    Reference whole = lower_reference(l, index->left);
    Subscript subscript = {lower_scalar(l, index->right), index->right->type->scalar};
    Value *extent = ir_i32(l->b, subscript_count(index->left->type));
    const Symbol *root = root_symbol(index);
    if (is_checked_at(l, index->location))
        check_subscript(l, subscript, extent, root ? root->name : "a value", index->location);
    Value *inside = saturate_to_int(l->b, subscript);
    return refer_to_element(l, whole, ir_binary(l->b, OP_CLAMP_INDEX, inside, extent));
}

static Place start_place(Lowering *l, const Element *element, const Row *row)
{
    const Binding *binding = element->binding;
    Place place = {.stream = binding->stream.handle, .guard = row->guard};
    for (int axis = binding->brackets; axis < AXES; axis++)
        place.at[axis] = row->at[axis];
    place.access.role = binding->scatter ? ROLE_SCATTER : ROLE_MEMORY;
    place.access.element_size = binding->element->size;
    for (int axis = 0; axis < binding->brackets && element->is_checked; axis++)
        check_subscript(l, element->at[axis], binding->stream.extent[axis], binding->name,
                        element->location);
    return place;
}

static void refuse_reading_sums(Lowering *l, const Binding *scatter)
{
    ScatterUse *use = scatter->scatter;
    if (!use->read.file || !use->added.file || l->has_failed)
        return;
    lowering_error(l, use->read,
                   "cannot read the scatter '%s', since the kernel adds to it with '+='",
                   scatter->name);
    report_note(l->diagnostics, use->added,
                "this addition is atomic; for working storage, write 'g[i] = g[i] + v'");
}

Place place_to_read(Lowering *l, const Element *element)
{
    Builder *b = l->b;
    const Binding *binding = element->binding;
    Place place = start_place(l, element, &binding->row_to_read);
    for (int axis = 0; axis < binding->brackets; axis++)
        place.at[axis] = edge_index(b, element->at[axis], binding->stream.extent[axis],
                                    binding->edge, &place.guard);
    if (binding->may_be_empty && binding->edge != EDGE_ZERO)
        add_guard(b, &place.guard, ir_not(b, is_empty_shape(b, &binding->stream)));
    for (int axis = 0; axis < AXES && b->function->keeps_slopes; axis++)
        place.access.brackets = place.at[axis] ? (uint8_t)(axis + 1) : place.access.brackets;
    if (binding->scatter) {
        binding->scatter->read = element->location;
        refuse_reading_sums(l, binding);
    }
    return place;
}

Place place_to_write(Lowering *l, const Element *element)
{
    const Binding *binding = element->binding;
    Place place = start_place(l, element, &binding->row_to_write);
    for (int axis = 0; axis < binding->brackets; axis++)
        place.at[axis] = edge_index(l->b, element->at[axis], binding->stream.extent[axis],
                                    EDGE_ZERO, &place.guard);
    if (binding->is_writable)
        refuse_reading_sums(l, binding);
    else
        lowering_error(l, element->location,
                       "cannot write to the gather '%s'; declare it 'out' to make it a scatter",
                       binding->name);
    return place;
}

/* `count` subscripts are given, from the slowest axis; only a local array may lack some. */
static Reference refer_to_gathered(Lowering *l, const Element *element, int count)
{
    Builder *b = l->b;
    const Binding *binding = element->binding;
    if (binding->stream.handle)
        return (Reference){.kind = REFERENCE_STREAM,
                           .type = binding->element,
                           .layout = binding->element,
                           .element = arena_copy(l->scratch, element, sizeof *element)};
    Reference part = binding->variable;
    for (int axis = binding->brackets - 1; axis >= binding->brackets - count; axis--) {
        Value *extent = binding->stream.extent[axis];
        if (element->is_checked)
            check_subscript(l, element->at[axis], extent, binding->name, element->location);
        Value *index = edge_index(b, element->at[axis], extent, binding->edge, &part.guard);
        if (binding->edge == EDGE_ZERO)
            index = ir_binary(b, OP_CLAMP_INDEX, index, extent);
        part = refer_to_element(l, part, index);
    }
    return part;
}

Reference lower_gather(Lowering *l, const Expr *gather)
{
    const Binding *binding = binding_of(l, gather->symbol);
    Element element = {.binding = binding,
                       .location = gather->location,
                       .is_checked =
                           binding->edge == EDGE_UNSTATED && is_checked_at(l, gather->location)};
    int count = 0;
    LIST_EACH (item, gather->arguments) {
        const DataType *type = (*item)->type;
        Scalars value = lower_expression(l, *item);
        int given = type->count > 1 ? binding->brackets : 1;
        count += given;
        for (int i = 0; i < given; i++)
            element.at[binding->brackets - count + i] = (Subscript){value[i], type->scalar};
    }
    return refer_to_gathered(l, &element, count);
}

/* The row's own subscripts follow the caller's edge rule, whatever the helper states. */
void bind_row(Lowering *l, Binding *row, const Expr *gather)
{
    Builder *b = l->b;
    const Binding *whole = binding_of(l, gather->symbol);
    Row *read = &row->row_to_read, *written = &row->row_to_write;
    int axis = whole->brackets;
    LIST_EACH (item, gather->arguments) {
        Subscript subscript = {lower_scalar(l, *item), (*item)->type->scalar};
        Value *extent = whole->stream.extent[--axis];
        if (whole->edge == EDGE_UNSTATED && is_checked_at(l, gather->location))
            check_subscript(l, subscript, extent, whole->name, gather->location);
        read->at[axis] = edge_index(b, subscript, extent, whole->edge, &read->guard);
        written->at[axis] = edge_index(b, subscript, extent, EDGE_ZERO, &written->guard);
        if (whole->may_be_empty && whole->edge != EDGE_ZERO)
            add_guard(b, &read->guard, ir_with(b, OP_NE, extent, 0));
        row->stream.extent[axis] = ir_i32(b, 1);
    }
    row->stream.rank = ir_i32(b, axis);
}

/* The two elements around a position on each axis, and how far it is towards the second. */
typedef struct {
    Element element;
    const DataType *type;
    Value *low[AXES], *fraction[AXES];
} Sampler;

static Scalars sample_axes(Lowering *l, Sampler *sampler, int axes)
{
    if (axes == 0) {
        Reference corner =
            refer_to_gathered(l, &sampler->element, sampler->element.binding->brackets);
        return convert_value(l, load_value(l, corner), corner.type, sampler->type);
    }
    int axis = axes - 1;
    Scalars ends[2], value = new_scalars(l, sampler->type->count);
    for (int side = 0; side < 2; side++) {
        sampler->element.at[axis] =
            (Subscript){ir_with(l->b, OP_ADD, sampler->low[axis], side), SCALAR_INT};
        ends[side] = sample_axes(l, sampler, axis);
    }
    for (int i = 0; i < sampler->type->count; i++)
        value[i] = interpolate(l->b, ends[0][i], ends[1][i], sampler->fraction[axis]);
    return value;
}

Scalars lower_sample(Lowering *l, const Expr *call)
{
    Builder *b = l->b;
    const Binding *binding = binding_of(l, call->arguments.items[0]->symbol);
    const Expr *where = call->arguments.items[1];
    Scalars position = lower_expression(l, where);
    Sampler sampler = {.element = {.binding = binding, .location = call->location},
                       .type = call->type};
    for (int axis = 0; axis < binding->brackets; axis++) {
        Value *whole = ir_unary(b, OP_FLOOR, position[axis]);
        Value *fraction = ir_sub(b, position[axis], whole);
        sampler.fraction[axis] =
            convert_scalar(b, fraction, where->type->scalar, call->type->scalar);
        sampler.low[axis] =
            ir_with(b, OP_MIN, ir_convert(b, OP_FTOI, IR_I32, whole), INT32_MAX - 1);
    }
    return sample_axes(l, &sampler, binding->brackets);
}
