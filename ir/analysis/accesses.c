#include "ir/analysis/accesses.h"
#include "ir/streams.h"

#include <math.h>

enum { MAX_DEPTH = 16 };

/* Whether `subscript` is built from positions by sums, constant factors and edge rules. */
static bool is_regular(const Variance *variance, const Value *subscript, int depth)
{
    const Op *op = subscript->op;
    /* Only whole float offsets turn into integer ones. */
    if (is_float(subscript->type) && !(varies(variance, subscript) & VARIES_POSITION))
        return is_constant(subscript) && subscript->number == rint(subscript->number);
    if (!(varies(variance, subscript) & (VARIES_POSITION | VARIES_STATE)))
        return true;
    if (!op || depth == 0)
        return !op && is_stream_operation(subscript->region->owner);
    bool is_edge = op_has(op, EDGE_RULE | STRETCHES) || op->code == OP_NEAREST_INDEX ||
                   op->code == OP_ASSUME || op->code == OP_ITOF || op->code == OP_MIN ||
                   op->code == OP_MAX;
    if (!is_edge && op->code != OP_ADD && op->code != OP_SUB &&
        !(op->code == OP_MUL && is_constant(op->operands[1])))
        return false;
    for (int i = 0; i < op->operand_count; i++)
        if (!is_regular(variance, op->operands[i], depth - 1))
            return false;
    return true;
}

bool is_regular_access(const Variance *variance, const Op *access)
{
    for (int i = ACCESS_X; i <= ACCESS_W; i++)
        if (!is_regular(variance, access->operands[i], MAX_DEPTH))
            return false;
    return true;
}

int row_variance(const Variance *variance, const Op *access)
{
    int mask = 0;
    for (int i = ACCESS_Y; i <= ACCESS_W; i++)
        mask |= varies(variance, access->operands[i]);
    return mask;
}

bool is_transposing(const Variance *variance, const Op *op)
{
    return op->code == OP_LOAD &&
           (varies(variance, op->operands[ACCESS_X]) & (VARIES_X | VARIES_Y)) == VARIES_Y &&
           (row_variance(variance, op) & VARIES_X);
}

typedef struct {
    const Op *first;
    Values rows;
} StreamUse;

static void survey_access(Builder *b, Survey *s, const Variance *variance, const Op *op, Map *uses)
{
    int along = varies(variance, op->operands[ACCESS_X]), across = row_variance(variance, op),
        size = op->as.access.element_size;
    if (!is_regular_access(variance, op)) {
        s->irregular_load = s->irregular_load ? s->irregular_load : op;
        return;
    }
    if (is_transposing(variance, op))
        s->transposing_load = op;
    if (!(along & VARIES_X))
        return;
    s->smallest_element =
        s->smallest_element && s->smallest_element < size ? s->smallest_element : size;
    s->largest_element = s->largest_element > size ? s->largest_element : size;
    if (op->code != OP_LOAD)
        return;
    s->has_unknown_offset |= !walks_row(op->operands[ACCESS_X]);
    StreamUse *use = map_get(uses, op->operands[ACCESS_STREAM]);
    if (!use) {
        use = arena_copy(b->arena, &(StreamUse){.first = op}, sizeof *use);
        map_set(b->arena, uses, op->operands[ACCESS_STREAM], use);
    }
    for (int i = ACCESS_X; i <= ACCESS_W; i++)
        s->is_stencil |= use->first->operands[i] != op->operands[i];
    s->is_stencil |= ((along | across) & VARIES_TURN) && (!across || (across & VARIES_Y));
    if (use->rows.count < 64 && !contains_value(use->rows, op->operands[ACCESS_Y]))
        LIST_PUSH(b->arena, use->rows, op->operands[ACCESS_Y]);
    s->rows = s->rows > use->rows.count ? s->rows : use->rows.count;
}

static void note_positions(Survey *s, const Op *map, const Op *op)
{
    if (is_access(op) && op->as.access.role != ROLE_MEMORY && op->as.access.role != ROLE_SCATTER &&
        is_own_element(map, op))
        return;
    for (int i = 0; i < op->operand_count; i++) {
        const Value *value = op->operands[i];
        if (!value->op && value->region == map->regions[0] && value->index >= s->rank)
            s->rank = value->index + 1;
    }
}

Survey survey_map(Builder *b, const Op *map, const Variance *variance)
{
    Survey s = {.rank = 1};
    Map uses = {0};
    REGION_WALK (op, map->regions[0]) {
        s.size++;
        note_positions(&s, map, op);
        s.has_counted_loop |= op->code == OP_FOR;
        if (op->code == OP_WHILE ||
            (op->code == OP_FOR && (varies(variance, op->operands[0]) & VARIES_POSITION)))
            s.divergent_loop = s.divergent_loop ? s.divergent_loop : op;
        if (op->code == OP_ARRAY && op->as.array.space == SPACE_PRIVATE)
            s.array_in_memory = op;
        if (is_access(op))
            survey_access(b, &s, variance, op, &uses);
    }
    s.smallest_element = s.smallest_element ? s.smallest_element : 4;
    s.largest_element = s.largest_element ? s.largest_element : 4;
    return s;
}
