/* Parts of objects, and reading and writing them one scalar at a time. A component chosen at run
 * time is reached through selects, so that vectors always stay in registers. */
#include "ir/lower/lowering.h"

Reference refer_to_values(Scalars value, const DataType *type)
{
    return (Reference){.kind = REFERENCE_VALUES, .type = type, .values = value};
}

Reference refer_to_place(Lowering *l, Place place, const DataType *type)
{
    return (Reference){.kind = REFERENCE_STREAM,
                       .type = type,
                       .layout = type,
                       .place = arena_copy(l->scratch, &place, sizeof place)};
}

Reference refer_to_member(Reference whole, int field)
{
    const Field *member = &whole.type->fields.items[field];
    if (whole.values)
        whole.values += whole.kind == REFERENCE_VALUES ? member->first_scalar : member->first_slot;
    if (whole.tables)
        whole.tables += member->first_slot;
    if (whole.layout) {
        whole.offset += whole.layout->fields.items[field].offset;
        whole.layout = whole.layout->fields.items[field].type;
    }
    whole.type = member->type;
    return whole;
}

static Value *pick(Builder *b, Value *const *choices, int count, Value *index)
{
    if (is_constant(index))
        return choices[index->facts.low];
    Value *picked = choices[0];
    for (int i = 1; i < count; i++)
        picked = ir_select(b, ir_with(b, OP_EQ, index, i), choices[i], picked);
    return picked;
}

static void step_in_layout(Builder *b, Reference *array, Value *index)
{
    array->layout = array->layout->element;
    if (is_constant(index)) {
        array->offset += (int)index->facts.low * array->layout->size;
        return;
    }
    Value *bytes = ir_with(b, OP_MUL, index, array->layout->size);
    array->varying_offset = array->varying_offset ? ir_add(b, array->varying_offset, bytes) : bytes;
}

/* The matrix is seen as one long vector, of which the row picks some components. */
static Reference refer_to_row(Lowering *l, Reference matrix, Value *row)
{
    DataType *flat = arena_copy(l->scratch, matrix.type->fields.items[0].type, sizeof *flat);
    Value *first = ir_with(l->b, OP_MUL, row, flat->count);
    matrix.selected = flat->count;
    for (int column = 0; column < flat->count; column++)
        matrix.components[column] = ir_with(l->b, OP_ADD, first, column);
    flat->count = flat->scalar_count = matrix.type->scalar_count;
    matrix.type = flat;
    return matrix;
}

Reference refer_to_element(Lowering *l, Reference whole, Value *index)
{
    Builder *b = l->b;
    const DataType *type = whole.type;
    if (type->is_matrix)
        return is_constant(index) ? refer_to_member(whole, (int)index->facts.low)
                                  : refer_to_row(l, whole, index);
    if (type->kind == DATA_NUMBER) {
        whole.components[0] =
            whole.selected ? pick(b, whole.components, whole.selected, index) : index;
        whole.selected = 1;
        return whole;
    }
    if (whole.kind == REFERENCE_VALUES && !is_constant(index)) {
        Reference copy = new_variable(l, type, NULL);
        store_value(l, copy, load_value(l, whole));
        whole = copy;
    }
    if (whole.kind == REFERENCE_VALUES)
        whole.values += index->facts.low * type->element->scalar_count;
    else if (whole.kind != REFERENCE_STREAM)
        whole.index = ir_add(b, ir_with(b, OP_MUL, whole.index, type->count), index);
    if (whole.layout)
        step_in_layout(b, &whole, index);
    whole.type = type->element;
    return whole;
}

static Value *component_of(Builder *b, const Reference *vector, int i)
{
    return vector->selected ? vector->components[i] : ir_i32(b, i);
}

Reference refer_to_components(Lowering *l, Reference whole, const int *components, int count)
{
    Reference part = whole;
    part.selected = count;
    for (int i = 0; i < count; i++)
        part.components[i] = component_of(l->b, &whole, components[i]);
    return part;
}

const DataType *referred_type(const Lowering *l, const Reference *reference)
{
    return reference->selected ? number_type(l->types, reference->type->scalar, reference->selected)
                               : reference->type;
}

static Place scalar_place(Builder *b, const Reference *vector, Value *component)
{
    Place place = *vector->place;
    int size = vector->type->alignment;
    place.access.type = stored_type(vector->type->scalar);
    place.access.offset = vector->offset;
    place.offset = vector->varying_offset;
    if (is_constant(component)) {
        place.access.offset += (int)component->facts.low * size;
    } else {
        Value *bytes = ir_with(b, OP_MUL, component, size);
        place.offset = place.offset ? ir_add(b, place.offset, bytes) : bytes;
    }
    return place;
}

static Value *load_slot(Lowering *l, const Reference *vector, int slot)
{
    if (vector->kind == REFERENCE_VALUES)
        return vector->values[slot];
    if (vector->kind == REFERENCE_VARIABLE)
        return ir_get(l->b, vector->values[slot], vector->index);
    Value *stored = read_table(l, &vector->tables[slot], vector->index);
    return vector->type->scalar == SCALAR_BOOL ? from_stored(l->b, stored, SCALAR_BOOL) : stored;
}

static Value *load_component(Lowering *l, const Reference *vector, Value *component)
{
    Builder *b = l->b;
    if (vector->kind == REFERENCE_STREAM) {
        Place place = scalar_place(b, vector, component);
        bool is_current = place.access.role == ROLE_SCATTER || !l->on_device;
        if (!is_current && place.access.role != ROLE_OUTPUT)
            place = untransposed(place);
        return from_stored(b, is_current ? ir_read(b, place) : ir_load(b, place),
                           vector->type->scalar);
    }
    Value *slots[WIDTH_LIMIT * WIDTH_LIMIT] = {0};
    for (int i = 0; i < vector->type->count; i++)
        if (!is_constant(component) || is_integer_constant(component, i))
            slots[i] = load_slot(l, vector, i);
    Value *value = pick(b, slots, vector->type->count, component);
    return vector->guard ? ir_select(b, vector->guard, value, ir_zero(b, value->type)) : value;
}

static void show_to_debugger(Builder *b, const Reference *vector, int slot, Value *value)
{
    Value *offset = ir_i32(b, vector->offset + slot * vector->layout->alignment);
    if (vector->varying_offset)
        offset = ir_add(b, vector->varying_offset, offset);
    if (value->type == IR_BOOL)
        value = to_stored(b, value, SCALAR_BOOL);
    ir_effect(b, OP_DEBUG_SET, VALUES(vector->debug, offset, value), NULL);
}

static void store_component(Lowering *l, const Reference *vector, Value *component, Value *value)
{
    Builder *b = l->b;
    if (vector->kind == REFERENCE_STREAM) {
        Place place = scalar_place(b, vector, component);
        ir_store(b, place, to_stored(b, value, vector->type->scalar));
        return;
    }
    for (int i = 0; i < vector->type->count && vector->kind == REFERENCE_VARIABLE; i++) {
        if (is_constant(component) && !is_integer_constant(component, i))
            continue;
        Value *kept = value;
        if (!is_constant(component)) {
            Value *old = load_slot(l, vector, i);
            kept = ir_select(b, ir_with(b, OP_EQ, component, i), value, old);
        }
        ir_set(b, vector->values[i], vector->index, ir_name(kept, vector->values[i]->name));
        if (vector->debug)
            show_to_debugger(b, vector, i, kept);
    }
}

typedef enum { TRANSFER_LOAD, TRANSFER_STORE } Transfer;

/* Moves scalars between `object` and `value`. */
static void transfer(Lowering *l, const Reference *object, Scalars value, Transfer direction)
{
    Builder *b = l->b;
    const DataType *type = referred_type(l, object);
    for (int i = 0; i < type->fields.count; i++) {
        Reference member = refer_to_member(*object, i);
        transfer(l, &member, value + type->fields.items[i].first_scalar, direction);
    }
    for (int i = 0; i < type->count; i++) {
        if (type->kind == DATA_ARRAY) {
            Reference element = refer_to_element(l, *object, ir_i32(b, i));
            transfer(l, &element, value + (ptrdiff_t)i * type->element->scalar_count, direction);
        } else if (direction == TRANSFER_LOAD) {
            value[i] = load_component(l, object, component_of(b, object, i));
        } else {
            store_component(l, object, component_of(b, object, i), value[i]);
        }
    }
}

Scalars load_value(Lowering *l, Reference from)
{
    if (from.kind == REFERENCE_VALUES && !from.selected && !from.guard)
        return from.values;
    Place place;
    if (from.element) {
        place = place_to_read(l, from.element);
        from.place = &place;
    }
    Scalars value = new_scalars(l, referred_type(l, &from)->scalar_count);
    transfer(l, &from, value, TRANSFER_LOAD);
    return value;
}

void store_value(Lowering *l, Reference to, Scalars value)
{
    Place place;
    if (to.element) {
        place = place_to_write(l, to.element);
        to.place = &place;
    }
    transfer(l, &to, value, TRANSFER_STORE);
}

Place *places_to_update(Lowering *l, Reference vector)
{
    Place element = place_to_write(l, vector.element);
    int count = referred_type(l, &vector)->count;
    Place *places = NEW_ARRAY(l->scratch, Place, count);
    vector.place = &element;
    for (int i = 0; i < count; i++)
        places[i] = scalar_place(l->b, &vector, component_of(l->b, &vector, i));
    return places;
}
