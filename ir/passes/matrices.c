/* The late lowering of what matrix units need. Joins become arithmetic, or nothing where a wide
 * load already holds the word. OpenCL has no units, so in its copy of a launch the lanes post their
 * operands in shared memory, and each works out its own sums. */
#include "ir/matrix_units.h"
#include "ir/passes/opencl_copies.h"
#include "ir/passes/passes.h"

/* The word whose `bits` bits from `place` on are the lowest of `field`, or NULL. */
static Value *source_word(Value *field, int place, int bits)
{
    while (field->op && field->op->operand_count == 2 && is_constant(field->op->operands[1])) {
        const Op *op = field->op;
        int64_t with = op->operands[1]->facts.low, mask = (1 << bits) - 1;
        if (op->code == OP_AND && (with & mask) == mask)
            field = op->operands[0];
        else if (op->code == OP_USHR && with == place)
            return op->operands[0];
        else if (op->code == OP_SHR && with == 32 - bits && place == with)
            return op->operands[0];
        else if (op->code == OP_SHR && with == 32 - bits && defined_by(op->operands[0], OP_SHL) &&
                 is_integer_constant(op->operands[0]->op->operands[1], with - place))
            return op->operands[0]->op->operands[0];
        else
            break;
    }
    return place ? NULL : field;
}

static bool lower_join(Rewriter *r, Op *op)
{
    if (op->code != OP_JOIN)
        return false;
    Builder *b = r->b;
    int bits = op->operand_count == 2 ? 16 : 8;
    Value *whole = source_word(op->operands[0], 0, bits);
    for (int i = 1; i < op->operand_count; i++)
        whole = source_word(op->operands[i], i * bits, bits) == whole ? whole : NULL;
    Value *word = whole ? rewritten(r, whole) : ir_i32(b, 0);
    for (int i = 0; i < op->operand_count && !whole; i++) {
        Value *field = ir_with(b, OP_AND, rewritten(r, op->operands[i]), (1 << bits) - 1);
        word = ir_or(b, word, ir_with(b, OP_SHL, field, (int64_t)i * bits));
    }
    replace(r, op->results[0], word);
    return true;
}

typedef struct {
    Builder *b;
    int threads;
    Value *mailbox; /* word w of a thread is at w * threads + thread */
    Value *thread, *warp_start;
    Value *row, *word; /* of a block, that this lane holds */
} Emulation;

static void post_all(const Emulation *e, Value *const *words, int count)
{
    ir_effect(e->b, OP_BARRIER, NO_VALUES, NULL);
    for (int i = 0; i < count; i++)
        ir_set(e->b, e->mailbox, ir_with(e->b, OP_ADD, e->thread, (int64_t)i * e->threads),
               words[i]);
    ir_effect(e->b, OP_BARRIER, NO_VALUES, NULL);
}

/* `lane` may reach past the warp, to a later word. */
static Value *collect(const Emulation *e, int word, Value *lane)
{
    Value *sender = ir_add(e->b, e->warp_start, lane);
    return ir_get(e->b, e->mailbox, ir_with(e->b, OP_ADD, sender, (int64_t)word * e->threads));
}

/* The word that this lane gets of the block whose rows lanes `first` onwards point to. */
static Value *get_block(const Emulation *e, Value *array, int index, int first, bool transposes)
{
    Builder *b = e->b;
    if (!transposes) {
        Value *row = collect(e, index, ir_with(b, OP_ADD, e->row, first));
        return ir_get(b, array, ir_add(b, row, e->word));
    }
    Value *shift = ir_with(b, OP_MUL, ir_with(b, OP_AND, e->row, 1), 16), *word = ir_i32(b, 0);
    for (int i = 0; i < 2; i++) {
        Value *row =
            collect(e, index, ir_with(b, OP_ADD, ir_with(b, OP_MUL, e->word, 2), first + i));
        Value *pair = ir_get(b, array, ir_add(b, row, ir_with(b, OP_UDIV, e->row, 2)));
        Value *own = ir_with(b, OP_AND, ir_binary(b, OP_USHR, pair, shift), UINT16_MAX);
        word = ir_or(b, word, ir_with(b, OP_SHL, own, (int64_t)16 * i));
    }
    return word;
}

static void emulate_get_blocks(Rewriter *r, const Op *op)
{
    const Emulation *e = r->context;
    Values operands = rewritten_all(r, op->operands, op->operand_count);
    post_all(e, operands.items + 1, operands.count - 1);
    for (int i = 0; i < op->result_count; i++)
        replace(r, op->results[i],
                get_block(e, operands.items[0], i / 4, i % 4 * BLOCK_SIDE, op->as.number));
}

/* The number that `word` holds for `turn`. */
static Value *decode(Builder *b, MatrixFormat format, Value *word, Value *turn)
{
    int per_word = MATRIX_FORMATS[format].per_word;
    if (per_word > 1)
        word = ir_binary(b, OP_USHR, word,
                         ir_with(b, OP_MUL, ir_with(b, OP_UREM, turn, per_word), 32 / per_word));
    switch (format) {
    case FORMAT_F16: return ir_convert(b, OP_FROM_HALF, IR_F32, word);
    case FORMAT_BF16: return ir_convert(b, OP_BITCAST, IR_F32, ir_with(b, OP_SHL, word, 16));
    case FORMAT_TF32:
        return ir_convert(b, OP_BITCAST, IR_F32,
                          ir_with(b, OP_AND, word, -(1 << TF32_IGNORED_BITS)));
    case FORMAT_S8: return ir_with(b, OP_SHR, ir_with(b, OP_SHL, word, 24), 24);
    case FORMAT_U8: return ir_with(b, OP_AND, word, UINT8_MAX);
    default: return word;
    }
}

/* The number for `turn` in row or column `line` of the posted block number `block`. */
static Value *collect_number(const Emulation *e, MatrixFormat format, int block, Value *line,
                             Value *turn)
{
    Builder *b = e->b;
    Value *word = ir_with(b, OP_UDIV, turn, MATRIX_FORMATS[format].per_word);
    Value *lane = ir_with(b, OP_MUL, line, BLOCK_WORDS);
    lane = ir_add(b, lane, ir_with(b, OP_UREM, word, BLOCK_WORDS));
    lane = ir_add(b, lane, ir_with(b, OP_MUL, ir_with(b, OP_UDIV, word, BLOCK_WORDS), e->threads));
    return decode(b, format, collect(e, block * STEP_BLOCKS, lane), turn);
}

static void emulate_product(Rewriter *r, const Op *op)
{
    const Emulation *e = r->context;
    Builder *b = r->b;
    MatrixProduct p = matrix_product_of(op);
    int words = op->operand_count - op->result_count, across = p.width * LANE_SUMS;
    post_all(e, rewritten_all(r, op->operands, words).items, words);
    Values sums = rewritten_all(r, p.sums, op->result_count);
    int turns = STEP_WORDS * MATRIX_FORMATS[p.unit->rows].per_word;
    Op *loop = ir_begin_for(b, ir_i32(b, turns), sums);
    loop->as.unroll = 1;
    Value *turn = loop_index(loop), **columns = NEW_ARRAY(b->arena, Value *, across);
    for (int j = 0; j < across; j++) {
        Value *column = ir_with(b, OP_ADD, ir_with(b, OP_MUL, e->word, LANE_SUMS), j % LANE_SUMS);
        columns[j] = collect_number(e, p.unit->columns, p.height + j / LANE_SUMS, column, turn);
    }
    for (int i = 0; i < p.height; i++) {
        Value *row = collect_number(e, p.unit->rows, i, e->row, turn);
        for (int j = 0; j < across; j++) {
            Value *sum = loop_carried(loop, i * across + j);
            sums.items[i * across + j] = is_float(sum->type)
                                             ? ir_ternary(b, OP_FMA, row, columns[j], sum)
                                             : ir_add(b, sum, ir_mul(b, row, columns[j]));
        }
    }
    replace_all(r, op->results, ir_end(b, sums), op->result_count);
}

static bool emulate_operation(Rewriter *r, Op *op)
{
    if (op->code == OP_GET_BLOCKS)
        emulate_get_blocks(r, op);
    else if (op->code == OP_MATRIX_PRODUCT)
        emulate_product(r, op);
    return op->code == OP_GET_BLOCKS || op->code == OP_MATRIX_PRODUCT;
}

/* A launch has products of one size, and they post more words than its reads of blocks. */
static const Op *find_product(const Region *region)
{
    REGION_WALK (op, region)
        if (op->code == OP_MATRIX_PRODUCT)
            return op;
    return NULL;
}

static Value *emulated(const Rewriter *outer, const Op *old)
{
    Builder *b = outer->b;
    const Op *copy = begin_launch_copy(outer, old, TARGET_OPENCL),
             *product = find_product(old->regions[0]);
    Emulation e = {b, old->as.launch->threads, .thread = launch_thread(copy)};
    int words = product->operand_count - product->result_count;
    e.mailbox = ir_array(b, (Array){.type = product->operands[0]->type,
                                    .space = SPACE_SHARED,
                                    .count = words * e.threads});
    e.warp_start = ir_with(b, OP_AND, e.thread, -WARP_SIZE);
    e.row = ir_with(b, OP_UDIV, ir_with(b, OP_UREM, e.thread, WARP_SIZE), BLOCK_WORDS);
    e.word = ir_with(b, OP_UREM, e.thread, BLOCK_WORDS);
    Rewriter r = {.b = b, .hook = emulate_operation, .context = &e, .outer = outer};
    inline_region(&r, old->regions[0], copy->regions[0]->arguments.items);
    return ir_end(b, NO_VALUES)[0];
}

static bool has_products(const Op *launch)
{
    return find_product(launch->regions[0]) != NULL;
}

void lower_matrices(Function *function)
{
    if (!find_product(function->body))
        return;
    rewrite_function(function, lower_join, NULL);
    give_opencl_copies(function, has_products, emulated);
}
