/* The passes of a sort, which go back and forth between the streams and a copy's worth of scratch,
 * and the pass for the CPU. Keys move as they are; their order is worked out at each use, so that
 * -0 equals +0 and all NaNs are equal and last. */
#include "ir/folds/sort.h"

#include "ir/folds/folds.h"

enum { SHORTEST_CPU_SPAN = 1 << 14, CPU_SPANS_PER_THREAD = 2, OPS_PER_KEY = 16 };

KeyFormat key_format(Builder *b, Scalar key)
{
    static const struct {
        int size;
        bool is_signed;
        int64_t infinity;
    } FORMATS[] = {
        [SCALAR_BOOL] = {1, false, 0},
        [SCALAR_CHAR] = {1, true, 0},
        [SCALAR_UCHAR] = {1, false, 0},
        [SCALAR_SHORT] = {2, true, 0},
        [SCALAR_USHORT] = {2, false, 0},
        [SCALAR_INT] = {4, true, 0},
        [SCALAR_UINT] = {4, false, 0},
        [SCALAR_LONG] = {8, true, 0},
        [SCALAR_ULONG] = {8, false, 0},
        [SCALAR_FLOAT] = {4, true, 0x7f800000},
        [SCALAR_DOUBLE] = {8, true, 0x7ff0000000000000},
        [SCALAR_HALF] = {2, true, 0x7c00},
        [SCALAR_BFLOAT16] = {2, true, 0x7f80},
        [SCALAR_FIXED] = {1, false, 0},
        [SCALAR_SHORTFIXED] = {2, false, 0},
    };
    int size = FORMATS[key].size;
    IrType type = size == 8 ? IR_I64 : IR_I32;
    uint64_t sign = (uint64_t)FORMATS[key].is_signed << (8 * size - 1);
    return (KeyFormat){size, ir_integer(b, type, (int64_t)sign),
                       ir_bool(b, FORMATS[key].infinity != 0),
                       ir_integer(b, type, FORMATS[key].infinity)};
}

Value *digit_of_key(const Sort *s, Value *key)
{
    Builder *b = s->b;
    const KeyFormat *format = &s->key;
    Value *rank = ir_binary(b, OP_XOR, key, format->sign);
    if (!is_integer_constant(format->is_float, 0)) {
        Value *magnitude = ir_and(b, key, ir_not(b, format->sign));
        Value *is_negative = ir_binary(b, OP_NE, key, magnitude);
        Value *of_float = ir_select(b, is_negative, ir_sub(b, format->sign, magnitude), rank);
        Value *is_nan = ir_binary(b, OP_ULT, format->infinity, magnitude);
        of_float = ir_select(b, is_nan, ir_integer(b, key->type, -1), of_float);
        rank = ir_select(b, format->is_float, of_float, rank);
    }
    Value *digit = ir_binary(b, OP_USHR, rank, s->shift);
    return ir_with(b, OP_AND, digit->type == IR_I64 ? ir_narrow(b, digit) : digit, DIGITS - 1);
}

/* A view may have any stride. */
static Place strided_place(Value *stream, Subscript at, int size, MemoryType type)
{
    Place place = row_place(stream, at.index, size, type, 0);
    place.guard = at.exists;
    place.access.is_dense = false;
    return place;
}

static Place key_place(const Sort *s, Value *stream, Subscript at)
{
    static const MemoryType TYPES[] = {
        [1] = MEMORY_U8, [2] = MEMORY_U16, [4] = MEMORY_I32, [8] = MEMORY_I64};
    return strided_place(stream, at, s->key.size, TYPES[s->key.size]);
}

Value *load_key(const Sort *s, Subscript at)
{
    return ir_load(s->b, key_place(s, s->from.keys, at));
}

void store_key(const Sort *s, Subscript at, Value *key)
{
    ir_store(s->b, key_place(s, s->to.keys, at), key);
}

static Place word_place(const Sort *s, Value *stream, Subscript at, Word word)
{
    int size = is_constant(s->value_size) ? (int)s->value_size->facts.low : memory_size(word.type);
    Place place = strided_place(stream, at, size, word.type);
    place.offset = word.offset;
    return place;
}

Value *load_word(const Sort *s, Subscript at, Word word)
{
    return ir_load(s->b, word_place(s, s->from.values, at, word));
}

void store_word(const Sort *s, Subscript at, Word word, Value *bits)
{
    ir_store(s->b, word_place(s, s->to.values, at, word), bits);
}

void for_each_word(const Sort *s, void (*move)(const Sort *, Word, void *), void *context)
{
    Builder *b = s->b;
    Value *none = ir_i32(b, 0);
    Value *is_whole = ir_with(b, OP_EQ, ir_with(b, OP_AND, s->value_size, 3), 0);
    Value *words = ir_select(b, is_whole, ir_with(b, OP_USHR, s->value_size, 2), none);
    Value *counts[] = {words, ir_select(b, is_whole, none, s->value_size)};
    for (int i = 0; i < COUNT_OF(counts); i++) {
        if (is_integer_constant(counts[i], 0))
            continue;
        MemoryType type = i ? MEMORY_U8 : MEMORY_I32;
        if (is_integer_constant(counts[i], 1)) {
            move(s, (Word){type, none}, context);
            continue;
        }
        Value *turn = loop_index(ir_begin_for(b, counts[i], NO_VALUES));
        move(s, (Word){type, ir_with(b, OP_MUL, turn, memory_size(type))}, context);
        ir_end(b, NO_VALUES);
    }
}

Job sort_job(const Sort *s, const char *suffix, int targets)
{
    Value *work = ir_with(s->b, OP_MUL, ir_extend(s->b, s->length), OPS_PER_KEY);
    return (Job){"sort", suffix, targets, .work = work};
}

static Values streams_of(Builder *b, Records records)
{
    Values streams = one_value(b, records.keys);
    if (records.values)
        LIST_PUSH(b->arena, streams, records.values);
    return streams;
}

Values filled_by_pass(const Sort *s)
{
    return streams_of(s->b, s->to);
}

typedef struct {
    Value *length, *count; /* of each span; of spans */
    Value *counts;         /* a row with DIGITS for each span */
} Spans;

static Place count_place(Builder *b, Spans spans, Value *span, Value *digit)
{
    return row_place(spans.counts, scale_add(b, span, DIGITS, digit), 4, MEMORY_I32, 0);
}

/* Opens a loop over the subscripts of a span. */
static Value *begin_span(const Sort *s, Spans spans, Value *span)
{
    Builder *b = s->b;
    Value *first = ir_mul(b, span, spans.length);
    Value *length = ir_min(b, spans.length, ir_sub(b, s->length, first));
    return ir_add(b, first, loop_index(ir_begin_for(b, length, NO_VALUES)));
}

static Value *begin_digits(Builder *b)
{
    return loop_index(ir_begin_for(b, ir_i32(b, DIGITS), NO_VALUES));
}

static Value *take_next(Builder *b, Value *counters, Value *digit)
{
    Value *before = ir_get(b, counters, digit);
    ir_set(b, counters, digit, ir_with(b, OP_ADD, before, 1));
    return before;
}

static void count_on_cpu(const Sort *s, Spans spans)
{
    Builder *b = s->b;
    Job job = sort_job(s, "count", TARGET_CPU);
    job.filled = one_value(b, spans.counts);
    Value *span = ir_narrow(b, begin_items(b, job, ir_extend(b, spans.count)));
    Value *counters = ir_array(b, (Array){.type = IR_I32, .count = DIGITS, .is_zeroed = true});
    take_next(b, counters,
              digit_of_key(s, load_key(s, (Subscript){.index = begin_span(s, spans, span)})));
    ir_end(b, NO_VALUES);
    Value *digit = begin_digits(b);
    Place place = count_place(b, spans, span, digit);
    ir_store(b, place, ir_get(b, counters, digit));
    ir_end(b, NO_VALUES);
    end_items(b);
}

/* Gives an array of where the span's first key with each digit goes. */
static Value *span_offsets(Builder *b, Spans spans, Value *span)
{
    Value *offsets = ir_array(b, (Array){.type = IR_I32, .count = DIGITS, .is_zeroed = true});
    Value *sum = ir_variable(b, ir_i32(b, 0));
    Value *digit = begin_digits(b);
    Value *other = loop_index(ir_begin_for(b, spans.count, NO_VALUES));
    Value *before = ir_get_variable(b, sum);
    ir_begin_if(b, ir_eq(b, other, span));
    ir_set(b, offsets, digit, before);
    ir_end(b, NO_VALUES);
    ir_set_variable(b, sum, ir_add(b, before, ir_load(b, count_place(b, spans, other, digit))));
    ir_end(b, NO_VALUES);
    ir_end(b, NO_VALUES);
    return offsets;
}

static void move_word(const Sort *s, Word word, void *context)
{
    const Subscript *subscripts = context;
    store_word(s, subscripts[1], word, load_word(s, subscripts[0], word));
}

void sort_pass_on_cpu(const Sort *s)
{
    Builder *b = s->b;
    Value *most_spans = ir_with(b, OP_MUL, ir_device(b, DEVICE_UNITS), CPU_SPANS_PER_THREAD);
    Spans spans;
    spans.length = ir_with(b, OP_MAX, ir_divide_up(b, s->length, most_spans), SHORTEST_CPU_SPAN);
    spans.count = ir_divide_up(b, s->length, spans.length);
    spans.counts = new_row(b, ir_with(b, OP_MUL, spans.count, DIGITS), 4);
    count_on_cpu(s, spans);

    Job job = sort_job(s, "move", TARGET_CPU);
    job.filled = filled_by_pass(s);
    Value *span = ir_narrow(b, begin_items(b, job, ir_extend(b, spans.count)));
    Value *offsets = span_offsets(b, spans, span);
    Subscript from = {.index = begin_span(s, spans, span)};
    Value *key = load_key(s, from);
    Subscript to = {.index = take_next(b, offsets, digit_of_key(s, key))};
    store_key(s, to, key);
    for_each_word(s, move_word, (Subscript[]){from, to});
    ir_end(b, NO_VALUES);
    end_items(b);
    release(b, spans.counts);
}

void sort_passes(Builder *b, KeyFormat key, Value *value_size, Records records, Records spare)
{
    Sort s = {.b = b, .key = key, .value_size = value_size};
    s.length = ir_extent(b, records.keys, 0);
    Value *pass = loop_index(ir_begin_for(b, ir_i32(b, s.key.size), NO_VALUES));
    s.shift = ir_with(b, OP_MUL, pass, DIGIT_BITS);
    ir_begin_if(b, ir_with(b, OP_EQ, ir_with(b, OP_AND, pass, 1), 0));
    bool has_values = records.values;
    Values forth = VALUES(records.keys, spare.keys, records.values, spare.values);
    Values back = VALUES(spare.keys, records.keys, spare.values, records.values);
    forth.count = back.count = has_values ? 4 : 2;
    ir_next_region(b, forth);
    Value **streams = ir_end(b, back);
    s.from = (Records){streams[0], has_values ? streams[2] : NULL};
    s.to = (Records){streams[1], has_values ? streams[3] : NULL};
    ir_begin_if(b, ir_device(b, DEVICE_IS_CPU));
    sort_pass_on_cpu(&s);
    ir_next_region(b, NO_VALUES);
    sort_pass_on_gpu(&s);
    ir_end(b, NO_VALUES);
    ir_end(b, NO_VALUES);
}

void expand_sort(Builder *b, const Op *sort, Values streams)
{
    Records records = {streams.items[0], streams.count > 1 ? streams.items[1] : NULL};
    KeyFormat key = key_format(b, sort->as.sort.key);
    int value_size = records.values ? sort->as.sort.value_size : 0;
    explain(b->function, sort->location, "sorts by radix, in %d pass%s of %d bits", key.size,
            key.size > 1 ? "es" : "", DIGIT_BITS);
    Value *length = ir_extent(b, records.keys, 0);
    ir_begin_if(b, is_above(b, length, 1));
    Records spare = {.keys = new_row(b, length, key.size)};
    if (records.values)
        spare.values = new_row(b, length, value_size);
    sort_passes(b, key, ir_i32(b, value_size), records, spare);
    if (key.size % 2) {
        ir_effect(b, OP_COPY, VALUES(records.keys, spare.keys), NULL);
        if (records.values)
            ir_effect(b, OP_COPY, VALUES(records.values, spare.values), NULL);
    }
    release_all(b, streams_of(b, spare));
    ir_end(b, NO_VALUES);
}
