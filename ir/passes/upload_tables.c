/* OpenCL keeps tables in constant memory, of which a GPU may have only 64 KiB. A launch that needs
 * more gets its tables as streams, which the host fills just before it. */
#include "ir/passes/opencl_copies.h"
#include "ir/passes/passes.h"

/* The driver's own constants take some of the room. */
enum { MOST_TABLE_BYTES = 48 << 10 };

typedef LIST(const Array *) Tables;

static Tables tables_in(Arena *arena, const Op *launch)
{
    Tables tables = {0};
    Map seen = {0};
    REGION_WALK (op, launch->regions[0]) {
        const Array *array = &op->as.array;
        if (op->code != OP_ARRAY || array->space != SPACE_TABLE || map_get(&seen, array->bits))
            continue;
        map_set(arena, &seen, array->bits, op);
        LIST_PUSH(arena, tables, array);
    }
    return tables;
}

static bool has_large_tables(const Op *launch)
{
    Arena *arena = arena_create();
    Tables tables = tables_in(arena, launch);
    int64_t bytes = 0;
    LIST_EACH (table, tables)
        bytes += (int64_t)(*table)->count * type_size((*table)->type);
    arena_destroy(arena);
    return bytes > MOST_TABLE_BYTES;
}

/* The context maps each table's bits to its stream. */
static bool load_from_stream(Rewriter *r, Op *op)
{
    if (op->code != OP_GET || !is_table_use(op))
        return false;
    const Array *table = &op->operands[0]->op->as.array;
    Place place = {.stream = map_get(r->context, table->bits),
                   .at = {rewritten(r, op->operands[1])},
                   .access = {.type = memory_type_of(table->type),
                              .element_size = type_size(table->type),
                              .is_dense = true}};
    replace(r, op->results[0], ir_load(r->b, place));
    return true;
}

static Value *with_uploads(const Rewriter *outer, const Op *old)
{
    Builder *b = outer->b;
    Tables tables = tables_in(b->arena, old);
    Map streams = {0};
    LIST_EACH (table, tables) {
        Value *array = ir_array(b, **table);
        map_set(b->arena, &streams, (*table)->bits,
                ir_op(b, OP_UPLOAD, IR_STREAM, VALUES(array), NULL));
    }
    const Op *copy = begin_launch_copy(outer, old, TARGET_OPENCL);
    Rewriter r = {.b = b, .hook = load_from_stream, .context = &streams, .outer = outer};
    inline_region(&r, old->regions[0], copy->regions[0]->arguments.items);
    Value *ran = ir_end(b, NO_VALUES)[0];
    LIST_EACH (table, tables)
        ir_effect(b, OP_RELEASE, VALUES(map_get(&streams, (*table)->bits)), NULL);
    return ran;
}

void upload_tables(Function *function)
{
    give_opencl_copies(function, has_large_tables, with_uploads);
}
