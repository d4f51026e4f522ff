/* Variables and constants. A variable that is never assigned is just its first value; any other is
 * a private array for each slot, which the simplify pass turns into SSA values. */
#include "ir/lower/lowering.h"

#include <string.h>

/* Describes the array of each slot of `count` objects of `type`. */
static Array *describe_slots(Array *slot, const DataType *type, int count)
{
    if (type->kind == DATA_ARRAY)
        return describe_slots(slot, type->element, count * type->count);
    for (int i = 0; i < type->count; i++, slot++) {
        slot->type = value_type(type->scalar);
        slot->count = count;
    }
    LIST_EACH (field, type->fields)
        slot = describe_slots(slot, field->type, count);
    return slot;
}

/* The type with every scalar as wide as it is in a register. */
static const DataType *debug_type(Lowering *l, const DataType *type)
{
    if (type->kind == DATA_NUMBER)
        return number_type(l->types, promoted_scalar(type->scalar), type->count);
    if (type->kind == DATA_ARRAY)
        return array_type(l->types, debug_type(l, type->element), type->count);
    DataType *wide = map_get(&l->debug_types, type);
    if (wide)
        return wide;
    wide = NEW(l->types->arena, DataType);
    *wide = (DataType){.kind = DATA_STRUCT, .name = type->name, .tag = type->tag};
    LIST_EACH (field, type->fields)
        add_field(l->types, wide, field->name, debug_type(l, field->type));
    finish_struct(wide);
    map_set(l->types->arena, &l->debug_types, type, wide);
    return wide;
}

static bool keeps_debug_copies(const Lowering *l)
{
    return l->options->debug && l->options->plain && l->on_device && !l->in_math;
}

Reference new_variable(Lowering *l, const DataType *type, const char *name)
{
    Builder *b = l->b;
    Reference variable = {.kind = REFERENCE_VARIABLE,
                          .type = type,
                          .index = ir_i32(b, 0),
                          .values = new_scalars(l, type->slot_count)};
    Array *slots = NEW_ARRAY(l->scratch, Array, type->slot_count);
    describe_slots(slots, type, 1);
    for (int i = 0; i < type->slot_count; i++) {
        slots[i].is_zeroed = true;
        variable.values[i] = ir_name(ir_array(b, slots[i]), name);
    }
    if (name && keeps_debug_copies(l)) {
        Attributes as = {0};
        as.variable.name = name;
        as.variable.type = variable.layout = debug_type(l, type);
        variable.debug = ir_emit(b, OP_DEBUG_VARIABLE, NO_VALUES, &as, 1, IR_ARRAY, 0)->results[0];
    }
    return variable;
}

static bool needs_storage(const Lowering *l, const Symbol *symbol)
{
    return symbol->is_assigned || symbol->type->has_array || keeps_debug_copies(l);
}

void bind_variable(Lowering *l, Binding *binding, const Symbol *symbol, Scalars value)
{
    if (needs_storage(l, symbol)) {
        binding->variable = new_variable(l, symbol->type, symbol->name);
        store_value(l, binding->variable, value);
        return;
    }
    for (int i = 0; i < symbol->type->scalar_count; i++)
        ir_name(value[i], symbol->name);
    binding->variable = refer_to_values(value, symbol->type);
}

/* The object is zero already, so only what the braces give is stored. */
static void initialise(Lowering *l, Reference object, const Expr *value)
{
    if (value->kind != EXPR_INITIALISER) {
        store_value(l, object, lower_expression(l, value));
        return;
    }
    int index = -1;
    LIST_EACH (item, value->arguments) {
        bool is_designated = (*item)->kind == EXPR_DESIGNATED;
        index = is_designated ? (int)(*item)->integer : index + 1;
        initialise(l,
                   object.type->kind == DATA_STRUCT
                       ? refer_to_member(object, index)
                       : refer_to_element(l, object, ir_i32(l->b, index)),
                   is_designated ? (*item)->left : *item);
    }
}

static void allocate_local(Lowering *l, const Symbol *symbol)
{
    l->array_bytes += symbol->type->has_array ? symbol->type->size : 0;
    if (l->array_bytes > LOCAL_BYTES_LIMIT)
        lowering_error(
            l, symbol->location,
            "with '%s', local arrays take %d bytes, past the limit of 64 KiB per element",
            symbol->name, l->array_bytes);
    binding_of(l, symbol)->variable = new_variable(l, symbol->type, symbol->name);
}

void hoist_declaration(Lowering *l, const Stmt *declaration)
{
    LIST_EACH (declarator, declaration->declarators) {
        const Symbol *symbol = (*declarator)->symbol;
        if (symbol && symbol->kind == SYMBOL_VARIABLE && !binding_of(l, symbol)->is_hoisted) {
            allocate_local(l, symbol);
            binding_of(l, symbol)->is_hoisted = true;
        }
    }
}

static void declare_local(Lowering *l, const Symbol *symbol)
{
    const Expr *initialiser = symbol->initialiser;
    Binding *binding = binding_of(l, symbol);
    /* A table that is never assigned need not be built again for each element. */
    if (symbol->starts_as_table && !symbol->is_assigned && !binding->is_hoisted &&
        !keeps_debug_copies(l)) {
        binding->variable = refer_to_constant(l, symbol);
        return;
    }
    if (!binding->is_hoisted && !needs_storage(l, symbol)) {
        binding->variable = refer_to_values(zero_value(l, symbol->type), symbol->type);
        if (initialiser)
            bind_variable(l, binding, symbol, lower_expression(l, initialiser));
        return;
    }
    if (!binding->is_hoisted)
        allocate_local(l, symbol);
    if (initialiser)
        initialise(l, binding->variable, initialiser);
}

void lower_declaration(Lowering *l, const Stmt *declaration)
{
    LIST_EACH (declarator, declaration->declarators) {
        const Symbol *symbol = (*declarator)->symbol;
        if (symbol && symbol->kind == SYMBOL_STREAM)
            declare_stream(l, *declarator);
        else if (symbol && symbol->kind == SYMBOL_VARIABLE)
            declare_local(l, symbol);
    }
}

static uint64_t bits_of(const Value *constant)
{
    if (!is_float(constant->type))
        return constant->type == IR_I64 ? (uint64_t)constant->facts.low
                                        : (uint32_t)constant->facts.low;
    float single = constant->type == IR_F32 ? (float)constant->number : 0;
    uint32_t single_bits;
    uint64_t double_bits;
    memcpy(&single_bits, &single, sizeof single_bits);
    memcpy(&double_bits, &constant->number, sizeof double_bits);
    return constant->type == IR_F32 ? single_bits : double_bits;
}

Value *read_table(Lowering *l, const Array *table, Value *index)
{
    Builder *b = l->b;
    if (!is_constant(index))
        return ir_get(b, ir_array(b, *table), index);
    uint64_t bits = table->bits[index->facts.low];
    uint32_t single_bits = (uint32_t)bits;
    float single;
    double wide;
    memcpy(&single, &single_bits, sizeof single);
    memcpy(&wide, &bits, sizeof wide);
    if (is_float(table->type))
        return ir_float(b, table->type, table->type == IR_F32 ? single : wide);
    return ir_integer(b, table->type, (int64_t)bits);
}

/* Deals the scalars of object number `index` out to the slots. */
static void fill_slots(uint64_t **slots, const DataType *type, int index, Scalars value)
{
    for (int i = 0; i < type->count; i++)
        if (type->kind == DATA_ARRAY)
            fill_slots(slots, type->element, index * type->count + i,
                       value + (ptrdiff_t)i * type->element->scalar_count);
        else
            slots[i][index] = bits_of(value[i]);
    LIST_EACH (field, type->fields)
        fill_slots(slots + field->first_slot, field->type, index, value + field->first_scalar);
}

static uint64_t hash_table(const Array *array)
{
    uint64_t hash = 0xcbf29ce484222325U + array->type;
    for (int i = 0; i < array->count; i++) {
        hash = (hash ^ array->bits[i]) * 0x9e3779b97f4a7c15U + 1;
        hash ^= hash >> 29;
    }
    return hash;
}

static Array *make_tables(Lowering *l, const DataType *type, Scalars value)
{
    Arena *arena = l->module->arena;
    Array *tables = NEW_ARRAY(arena, Array, type->slot_count);
    uint64_t **slots = NEW_ARRAY(l->scratch, uint64_t *, type->slot_count);
    describe_slots(tables, type, 1);
    for (int i = 0; i < type->slot_count; i++) {
        tables[i].type = tables[i].type == IR_BOOL ? IR_I32 : tables[i].type;
        tables[i].space = SPACE_TABLE;
        tables[i].bits = slots[i] = NEW_ARRAY(arena, uint64_t, tables[i].count + 1);
    }
    fill_slots(slots, type, 0, value);
    for (int i = 0; i < type->slot_count; i++)
        slots[i][tables[i].count] = hash_table(&tables[i]);
    return tables;
}

/* The builder folds the initialiser. One that it cannot fold is computed wherever it is used. */
Reference refer_to_constant(Lowering *l, const Symbol *constant)
{
    const DataType *type = constant->type;
    Array *tables = map_get(&l->tables, constant);
    if (!tables) {
        bool was_on_device = l->on_device;
        l->on_device = false;
        Scalars value = lower_expression(l, constant->initialiser);
        l->on_device = was_on_device;
        for (int i = 0; i < type->scalar_count; i++)
            if (!is_constant(value[i]))
                return refer_to_values(value, type);
        tables = make_tables(l, type, value);
        map_set(l->module->arena, &l->tables, constant, tables);
    }
    return (Reference){
        .kind = REFERENCE_TABLE, .type = type, .tables = tables, .index = ir_i32(l->b, 0)};
}
