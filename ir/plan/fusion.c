/* Whether a temporary is better recomputed or stored, given the schedules that its producer and its
 * consumers would get either way. */
#include "ir/fusion/fusion.h"
#include "ir/plan/plan.h"
#include "ir/streams.h"

/* In ops. A stencil's border, and all of a small image, recomputes without sharing; and a load in a
 * loop or at a computed place is repeated an unknown number of times. */
enum {
    MAX_IN_WINDOW = 2,  /* for each turn of a loop that shares nothing */
    MAX_IN_OPERAND = 4, /* for each tile that stages it */
    MAX_REPEATED = 10,
    MAX_DUPLICATED = 24,
    MAX_IN_WALK = 40,
    MAX_IN_STACK = 56, /* a GPU does more while it stores a word and loads it again */
    MAX_IN_REDUCTION = 400,
    MAX_FUSED = 6000,
    MAX_STREAMS = 48,
    MAX_UNSHARED_TAPS = 9,
    MAX_UNSHARED_ROWS = 3, /* a fold fetches each from the far cache */
    MAX_TRANSPOSED_LOADS = 2,
    MAX_IN_SMALL_WINDOW = 64, /* loads */
};

typedef struct {
    Variance variance;
    Survey survey;
    int size, loads;
    bool has_loop, loops_over_memory, is_product, scatters;
    bool stores_words; /* or shorts, rather than only bytes */
} Weight;

static Weight weigh(Arena *arena, const Op *operation)
{
    Weight w = {.variance = find_variance(arena, operation)};
    w.survey = survey_operation(arena, operation, &w.variance);
    REGION_WALK (op, operation->regions[0]) {
        bool is_free = op_has(op, STRETCHES) || op->code == OP_STORE;
        w.size += is_free ? 0 : op->code == OP_DIV || op->code == OP_SQRT ? 8 : op_cost(op);
        w.loads += op->code == OP_LOAD;
        w.stores_words |= op->code == OP_STORE && memory_size(op->as.access.type) > 1;
        w.has_loop |= is_loop(op);
        w.loops_over_memory |= op->code == OP_LOAD && is_in_loop(op);
        w.is_product |= is_loop(op) && !w.is_product && !is_in_loop(op) &&
                        operation->code == OP_MAP && lies_in_product(&w.variance, op);
        w.scatters |= is_access(op) && op->as.access.role == ROLE_SCATTER;
    }
    return w;
}

/* Whether a light map makes several planes from each element of one. Storing those is most of a
 * GPU's traffic, whereas the CPU's bands keep them in the cache. */
static bool is_stack(const Weight *w, const Op *map)
{
    if (w->has_loop || !w->stores_words || w->size > MAX_IN_STACK || w->survey.is_stencil ||
        w->survey.irregular_load)
        return false;
    bool computes_with_z = false;
    REGION_WALK (op, map->regions[0]) {
        Values operands = {op->operands, op->operand_count, 0};
        if (!contains_value(operands, map->regions[0]->arguments.items[2]))
            continue;
        if (op->code == OP_LOAD || op_has(op, EDGE_RULE))
            return false;
        computes_with_z |= !is_access(op) && !op_has(op, STRETCHES);
    }
    return computes_with_z;
}

/* How one consumer reads the temporaries. */
typedef struct {
    int places;
    int most_ops; /* that the producer may have */
    bool is_shifted, is_transposed, is_regrouped, is_strided;
} Reads;

static bool same_subscripts(const Op *a, const Op *b)
{
    for (int i = ACCESS_X; i <= ACCESS_W; i++)
        if (a->operands[i] != b->operands[i])
            return false;
    Value *x = a->operands[ACCESS_STREAM], *y = b->operands[ACCESS_STREAM];
    return x == y || (x == stream_root(x) && y == stream_root(y));
}

static bool repeats_rows(const Op *producer, const Op *consumer)
{
    for (int axis = 0; axis < AXES; axis++)
        if (is_integer_constant(producer->operands[axis], 1) &&
            !is_integer_constant(consumer->operands[axis], 1))
            return true;
    return false;
}

static int most_ops_in_loop(const Weight *reader, const Op *consumer, const Op *load)
{
    Movement m = movement_of(&reader->variance, load);
    int own = (m.along | m.across) & VARIES_POSITION;
    if (reader->is_product)
        return MAX_IN_OPERAND;
    if (m.is_window || !m.is_regular)
        return MAX_IN_WINDOW;
    /* A walk reads each element once. */
    return own && own == axes_of_loop_loads(&reader->variance, consumer) &&
                   own >= (1 << reader->survey.rank) - 1
               ? MAX_IN_WALK
               : MAX_IN_OPERAND;
}

static bool skips_columns(const Op *load)
{
    Affine form = course_of(load->operands[ACCESS_X]);
    LIST_EACH (term, form)
        if (term->variable && position_axis(term->variable) == 0 && term->scale > 1)
            return true;
    return false;
}

static Reads find_reads(Arena *arena, const Op *producer, Values outputs, const Op *consumer,
                        const Weight *reader)
{
    Reads reads = {.most_ops = repeats_rows(producer, consumer) ? MAX_REPEATED : MAX_FUSED};
    LIST(const Op *) places = {0};
    for (int i = 0; i < consumer->region_count; i++) {
        REGION_WALK (op, consumer->regions[i]) {
            if (op->code != OP_LOAD || !contains_value(outputs, op->operands[ACCESS_STREAM]))
                continue;
            bool is_new = true, is_own = i == 0 && is_own_element(consumer, op);
            for (int k = 0; k < places.count && k < MAX_RECOMPUTED; k++)
                is_new &= !same_subscripts(places.items[k], op);
            if (is_new)
                LIST_PUSH(arena, places, op);
            int most = i > 0            ? MAX_REPEATED
                       : is_in_loop(op) ? most_ops_in_loop(reader, consumer, op)
                       : !is_own && !movement_of(&reader->variance, op).is_regular ? MAX_REPEATED
                                                                                   : MAX_FUSED;
            reads.most_ops = most < reads.most_ops ? most : reads.most_ops;
            reads.is_shifted |= !is_own || (places.count > 1 && op_has(op->operands[0]->op, VIEW));
            reads.is_strided |= skips_columns(op);
            reads.is_regrouped |= divides_rows(op->operands[ACCESS_STREAM]);
            reads.is_transposed |=
                i == 0 && is_transposing(&reader->variance, op, reader->survey.write_axis);
        }
    }
    reads.places = places.count;
    return reads;
}

/* The largest tiles have no room for much code around their loop. */
static bool outgrows_tiles(const Weight *product, int added)
{
    return product->is_product && product->survey.size <= MAX_OPS_IN_LARGE_TILES &&
           product->survey.size + added > MAX_OPS_IN_LARGE_TILES;
}

static const char *loses_schedule(const Weight *own, const Weight *reader, const Op *consumer,
                                  Reads reads, bool is_once)
{
    bool is_map = consumer->code == OP_MAP;
    bool is_plain = !reader->has_loop && !reader->survey.array_in_memory;
    if (reads.is_regrouped &&
        !(!reads.is_shifted && is_map && is_plain && !own->has_loop && !own->survey.is_stencil))
        return "it is reshaped, and neighbours would share no loads through that";
    if (own->has_loop && !(is_once && !reader->has_loop))
        return "its loop is faster as a launch of its own";
    if (own->loops_over_memory && !(is_map && is_plain && !reader->scatters &&
                                    !reader->survey.transposing_load && !consumer->result_count))
        return "its loop could not be tiled inside its reader";
    if (outgrows_tiles(own, reader->survey.size) ||
        outgrows_tiles(reader, reads.places * own->survey.size))
        return "together they would get smaller tiles";
    if ((own->survey.transposing_load && !(is_once && is_map && is_plain)) ||
        (reads.is_transposed && own->loads > MAX_TRANSPOSED_LOADS))
        return "transposing is faster as a launch of its own";
    if (own->survey.has_unknown_offset && !reader->survey.has_unknown_offset &&
        own->survey.smallest_element < 4 && reads.places > 1)
        return "its reader would have to load bytes or shorts one at a time";
    if (own->survey.is_stencil && reads.places * own->loads > MAX_IN_SMALL_WINDOW &&
        reader->loads - reads.places > MAX_IN_SMALL_WINDOW)
        return "its window and its reader's would not fit in registers together";
    bool is_wide = is_map ? own->loads > MAX_UNSHARED_TAPS
                          : reads.places * own->loads > MAX_UNSHARED_TAPS ||
                                own->survey.rows > MAX_UNSHARED_ROWS;
    if (own->survey.is_stencil && is_wide && !(is_map && is_plain && !consumer->result_count))
        return "its neighbours would share no loads inside its reader";
    return NULL;
}

const char *why_store(Arena *arena, const Op *producer, Values outputs, Op *const *consumers,
                      int count, bool is_on_gpu)
{
    Weight own = weigh(arena, producer);
    bool is_dear = is_on_gpu && is_stack(&own, producer);
    for (int i = 0; i < count; i++) {
        const Op *consumer = consumers[i];
        Weight reader = weigh(arena, consumer);
        Reads reads = find_reads(arena, producer, outputs, consumer, &reader);
        bool is_once = !reads.is_shifted && reads.most_ops == MAX_FUSED && count == 1;
        /* Bytes cost a quarter as much to store. */
        int recomputed =
            reads.is_shifted ? reads.places * own.size * (own.stores_words ? 1 : 4) : 0;
        recomputed = is_dear ? recomputed * 2 / 3 : recomputed;
        /* The CPU's lanes share little of a shrinking window, and its bands store cheaply. */
        if (!is_on_gpu && reads.is_strided && reads.places > MAX_UNSHARED_TAPS)
            recomputed *= 4;
        const char *loss = loses_schedule(&own, &reader, consumer, reads, is_once);
        if (loss)
            return loss;
        bool is_few = is_dear && !reader.has_loop && reads.places * own.size <= 2 * MAX_IN_STACK;
        if (own.size > reads.most_ops && reads.most_ops < MAX_FUSED && !is_few)
            return "each element is read many times or at computed places, and costs more to "
                   "compute than to load";
        if (recomputed > (consumer->code == OP_MAP ? MAX_RECOMPUTED : MAX_IN_REDUCTION) ||
            (count > 1 && own.size > MAX_DUPLICATED && !is_dear))
            return "computing it again for each reader would cost more than storing it";
        if (reader.size + reads.places * own.size > MAX_FUSED ||
            used_streams(arena, consumer).count + used_streams(arena, producer).count > MAX_STREAMS)
            return "the fused kernel would be too large, or take too many streams";
    }
    return NULL;
}
