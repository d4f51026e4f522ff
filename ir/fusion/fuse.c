/* Fusion is substitution: a load from a temporary becomes its producer's body at the load's
 * subscripts, which have already been through the edge rule. So it is exact at the edges, and
 * partition later removes the nested rules from the interior. */
#include "ir/fusion/devices.h"
#include "ir/fusion/fusion.h"
#include "ir/passes/passes.h"
#include "ir/plan/options.h"
#include "ir/streams.h"

#include <string.h>

/* Each step searches and copies the function, so a huge pipeline is fused only in part. */
enum { MAX_COPIED_OPS = 1500000, MAX_SEARCHED_OPS = 4000000, MAX_NAME = 60 };

bool can_go_on(const Effort *effort)
{
    return effort->copied < MAX_COPIED_OPS && effort->searched < MAX_SEARCHED_OPS;
}

static bool only_asks_about_streams(const Op *op)
{
    return op->code == OP_QUERY || op->code == OP_REQUIRE || op->code == OP_OVERLAPS ||
           op->code == OP_RELEASE;
}

static void note_uses(Arena *arena, Map *map, const Op *op, Values values, bool renames)
{
    LIST_EACH (value, values) {
        if ((*value)->type != IR_STREAM)
            continue;
        Uses *uses = map_get(map, *value);
        if (!uses) {
            uses = arena_copy(arena, &(Uses){.first = op}, sizeof *uses);
            map_set(arena, map, *value, uses);
        }
        uses->last = op;
        uses->has_other_names |= renames;
    }
}

Map find_uses(Arena *arena, const Function *function)
{
    Map map = {0};
    REGION_WALK (op, function->body) {
        bool renames = op_has(op, VIEW) || op->code == OP_SET || op->code == OP_SELECT ||
                       op->code == OP_SNAPSHOT || is_loop(op);
        if (!only_asks_about_streams(op))
            note_uses(arena, &map, op, (Values){op->operands, op->operand_count, 0}, renames);
        for (int i = 0; i < op->region_count; i++)
            note_uses(arena, &map, op, op->regions[i]->yields, true);
    }
    return map;
}

static void add_streams(Arena *arena, Values *streams, const Op *op)
{
    if (only_asks_about_streams(op))
        return;
    for (int i = 0; i < op->operand_count; i++)
        if (op->operands[i]->type == IR_STREAM && !contains_value(*streams, op->operands[i]))
            LIST_PUSH(arena, *streams, op->operands[i]);
    for (int i = 0; i < op->region_count; i++) {
        LIST_EACH (yield, op->regions[i]->yields)
            if ((*yield)->type == IR_STREAM)
                LIST_PUSH(arena, *streams, *yield);
        REGION_EACH (inner, op->regions[i])
            add_streams(arena, streams, inner);
    }
}

Values used_streams(Arena *arena, const Op *op)
{
    Values streams = {0};
    add_streams(arena, &streams, op);
    return streams;
}

Values loaded_streams(Arena *arena, const Op *operation)
{
    Values streams = {0};
    for (int i = 0; i < operation->region_count; i++)
        REGION_WALK (op, operation->regions[i])
            if (op->code == OP_LOAD && !contains_value(streams, op->operands[ACCESS_STREAM]))
                LIST_PUSH(arena, streams, op->operands[ACCESS_STREAM]);
    return streams;
}

bool any_alias(Values a, Values b)
{
    LIST_EACH (x, a)
        LIST_EACH (y, b)
            if (may_alias(*x, *y))
                return true;
    return false;
}

bool may_release(const Op *op, Values streams)
{
    for (int i = 0; i < op->region_count; i++)
        REGION_EACH (inner, op->regions[i])
            if (may_release(inner, streams))
                return true;
    return op->code == OP_RELEASE && !defined_by(op->operands[0], OP_TEMPORARY) &&
           any_alias(VALUES(op->operands[0]), streams);
}

bool loads_only_in_place(const Op *operation, Value *stream)
{
    REGION_WALK (op, operation->regions[0]) {
        if (op->code != OP_LOAD || !may_alias(op->operands[ACCESS_STREAM], stream))
            continue;
        if (op->operands[ACCESS_STREAM] != stream || !is_own_element(operation, op) ||
            !is_constant(op->operands[ACCESS_OFFSET]))
            return false;
    }
    return true;
}

void note_store(Rewriter *r, const Op *store, StoredValues *stored)
{
    Builder *b = r->b;
    MemoryType type = store->as.access.type;
    Value *value = rewritten(r, store->operands[ACCESS_VALUE]);
    int bits = 8 * memory_size(type);
    if (type == MEMORY_I8 || type == MEMORY_I16)
        value = ir_with(b, OP_SHR, ir_with(b, OP_SHL, value, 32 - bits), 32 - bits);
    else if (bits < 32)
        value = ir_with(b, OP_AND, value, (1 << bits) - 1);
    LIST_PUSH(b->arena, *stored,
              (Stored){store->operands[ACCESS_STREAM], store->as.access.offset, value});
}

Value *find_stored(StoredValues stored, const Value *stream, int offset)
{
    LIST_EACH (each, stored)
        if (each->stream == stream && each->offset == offset)
            return each->value;
    return NULL;
}

const char *joined_name(Function *function, const Op *first, const Op *second)
{
    const char *a = first->as.operation.name, *b = second->as.operation.name;
    return strlen(a) + strlen(b) > MAX_NAME ? b
                                            : arena_format(function->module->arena, "%s_%s", a, b);
}

static void repeat_producers(Function *function, Effort *effort)
{
    while (can_go_on(effort) && fuse_producers(function, effort))
        effort->copied += function->value_count;
}

void fuse(Function *function)
{
    if (function->entry->kind != ENTRY_PIPELINE ||
        !schedule_option(&(Builder){.function = function}, "fuse", 1))
        return;
    Effort effort = {0};
    repeat_producers(function, &effort);
    if (gpu_fuses_more(function, &effort)) {
        split_by_device(function);
        repeat_producers(function, &effort);
    }
    while (can_go_on(&effort) && fuse_siblings(function))
        effort.copied += function->value_count;
}
