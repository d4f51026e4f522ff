/* Rounds of copying, each of which may enable the next: a counted loop is unrolled, which makes
 * subscripts constant, which lets arrays become values, which makes more counts constant. */
#include "ir/transform/normalise.h"
#include "ir/analysis/nest.h"
#include "ir/plan/options.h"
#include "ir/transform/integers.h"
#include "ir/transform/loops.h"
#include "ir/transform/promote.h"
#include "ir/transform/trees.h"

enum {
    MAX_ROUNDS = 6,
    MAX_UNROLLED_TURNS = 32,
    MAX_DECODED_TURNS = 256,
    MAX_UNROLLED_OPS = 3000,
    MAX_UNROLLED_TAPS = 200,
    DRAFT_ALLOWANCE = 20000, /* ops */
    GUESSED_TURNS = 3,
};

typedef struct {
    Tests tests;
    int options;
    int64_t most_ops;
    bool is_draft, has_float_subscripts, has_changed;
    const Op *described; /* the map that `variance` is of */
    Variance variance;
} Normaliser;

/* The ops in a region once its loops are unrolled too; past the limit, any larger number. */
static int64_t unrolled_size(const Region *region)
{
    int64_t size = 0;
    REGION_EACH (op, region) {
        const Value *count = op->code == OP_FOR ? op->operands[0] : NULL;
        int64_t turns = !count                                       ? 1
                        : !is_constant(count)                        ? GUESSED_TURNS
                        : constant_bits(count) <= MAX_UNROLLED_TURNS ? count->facts.low
                                                                     : 1;
        size += is_stream_operation(op) ? MAX_UNROLLED_OPS / 4 : op_cost(op);
        for (int i = 0; i < op->region_count; i++)
            size += turns * unrolled_size(op->regions[i]);
        if (size > MAX_UNROLLED_OPS)
            break;
    }
    return size > MAX_UNROLLED_OPS ? MAX_UNROLLED_OPS + 1 : size;
}

/* A longer loop is worth unrolling where its index is taken apart or looks something up, as in a
 * filter's single loop over all its taps. */
static bool decodes_index(const Op *loop)
{
    REGION_EACH (op, loop->regions[0]) {
        bool divides =
            op->code == OP_UDIV || op->code == OP_UREM || op->code == OP_USHR || op->code == OP_AND;
        bool looks_up = op->code == OP_GET || op->code == OP_SET;
        if ((divides || looks_up) && op->operands[looks_up] == loop_index(loop))
            return true;
    }
    return false;
}

static bool is_kept_for_tiles(Normaliser *n, const Op *loop)
{
    const Op *map = loop;
    while (map && !is_stream_operation(map))
        map = map->parent->owner;
    if ((n->options & UNROLL_PRODUCTS) || !map || map->code != OP_MAP || map->result_count)
        return false;
    if (n->described != map)
        n->variance = find_variance(n->tests.b->arena, map);
    n->described = map;
    return is_part_of_product(&n->variance, loop);
}

/* The loads in a region, counting each turn of its short loops; -1 if it uses an array. */
static int64_t count_taps(const Region *region)
{
    int64_t taps = 0;
    REGION_EACH (op, region) {
        bool repeats = op->code == OP_FOR && op->operands[0]->facts.high <= MAX_UNROLLED_TURNS;
        if (op->code == OP_GET || op->code == OP_SET)
            return -1;
        taps += op->code == OP_LOAD;
        for (int i = 0; i < op->region_count && taps <= MAX_UNROLLED_TAPS; i++) {
            int64_t inner = count_taps(op->regions[i]);
            if (inner < 0)
                return -1;
            taps += inner * (repeats ? op->operands[0]->facts.high : 1);
        }
    }
    return taps;
}

/* A large window keeps its loop over rows. Unrolled, a patch of it would outgrow the caches for
 * instructions. */
static bool has_many_taps(const Builder *b, const Op *loop, int64_t turns)
{
    int64_t taps = count_taps(loop->regions[0]);
    return !is_uniform(loop_index(loop)) && taps > turns &&
           turns * taps > schedule_option(b, "unrolled_taps", MAX_UNROLLED_TAPS);
}

bool takes_planes(const Op *load)
{
    bool moves = false;
    if (load->code != OP_LOAD || !defined_by(load->operands[ACCESS_STREAM], OP_TEMPORARY))
        return false;
    for (const Region *region = load->parent; region->owner && !is_stream_operation(region->owner);
         region = region->owner->parent)
        LIST_EACH (argument, region->arguments)
            moves |= follows_from(load->operands[ACCESS_Z], *argument);
    for (int axis = 0; axis < 2 && moves; axis++) {
        Affine form = course_of(load->operands[ACCESS_X + axis]);
        moves = false;
        LIST_EACH (term, form)
            moves |= term->variable && position_axis(term->variable) == axis;
    }
    return moves;
}

/* A loop within one over planes is a window, unless it moves through them too. */
bool is_over_planes(const Op *loop)
{
    const Region *body = loop->regions[0];
    if (is_uniform(loop_index(loop)))
        return false;
    REGION_WALK (op, body) {
        if (!takes_planes(op))
            continue;
        for (const Region *in = op->parent; region_contains(body, in); in = in->owner->parent)
            LIST_EACH (argument, in->arguments)
                if (follows_from(op->operands[ACCESS_Z], *argument))
                    return true;
    }
    return false;
}

static bool unroll(Rewriter *r, Normaliser *n, const Op *loop)
{
    const Value *count = rewritten(r, loop->operands[0]);
    if (!is_constant(count) || has_tree(loop) ||
        constant_bits(count) > (decodes_index(loop) ? MAX_DECODED_TURNS : MAX_UNROLLED_TURNS))
        return false;
    int64_t turns = count->facts.low;
    if (turns > 1 &&
        (turns * unrolled_size(loop->regions[0]) > MAX_UNROLLED_OPS ||
         r->b->op_count > n->most_ops || has_many_taps(r->b, loop, turns) ||
         ((n->options & KEEP_PLANES) && is_over_planes(loop)) || is_kept_for_tiles(n, loop)))
        return false;
    unroll_loop(r, loop, (int)turns);
    return true;
}

static bool normalise_op(Rewriter *r, Op *op)
{
    Normaliser *n = r->context;
    Tests *tests = &n->tests;
    bool is_done;
    if (!tests->b)
        *tests = proofs_only(r->b);
    tests->is_guessing = false;
    if (op->code == OP_WHILE)
        is_done = count_loop(r, tests, op);
    else if (op->code == OP_FOR)
        is_done = unroll(r, n, op) || derive_counters(r, tests, op) ||
                  (n->is_draft && (merge_strips(r, tests, op) || trim_loop(r, tests, op)));
    else
        is_done = n->is_draft && simplify_integer_op(r, tests, op, n->has_float_subscripts);
    n->has_changed |= is_done;
    return is_done;
}

bool normalise_loops(Function *function, int64_t most_ops, int options)
{
    Normaliser n = {.options = options, .most_ops = most_ops};
    rewrite_function(function, normalise_op, &n);
    return n.has_changed;
}

Specialised normalise(Builder *b, const Op *operation, int options)
{
    Normaliser n = {start_tests(b), options, b->op_count + DRAFT_ALLOWANCE, .is_draft = true};
    n.tests.may_guess = options & GUESS_ARGUMENTS;
    Op *draft = (Op *)operation;
    REGION_WALK (op, operation->regions[0])
        n.has_float_subscripts |= op->code == OP_NEAREST_INDEX;
    for (int round = 0; round < MAX_ROUNDS; round++) {
        bool had_loops = has_loops(draft->regions[0]);
        n.has_changed = false;
        Op *next = redraft(b, draft, normalise_op, &n);
        if (!n.has_changed)
            break;
        draft = promote_draft(b, next);
        if (!had_loops)
            break;
    }
    b->location = operation->location;
    return (Specialised){draft, n.tests.holds, n.tests.has_guessed};
}

Specialised unroll_products(Builder *b, const Op *map)
{
    return has_loops(map->regions[0]) ? normalise(b, map, UNROLL_PRODUCTS)
                                      : (Specialised){(Op *)map, .holds = ir_bool(b, true)};
}
