#include "ir/recursion.h"

Entry *level_create(Module *module, const char *name, Location location)
{
    Entry *level = NEW(module->arena, Entry);
    *level = (Entry){.name = name, .location = location, .kind = ENTRY_PIPELINE, .is_level = true};
    LIST_PUSH(module->arena, module->levels, level);
    return level;
}

static IrType result_type(const DataType *type)
{
    if (!type)
        return IR_STREAM;
    if (type->scalar == SCALAR_FLOAT || type->scalar == SCALAR_DOUBLE)
        return type->scalar == SCALAR_FLOAT ? IR_F32 : IR_F64;
    return type->scalar == SCALAR_INT ? IR_I32 : IR_I64;
}

Op *ir_invoke(Builder *b, Entry *level, Values arguments)
{
    Attributes as = {0};
    as.level = level;
    Op *invoke =
        ir_emit(b, OP_INVOKE, arguments, &as, level->parameters.count - arguments.count, IR_I64, 0);
    for (int i = 0; i < invoke->result_count; i++) {
        Value *result = invoke->results[i];
        result->type = result_type(level->parameters.items[arguments.count + i].type);
        if (result->type == IR_I32)
            result->facts = (Facts){INT32_MIN, INT32_MAX, 0};
    }
    return invoke;
}

ParameterKind invoked_kind(const Op *invoke, int operand)
{
    return invoke->as.level->parameters.items[operand].kind;
}

bool invoke_writes(const Op *op, int operand)
{
    return op->code == OP_INVOKE && invoked_kind(op, operand) >= PARAMETER_OUTPUT;
}

bool invoke_replaces(const Op *op, int operand)
{
    return op->code == OP_INVOKE && invoked_kind(op, operand) == PARAMETER_VOUT;
}

void keep_only_entry(Module *module, const Entry *entry)
{
    Map is_needed = {0};
    map_set(module->arena, &is_needed, entry, module);
    module->entries.items[0] = (Entry *)entry;
    module->entries.count = 1;
    module->levels.count = 0;
    for (int i = -1; i < module->levels.count; i++) {
        const Region *body = (i < 0 ? entry : module->levels.items[i])->body->body;
        REGION_WALK (op, body) {
            if (op->code != OP_INVOKE || map_get(&is_needed, op->as.level))
                continue;
            map_set(module->arena, &is_needed, op->as.level, op->as.level);
            LIST_PUSH(module->arena, module->levels, op->as.level);
        }
    }
    int kept = 0;
    LIST_EACH (function, module->functions)
        if (map_get(&is_needed, (*function)->entry))
            module->functions.items[kept++] = *function;
        else if ((*function)->arena)
            arena_destroy((*function)->arena);
    module->functions.count = kept;
}
