#include "ir/analysis/accesses.h"
#include "ir/streams.h"

#include <stdlib.h>

/* A larger step along x is taken to be the length of a flat image's rows. */
enum { LONGEST_STEP = 16, MAX_ROWS = 64, MAX_COMPARED_STORES = 64 };
enum { LARGEST_SIZE = 1 << 20 }; /* past every budget, yet safe to multiply */

static bool is_index(const Value *variable)
{
    return variable && (position_axis(variable) >= 0 || loop_counted_by(variable));
}

static bool steps_along_row(const Term *term)
{
    return !term->factors[0] && llabs(term->scale) <= LONGEST_STEP;
}

static int64_t flat_row(const Affine *form, const Term *rows)
{
    if (!rows->factors[0])
        return (form->constant + (form->constant < 0 ? -1 : 1) * llabs(rows->scale) / 2) /
               rows->scale;
    LIST_EACH (term, *form)
        if (!term->variable && same_factors(term, rows))
            return term->scale;
    return 0;
}

Movement movement_of(const Variance *variance, const Op *access)
{
    Movement m = {.is_regular = true};
    for (int axis = 0; axis < AXES; axis++) {
        Affine form = course_of(access->operands[ACCESS_X + axis]);
        int along = 0, across = 0;
        LIST_EACH (term, form) {
            int mask = term->variable ? varies(variance, term->variable) : 0;
            bool is_along = axis == 0 && steps_along_row(term);
            *(is_along ? &along : &across) |= mask;
            m.is_regular &= is_index(term->variable) || !(mask & (VARIES_POSITION | VARIES_STATE));
            if (axis == 0 && !is_along && mask == VARIES_Y)
                m.row = flat_row(&form, term);
        }
        /* A step that only the host knows is a row's length, or else a change of scale. */
        m.is_regular &= !has_factors(&form) || along || !(across & VARIES_POSITION);
        m.is_window |= ((along & VARIES_TURN) && (along & VARIES_POSITION)) ||
                       ((across & VARIES_TURN) && (across & VARIES_POSITION));
        m.along |= along;
        m.across |= across;
        m.row = axis == 1 && across ? form.constant : m.row;
    }
    return m;
}

int fast_axis(Movement movement)
{
    int axes = movement.along & VARIES_POSITION;
    return axes && !(axes & (axes - 1)) ? __builtin_ctz((unsigned)axes) : -1;
}

bool walks_row(Value *subscript)
{
    Affine form = course_of(subscript);
    int steps = 0;
    LIST_EACH (term, form) {
        bool is_row = false;
        LIST_EACH (other, form)
            is_row |= is_index(other->variable) && other->factors[0] && same_factors(term, other);
        if (is_row || (is_index(term->variable) && !steps_along_row(term) && !(term->scale % 4)))
            continue;
        if (!is_index(term->variable) || term->scale < 1 ||
            term->scale > (loop_counted_by(term->variable) ? 8 : 2))
            return false;
        steps++;
    }
    return steps == 1;
}

bool is_transposing(const Variance *variance, const Op *op, int write_axis)
{
    if (op->code != OP_LOAD)
        return false;
    Movement m = movement_of(variance, op);
    return m.is_regular && fast_axis(m) >= 0 && fast_axis(m) != write_axis &&
           (m.across & 1 << write_axis);
}

typedef struct Plane {
    const Op *first;
    LIST(int64_t) rows;
    struct Plane *next; /* of the same stream */
} Plane;

typedef struct {
    Arena *arena;
    const Op *operation;
    const Variance *variance;
    Survey survey;
    Map planes; /* a stream to its list */
} Surveyor;

static Plane *plane_of(Surveyor *s, const Op *op)
{
    Plane *first = map_get(&s->planes, op->operands[ACCESS_STREAM]);
    int count = 0;
    for (Plane *plane = first; plane; plane = plane->next) {
        for (int i = ACCESS_X; i <= ACCESS_W && op->code == OP_LOAD; i++)
            s->survey.is_stencil |= plane->first->operands[i] != op->operands[i];
        if (++count == MAX_ROWS || (plane->first->operands[ACCESS_Z] == op->operands[ACCESS_Z] &&
                                    plane->first->operands[ACCESS_W] == op->operands[ACCESS_W]))
            return plane;
    }
    Plane *plane = arena_copy(s->arena, &(Plane){.first = op, .next = first}, sizeof *plane);
    map_set(s->arena, &s->planes, op->operands[ACCESS_STREAM], plane);
    s->survey.planes++;
    return plane;
}

static void note_row(Surveyor *s, Plane *plane, int64_t row)
{
    Survey *survey = &s->survey;
    LIST_EACH (each, plane->rows) {
        int64_t span = llabs(*each - row) + 1;
        if (*each == row)
            return;
        if (span <= MAX_ROWS && span > survey->row_span)
            survey->row_span = (int)span;
    }
    if (plane->rows.count < MAX_ROWS)
        LIST_PUSH(s->arena, plane->rows, row);
    survey->rows = survey->rows > plane->rows.count ? survey->rows : plane->rows.count;
}

static void survey_access(Surveyor *s, const Op *op)
{
    Survey *survey = &s->survey;
    Movement m = movement_of(s->variance, op);
    int size = op->as.access.element_size;
    if (!m.is_regular) {
        survey->irregular_load = survey->irregular_load ? survey->irregular_load : op;
        return;
    }
    if (is_transposing(s->variance, op, survey->write_axis)) {
        survey->transposing_load = op;
        survey->read_axis = fast_axis(m);
    }
    if (!(m.along & VARIES_X))
        return;
    if (!survey->smallest_element || size < survey->smallest_element)
        survey->smallest_element = size;
    survey->largest_element = survey->largest_element > size ? survey->largest_element : size;
    Plane *plane = plane_of(s, op);
    if (op->code != OP_LOAD)
        return;
    survey->has_unknown_offset |= !walks_row(op->operands[ACCESS_X]);
    survey->is_stencil |=
        ((m.along | m.across) & VARIES_TURN) && (!m.across || (m.across & VARIES_Y));
    survey->slides_down |= m.is_window && (m.across & VARIES_TURN) && (m.across & VARIES_Y);
    note_row(s, plane, m.row);
}

static void note_positions(Survey *s, const Op *operation, const Op *op)
{
    if (is_access(op) && op->as.access.role != ROLE_MEMORY && op->as.access.role != ROLE_SCATTER &&
        is_own_element(operation, op))
        return;
    for (int i = 0; i < op->operand_count; i++)
        if (position_axis(op->operands[i]) >= s->rank)
            s->rank = position_axis(op->operands[i]) + 1;
    for (int i = 0; i < op->region_count; i++)
        LIST_EACH (yield, op->regions[i]->yields)
            if (position_axis(*yield) >= s->rank)
                s->rank = position_axis(*yield) + 1;
}

static int find_write_axis(const Op *operation, const Variance *variance)
{
    REGION_WALK (op, operation->regions[0]) {
        Movement m = op->code == OP_STORE ? movement_of(variance, op) : (Movement){0};
        if (m.is_regular && fast_axis(m) >= 0)
            return m.across & VARIES_X ? fast_axis(m) : 0;
    }
    return 0;
}

Survey survey_operation(Arena *arena, const Op *operation, const Variance *variance)
{
    Surveyor surveyor = {arena, operation, variance, .survey = {.rank = 1, .row_span = 1}};
    Survey *s = &surveyor.survey;
    s->write_axis = find_write_axis(operation, variance);
    REGION_WALK (op, operation->regions[0]) {
        s->size = s->size + op_cost(op) < LARGEST_SIZE ? s->size + op_cost(op) : LARGEST_SIZE;
        note_positions(s, operation, op);
        s->stores += op->code == OP_STORE;
        if (op->code == OP_FOR && !s->counted_loop)
            s->counted_loop = op;
        if (op->code == OP_WHILE ||
            (op->code == OP_FOR && (varies(variance, op->operands[0]) & VARIES_POSITION)))
            s->divergent_loop = s->divergent_loop ? s->divergent_loop : op;
        if (op->code == OP_ARRAY && op->as.array.space == SPACE_PRIVATE)
            s->array_in_memory = op;
        if (is_access(op))
            survey_access(&surveyor, op);
    }
    s->smallest_element = s->smallest_element ? s->smallest_element : 4;
    s->largest_element = s->largest_element ? s->largest_element : 4;
    return *s;
}

static bool is_position(const Op *operation, const Value *value)
{
    while (is_input_index(value))
        value = value->op->operands[0];
    return !value->op && value->region == operation->regions[0];
}

static bool uses_position_only_in_place(const Op *operation, const Region *region)
{
    LIST_EACH (yield, region->yields)
        if (is_position(operation, *yield))
            return false;
    REGION_EACH (op, region) {
        bool in_place = is_access(op) && op->as.access.role != ROLE_ITERATOR &&
                        op->as.access.role != ROLE_MEMORY && op->as.access.role != ROLE_SCATTER &&
                        is_own_element(operation, op);
        for (int i = 0;
             i < op->operand_count && op->code != OP_REPEAT_INDEX && op->code != OP_RESIZE_INDEX;
             i++)
            if (is_position(operation, op->operands[i]) &&
                !(in_place && i >= ACCESS_X && i <= ACCESS_W))
                return false;
        for (int i = 0; i < op->region_count; i++)
            if (!uses_position_only_in_place(operation, op->regions[i]))
                return false;
    }
    return true;
}

bool is_pointwise(const Op *operation)
{
    return uses_position_only_in_place(operation, operation->regions[0]);
}

static bool are_apart(const Op *a, const Op *b)
{
    int first = a->as.access.offset, second = b->as.access.offset;
    if (is_constant(a->operands[ACCESS_OFFSET]) && is_constant(b->operands[ACCESS_OFFSET]) &&
        (first + memory_size(a->as.access.type) <= second ||
         second + memory_size(b->as.access.type) <= first))
        return true;
    for (int i = ACCESS_X; i <= ACCESS_W; i++) {
        int64_t x, y;
        if (split_constant(a->operands[i], &x) == split_constant(b->operands[i], &y) && x != y)
            return true;
    }
    return false;
}

bool stores_are_apart(Arena *arena, const Op *operation, const Value *scatter)
{
    LIST(const Op *) stores = {0};
    REGION_WALK (op, operation->regions[0]) {
        if (!is_access(op) || op->operands[ACCESS_STREAM] != scatter)
            continue;
        if (op->code != OP_STORE || stores.count == MAX_COMPARED_STORES)
            return false;
        LIST_EACH (earlier, stores)
            if (!are_apart(*earlier, op))
                return false;
        LIST_PUSH(arena, stores, op);
    }
    return true;
}
