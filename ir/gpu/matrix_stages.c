#include "ir/gpu/matrix_stages.h"
#include "ir/transform/recompute.h"

enum {
    WIDEST_ACCESS = 16,
    BANK_WORDS = BLOCK_SIDE * BLOCK_WORDS, /* that go once through all banks */
    QUIET_NAN = 0x7fc00000,
    LEAST_SPLIT_FLOAT = 24 << 23, /* 2^-103, whose last place is the least normal number */
};

Staging plan_staging(Factor factor, Tiles tiles)
{
    Staging s = {factor, MATRIX_FORMATS[factor.format], .run = 1};
    int span = tile_span(tiles, factor.operand.side), per_word = s.format.per_word;
    s.kind = factor.operand.follows_turn ? LINES_OF_TURNS
             : per_word == 2             ? LINES_OF_PAIRS
                                         : LINES_OF_SLOTS;
    s.lines = s.kind == LINES_OF_TURNS   ? span
              : s.kind == LINES_OF_PAIRS ? tiles.depth
                                         : tiles.depth / per_word;
    s.words = span * tiles.depth / per_word / s.lines;
    /* The padding puts the words that a warp reads at once in different banks. */
    s.pitch =
        s.words + (s.kind == LINES_OF_SLOTS && s.format.word == IR_I32 ? BLOCK_SIDE : BLOCK_WORDS);
    int each = s.lines * s.words / tiles.threads, widest = WIDEST_ACCESS / type_size(s.format.word);
    s.neighbours = 1;
    if (tiles.is_wide && factor.operand.is_contiguous) {
        s.run = each < widest ? each : widest;
        s.neighbours = s.kind == LINES_OF_SLOTS ? s.run : s.run * per_word;
    }
    s.fetches = each / s.run;
    /* A copy that goes straight to a padded line takes longer. */
    s.is_swizzled = tiles.buffers > 2 && s.kind != LINES_OF_SLOTS && s.format.word == IR_I32 &&
                    s.words % BANK_WORDS == 0;
    s.pitch = s.is_swizzled ? s.words : s.pitch;
    return s;
}

/* The line of this thread's run number `fetch`, and the word at which it starts. */
static void place_run(const Tiler *t, const Staging *s, int fetch, Value **line, Value **word)
{
    Builder *b = t->b;
    /* A warp keeps to one line at a time, so that a thread has few turns to take apart. */
    int runs = s->words / s->run, across = runs < WARP_SIZE ? runs : WARP_SIZE;
    while (t->tiles.threads / across > s->lines)
        across *= 2;
    int passes = runs / across;
    *word = ir_with(b, OP_ADD, ir_with(b, OP_UREM, t->thread, across),
                    (int64_t)(fetch % passes) * across);
    *word = ir_with(b, OP_MUL, *word, s->run);
    *line = ir_with(b, OP_UDIV, t->thread, across);
    /* Two lines of 64 bytes are stored at once, and their banks differ if they are four apart. */
    if (s->run > 1 && s->words * type_size(s->format.word) == 64 && s->format.word == IR_I32) {
        Value *far = ir_with(b, OP_MUL, ir_with(b, OP_AND, *line, 1), 4);
        Value *near = ir_with(b, OP_AND, ir_with(b, OP_USHR, *line, 1), 3);
        *line = ir_with(b, OP_MUL, ir_with(b, OP_UDIV, *line, 8), 8);
        *line = ir_add(b, *line, ir_add(b, far, near));
    }
    *line = ir_with(b, OP_ADD, *line, (int64_t)(fetch / passes) * (t->tiles.threads / across));
}

typedef struct {
    Value *turn, *slot; /* within the stage and the tile */
    int turn_offset, slot_offset;
} Spot;

/* Where number `field` of word `index` of a run belongs. */
static Spot locate(const Tiler *t, const Staging *s, int fetch, int index, int field)
{
    int per_word = s->format.per_word, along = index * per_word + field;
    Value *line, *word;
    place_run(t, s, fetch, &line, &word);
    if (s->kind == LINES_OF_SLOTS)
        return (Spot){ir_with(t->b, OP_MUL, line, per_word), word, field, index};
    word = ir_with(t->b, OP_MUL, word, per_word);
    return s->kind == LINES_OF_TURNS ? (Spot){word, line, along, 0} : (Spot){line, word, 0, along};
}

/* Bytes that are loaded four slots at a time stay so until they are published, since arithmetic on
 * them would wait for the load. */
static bool is_fetched_turned(const Staging *s)
{
    return s->kind == LINES_OF_SLOTS && s->format.per_word == 4 && s->run == 4;
}

/* Transposes four words of four bytes. */
static void turn_bytes(Builder *b, Value **words)
{
    for (int apart = 1; apart <= 2; apart++) {
        int64_t bits = (int64_t)8 * apart, low = apart == 1 ? 0x00ff00ff : 0x0000ffff;
        for (int i = 0; i < 4; i++) {
            if (i & apart)
                continue;
            Value *x = words[i], *y = words[i + apart];
            Value *raised = ir_with(b, OP_AND, ir_with(b, OP_SHL, y, bits), ~low);
            Value *lowered = ir_with(b, OP_AND, ir_with(b, OP_USHR, x, bits), low);
            words[i] = ir_or(b, ir_with(b, OP_AND, x, low), raised);
            words[i + apart] = ir_or(b, ir_with(b, OP_AND, y, ~low), lowered);
        }
    }
}

/* Places past the end of the axis get its last values. */
static void bind_clamped(Rewriter *r, const Axis *axis, Value *length, Value *start, int offset,
                         int run)
{
    start = ir_with(r->b, OP_ADD, start, offset - offset % run);
    bind_axis(r, axis, clamp_run(r->b, start, length, run), offset % run, run);
}

void fetch_words(const Tiler *t, const Jam *jam, const Staging *s, Value *stage, Value *count,
                 Values *words)
{
    Builder *b = t->b;
    const Nest *nest = t->nest;
    int side = s->factor.operand.side, per_word = s->format.per_word;
    int turn_run = s->kind == LINES_OF_TURNS ? s->neighbours : 1;
    Value *first_turn = ir_with(b, OP_MUL, stage, t->tiles.depth), *fields[4] = {0};
    for (int i = 0; i < s->fetches * s->run; i++) {
        for (int field = 0; field < per_word; field++) {
            Spot at = is_fetched_turned(s) ? locate(t, s, i / s->run, field, i % s->run)
                                           : locate(t, s, i / s->run, i % s->run, field);
            Rewriter r = {.b = b, .outer = jam->copies};
            bind_clamped(&r, &nest->sides[side], t->lengths[side],
                         ir_add(b, t->origin[side], at.slot), at.slot_offset,
                         s->neighbours / turn_run);
            bind_clamped(&r, &nest->sweeps.items[0].turns, count, ir_add(b, first_turn, at.turn),
                         at.turn_offset, turn_run);
            Value *value = recompute(&r, nest->map->regions[0], s->factor.operand.value);
            fields[field] = encode_factor(b, s->factor.format, value);
        }
        Value *word = per_word == 1
                          ? fields[0]
                          : ir_op(b, OP_JOIN, IR_I32, (Values){fields, per_word, 0}, NULL);
        LIST_PUSH(b->arena, *words, word);
    }
}

/* Adding -0 changes no sum, not even -0. */
static Value *pad_word(const Tiler *t, const Staging *s, int i, Value *end, Value *word)
{
    Builder *b = t->b;
    int bits = 32 / s->format.per_word;
    Value *mask = ir_i32(b, 0);
    for (int field = 0; field < s->format.per_word; field++) {
        Spot at = locate(t, s, i / s->run, i % s->run, field);
        Value *is_turn = ir_lt(b, ir_with(b, OP_ADD, at.turn, at.turn_offset), end);
        if (word->type == IR_F64)
            return ir_select(b, is_turn, word,
                             ir_float(b, IR_F64, s->factor.operand.side == ROWS ? -0.0 : 0.0));
        Value *ones = ir_i32(b, (int64_t)(UINT32_MAX >> (32 - bits) << field * bits));
        mask = ir_or(b, mask, ir_select(b, is_turn, ones, ir_i32(b, 0)));
    }
    return ir_and(b, word, mask);
}

/* The low part of a tiny float would lose bits. As a NaN, it has its sums computed again. */
static Value *poison_if_tiny(Builder *b, Value *word)
{
    Value *size = ir_with(b, OP_SUB, ir_with(b, OP_MUL, word, 2), 1);
    return ir_select(b, ir_with(b, OP_ULT, size, 2 * LEAST_SPLIT_FLOAT - 1), ir_i32(b, QUIET_NAN),
                     word);
}

/* Constants that cannot affect it go around it, so that many addresses share a register. */
static Value *swizzle(Builder *b, Value *line, Value *word)
{
    int64_t lines, words;
    line = split_constant(line, &lines);
    word = split_constant(word, &words);
    int64_t within = words % BANK_WORDS - words % BLOCK_WORDS;
    Value *run = ir_with(b, OP_UDIV, ir_with(b, OP_ADD, word, within), BLOCK_WORDS);
    line = ir_with(b, OP_AND, ir_with(b, OP_ADD, line, lines % BLOCK_SIDE), BLOCK_SIDE - 1);
    word = ir_with(b, OP_MUL, ir_binary(b, OP_XOR, run, line), BLOCK_WORDS);
    return ir_with(b, OP_ADD, word, words - within);
}

static Value *buffer_index(const Tiler *t, const Staging *s, Value *stage, Value *line, Value *word)
{
    Builder *b = t->b;
    Value *buffer = ir_with(b, OP_UREM, stage, t->tiles.buffers);
    buffer = ir_with(b, OP_MUL, buffer, (int64_t)s->lines * s->pitch);
    word = s->is_swizzled ? swizzle(b, line, word) : word;
    Value *index = ir_add(b, buffer, ir_add(b, ir_with(b, OP_MUL, line, s->pitch), word));
    return ir_with(b, OP_ADD, index, s->start);
}

void publish_words(const Tiler *t, const Staging *s, Value *stage, Value *end,
                   Value *const *fetched)
{
    Builder *b = t->b;
    int count = s->fetches * s->run;
    Value **words = arena_copy(b->arena, fetched, sizeof(Value *) * (size_t)count);
    for (int i = 0; i < count; i++) {
        if (is_fetched_turned(s) && i % s->run == 0)
            turn_bytes(b, words + i);
        Value *value = end ? pad_word(t, s, i, end, words[i]) : words[i], *line, *word;
        value = s->factor.is_split ? poison_if_tiny(b, value) : value;
        place_run(t, s, i / s->run, &line, &word);
        word = ir_with(b, OP_ADD, word, i % s->run);
        ir_set(b, s->array, buffer_index(t, s, stage, line, word), value);
    }
}

/* Whether all the bits of a load, and nothing else, give a number of that format. */
static bool is_plain_load(const Value *value, FormatInfo format)
{
    int size = type_size(format.word) / format.per_word;
    if (size == 2 && defined_by(value, OP_FROM_HALF)) {
        value = value->op->operands[0];
    } else if (size == 2) {
        const Op *shift = defined_by(value, OP_BITCAST) ? value->op->operands[0]->op : NULL;
        if (!shift || shift->code != OP_SHL)
            return false;
        value = shift->operands[0];
    }
    return defined_by(value, OP_LOAD) && value->op->as.access.element_size == size &&
           memory_size(value->op->as.access.type) == size;
}

bool is_stored_as_staged(const Staging *s)
{
    return !s->factor.is_split && is_plain_load(s->factor.operand.value, s->format) &&
           s->neighbours * type_size(s->format.word) == WIDEST_ACCESS * s->format.per_word;
}

/* Copies bypass the first cache, so those past an edge, which would all read its last line, are
 * left out. */
void copy_words(const Tiler *t, const Jam *jam, const Staging *s, Value *stage, Value *count)
{
    Builder *b = t->b;
    int side = s->factor.operand.side;
    Value *is_full = ir_lt(b, stage, ir_with(b, OP_UDIV, count, t->tiles.depth));
    Values words = {0};
    fetch_words(t, jam, s, stage, count, &words);
    for (int first = 0; first < words.count; first += s->run) {
        Value *line, *word;
        place_run(t, s, first / s->run, &line, &word);
        Value *slot = ir_add(b, t->origin[side], locate(t, s, first / s->run, 0, 0).slot);
        Values operands = {0};
        LIST_PUSH(b->arena, operands, ir_and(b, is_full, ir_lt(b, slot, t->lengths[side])));
        LIST_PUSH(b->arena, operands, s->array);
        LIST_PUSH(b->arena, operands, buffer_index(t, s, stage, line, word));
        for (int i = 0; i < s->run; i++)
            LIST_PUSH(b->arena, operands, words.items[first + i]);
        ir_effect(b, OP_SET_LATER, operands, NULL);
    }
}

/* The first slot of the warp's block number `block`. Warps take turns, as copy_slot has it. */
static Value *block_slot(const Tiler *t, int side, Value *block)
{
    Builder *b = t->b;
    int step = side == ROWS ? t->tiles.threads_y : t->tiles.threads_x * LANE_SUMS;
    Value *first =
        ir_with(b, OP_MUL, ir_with(b, OP_UDIV, t->first_slot[side], BLOCK_SIDE), BLOCK_SIDE);
    return ir_add(b, first, ir_with(b, OP_MUL, block, step));
}

int block_count(Tiles tiles, int side)
{
    return side == ROWS ? tiles.height : tiles.width / LANE_SUMS;
}

static Value **read_by_words(const Tiler *t, const Staging *s, Value *stage, Value *first_word)
{
    Builder *b = t->b;
    int side = s->factor.operand.side, count = block_count(t->tiles, side) * STEP_BLOCKS;
    Value **words = NEW_ARRAY(b->arena, Value *, count);
    Value *own_slot = ir_with(b, OP_UDIV, ir_with(b, OP_UREM, t->thread, WARP_SIZE), BLOCK_WORDS);
    Value *own_word = ir_add(b, first_word, ir_with(b, OP_UREM, t->thread, BLOCK_WORDS));
    for (int i = 0; i < count; i++) {
        Value *slot = ir_add(b, own_slot, block_slot(t, side, ir_i32(b, i / STEP_BLOCKS)));
        Value *word = ir_with(b, OP_ADD, own_word, (int64_t)(i % STEP_BLOCKS) * BLOCK_WORDS);
        words[i] = ir_get(b, s->array,
                          s->kind == LINES_OF_TURNS ? buffer_index(t, s, stage, slot, word)
                                                    : buffer_index(t, s, stage, word, slot));
    }
    return words;
}

/* Four blocks come at once, in the order in which a unit wants its registers: a side's rows go down
 * first, and its columns along the sum. */
static Value **read_by_fours(const Tiler *t, const Staging *s, Value *stage, Value *first_word)
{
    Builder *b = t->b;
    int side = s->factor.operand.side, count = block_count(t->tiles, side);
    Value *line = ir_with(b, OP_UREM, t->thread, BLOCK_SIDE);
    Value *odd = ir_with(b, OP_AND, ir_with(b, OP_UDIV, t->thread, BLOCK_SIDE), 1);
    Value *late = ir_with(b, OP_AND, ir_with(b, OP_UDIV, t->thread, WARP_SIZE / 2), 1);
    Value *word = ir_add(b, first_word, ir_with(b, OP_MUL, side == ROWS ? late : odd, BLOCK_WORDS));
    Value *first = block_slot(t, side, side == ROWS ? odd : late);
    int pair_step = 2 * tile_span(t->tiles, side) / count;
    Values indices = {0};
    for (int64_t i = 0; i < count / 2; i++) {
        bool has_turns = s->kind == LINES_OF_TURNS;
        Value *own = ir_add(b, line, has_turns ? first : ir_with(b, OP_MUL, word, 2));
        Value *start = has_turns ? word : ir_with(b, OP_UDIV, first, 2);
        own = ir_with(b, OP_ADD, own, has_turns ? i * pair_step : 0);
        start = ir_with(b, OP_ADD, start, has_turns ? 0 : i * pair_step / 2);
        LIST_PUSH(b->arena, indices, buffer_index(t, s, stage, own, start));
    }
    Value **read = ir_get_blocks(b, s->array, indices, s->kind == LINES_OF_PAIRS);
    Value **words = NEW_ARRAY(b->arena, Value *, count * STEP_BLOCKS);
    for (int i = 0; i < count * STEP_BLOCKS; i++)
        words[i] = read[side == ROWS ? i / 4 * 4 + i % 2 * 2 + i / 2 % 2 : i];
    return words;
}

Value **read_blocks(const Tiler *t, const Staging *s, Value *stage, Value *step)
{
    Value *first_word = ir_with(t->b, OP_MUL, step, STEP_WORDS);
    return s->kind == LINES_OF_SLOTS || s->format.word == IR_F64
               ? read_by_words(t, s, stage, first_word)
               : read_by_fours(t, s, stage, first_word);
}
