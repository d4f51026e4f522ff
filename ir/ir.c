/* Modules, functions and small questions about the IR. */
#include "ir/ir.h"
#include "ir/subroutine.h"

#include <string.h>

/* Calls make a body too heavy to copy freely, but no number of them is too many to vectorise. */
enum { CALL_SIZE = 16, MOST_FOR_CALLS = 1024 };

const OpcodeInfo OPCODES[OPCODE_COUNT] = {
#define OP(name, text, operands, flags) {text, operands, flags},
#include "ir/opcodes.def"
#undef OP
};

Module *module_create(Arena *arena, const Options *options, Diagnostics *diagnostics,
                      const SourceFile *file)
{
    Module *module = NEW(arena, Module);
    *module =
        (Module){.arena = arena, .options = options, .diagnostics = diagnostics, .file = file};
    module->kernel_texts = NEW_ARRAY(arena, Map, 2);
    return module;
}

void module_destroy(Module *module)
{
    if (!module)
        return;
    LIST_EACH (function, module->functions)
        arena_destroy((*function)->arena);
    LIST_EACH (function, module->callees)
        arena_destroy((*function)->arena);
    module->functions.count = module->callees.count = 0;
}

Function *function_create(Module *module, Entry *entry)
{
    Function *function = NEW(module->arena, Function);
    *function = (Function){.module = module, .entry = entry};
    LIST_PUSH(module->arena, module->functions, function);
    return function;
}

void explain(Function *function, Location location, const char *format, ...)
{
    Module *module = function->module;
    if (!module->options->explain || module->fallback_depth)
        return;
    va_list arguments;
    va_start(arguments, format);
    Explanation note = {function->entry, location, arena_vformat(module->arena, format, arguments)};
    va_end(arguments);
    LIST_EACH (earlier, module->explanations)
        if (earlier->entry == note.entry && earlier->location.offset == location.offset &&
            !strcmp(earlier->text, note.text))
            return;
    LIST_PUSH(module->arena, module->explanations, note);
}

static Op *first_op_from(const Op *op, int region)
{
    for (int i = region; i < op->region_count; i++)
        if (op->regions[i]->first)
            return op->regions[i]->first;
    return NULL;
}

Op *walk_next(const Op *op, const Region *root)
{
    Op *next = first_op_from(op, 0);
    while (!next) {
        if (op->next || op->parent == root)
            return op->next;
        const Region *finished = op->parent;
        op = finished->owner;
        int index = 0;
        while (op->regions[index] != finished)
            index++;
        next = first_op_from(op, index + 1);
    }
    return next;
}

bool is_stream_operation(const Op *op)
{
    return op->code == OP_MAP || op->code == OP_REDUCE || op->code == OP_SCAN;
}

bool is_access(const Op *op)
{
    return op->code == OP_LOAD || op->code == OP_READ || op->code == OP_STORE ||
           op->code == OP_ATOMIC;
}

bool is_loop(const Op *op)
{
    return op->code == OP_FOR || op->code == OP_WHILE;
}

bool is_in_loop(const Op *op)
{
    for (op = op->parent->owner; op && !is_stream_operation(op); op = op->parent->owner)
        if (is_loop(op))
            return true;
    return false;
}

Value *without_promises(Value *value)
{
    while (defined_by(value, OP_ASSUME))
        value = value->op->operands[0];
    return value;
}

bool is_call(const Op *op)
{
    return op->code == OP_APPLY || op->code == OP_CALL;
}

bool is_table_use(const Op *op)
{
    const Op *array = op->code == OP_GET ? op->operands[0]->op : op;
    return array && array->code == OP_ARRAY && array->as.array.space == SPACE_TABLE;
}

const Op *enclosing_launch(const Op *op)
{
    while (op && op->code != OP_LAUNCH)
        op = op->parent->owner;
    return op;
}

bool region_contains(const Region *outer, const Region *inner)
{
    while (inner && inner->depth > outer->depth)
        inner = inner->owner->parent;
    return inner == outer;
}

const Op *ancestor_in(const Region *region, const Op *op)
{
    while (op && op->parent != region)
        op = op->parent->owner;
    return op;
}

bool is_defined_in(const Value *value, const Region *region)
{
    return region_contains(region, value->region);
}

int region_size(const Region *region)
{
    int size = 0, for_calls = 0;
    REGION_WALK (op, region) {
        size++;
        if (is_call(op))
            for_calls += CALL_SIZE / (op->code == OP_CALL ? 1 : op->as.call.callee->results.count);
    }
    return size + (for_calls < MOST_FOR_CALLS ? for_calls : MOST_FOR_CALLS);
}

static void cover_ids(int *first, int *end, Value *const *values, int count)
{
    for (int i = 0; i < count; i++) {
        *first = values[i]->id < *first ? values[i]->id : *first;
        *end = values[i]->id >= *end ? values[i]->id + 1 : *end;
    }
}

IdRange ids_defined_in(Region *const *regions, int count)
{
    int first = INT32_MAX, end = 0;
    for (int i = 0; i < count; i++) {
        cover_ids(&first, &end, regions[i]->arguments.items, regions[i]->arguments.count);
        REGION_WALK (op, regions[i]) {
            cover_ids(&first, &end, op->results, op->result_count);
            for (int k = 0; k < op->region_count; k++)
                cover_ids(&first, &end, op->regions[k]->arguments.items,
                          op->regions[k]->arguments.count);
        }
    }
    return end ? (IdRange){first, end - first} : (IdRange){0};
}

Value *split_constant(Value *value, int64_t *constant)
{
    const Op *sum = defined_by(value, OP_ADD);
    *constant = 0;
    if (is_constant(value)) {
        *constant = value->facts.low;
        return NULL;
    }
    if (!sum || !is_constant(sum->operands[1]))
        return value;
    *constant = sum->operands[1]->facts.low;
    return sum->operands[0];
}

uint64_t constant_bits(const Value *constant)
{
    if (constant->type == IR_F32)
        return (uint32_t)constant->index;
    if (constant->type == IR_F64) {
        uint64_t bits;
        memcpy(&bits, &constant->number, sizeof bits);
        return bits;
    }
    return constant->type == IR_I32 ? (uint32_t)constant->facts.low : (uint64_t)constant->facts.low;
}

int type_size(IrType type)
{
    return type == IR_BOOL ? 1 : type == IR_I32 || type == IR_F32 ? 4 : 8;
}

int memory_size(MemoryType type)
{
    static const int SIZES[] = {1, 1, 2, 2, 4, 8, 4, 8};
    return SIZES[type];
}

IrType memory_value_type(MemoryType type)
{
    switch (type) {
    case MEMORY_I64: return IR_I64;
    case MEMORY_F32: return IR_F32;
    case MEMORY_F64: return IR_F64;
    default: return IR_I32;
    }
}

MemoryType memory_type_of(IrType type)
{
    switch (type) {
    case IR_BOOL: return MEMORY_U8;
    case IR_I32: return MEMORY_I32;
    case IR_F32: return MEMORY_F32;
    case IR_F64: return MEMORY_F64;
    default: return MEMORY_I64;
    }
}
