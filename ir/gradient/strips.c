/* The totals of a window's weights. As one reduction, each term would load its whole window, and
 * every sum would go through the tree at every element.
 *
 * So a map first gives each element a strip, a run of rows in one column. It adds their terms in
 * order, a few rows to a turn so that they share loads, and only the strips' sums go through the
 * tree. A strip's height follows from the extents alone, so all devices give the same bits. */
#include "ir/gradient/taps.h"
#include "ir/streams.h"

enum {
    FEWEST_SUMS = 5,
    MOST_SUMS = 128,   /* which stay in registers */
    ROWS_IN_TURN = 16, /* it divides LOWEST_STRIP */
    MOST_TURN_OPS = 8000,
    LOWEST_STRIP = 16,
    HIGHEST_STRIP = 512,
    STRIP_BITS = 16, /* about as many strips fill a GPU */
};

typedef struct {
    const Transposition *t;
    Builder *b;
    Taps taps;
    Values sums;
    Value *position[AXES];
} Strip;

static bool is_shifted(const Affine *form)
{
    return has_variables(form) && (form->constant || form->count > 1);
}

/* Other totals are better left as one reduction, which can fuse with what it reads. */
static bool reads_window(const Transposition *t)
{
    REGION_WALK (op, t->draft->regions[0]) {
        if (op->code != OP_LOAD)
            continue;
        Affine column = course_of(op->operands[ACCESS_X]), row = course_of(op->operands[ACCESS_Y]);
        if (term_of(&row, position_in(t, 1)) && (is_shifted(&column) || is_shifted(&row)))
            return true;
    }
    return false;
}

bool gains_from_strips(const Transposition *t, Taps taps)
{
    const Op *first = taps.items[0]->sites.items[0];
    int sums = 0;
    LIST_EACH (tap, taps) {
        if ((*tap)->variables.count ||
            indices_around(t->v->arena, (*tap)->sites.items[0]->parent).count)
            return false;
        LIST_EACH (site, (*tap)->sites)
            if ((*site)->results[0]->type != first->results[0]->type)
                return false;
        sums += (*tap)->sites.count;
    }
    return sums >= FEWEST_SUMS && sums <= MOST_SUMS && reads_window(t);
}

Value *has_room_for_strips(const Transposition *t)
{
    Builder *b = t->v->b;
    Value *const *extents = t->draft->operands;
    Value *planes = ir_extend(b, extents[2]);
    planes = ir_mul(b, planes, ir_extend(b, extents[3]));
    Value *are_few = ir_with(b, OP_LE, planes, INT32_MAX);
    return ir_and(b, are_few, ir_le(b, ir_i32(b, LOWEST_STRIP), extents[1]));
}

/* A multiple of LOWEST_STRIP. */
static Value *strip_height(const Transposition *t)
{
    Builder *b = t->v->b;
    Value *count = element_count(b, t->draft->operands);
    Value *share = ir_binary(b, OP_SHR, count, ir_i32(b, STRIP_BITS));
    share = ir_narrow(b, ir_with(b, OP_MIN, share, HIGHEST_STRIP));
    share = ir_min(b, share, t->draft->operands[1]);
    share = ir_with(b, OP_MAX, ir_with(b, OP_AND, share, -LOWEST_STRIP), LOWEST_STRIP);
    return ir_assume(b, share, LOWEST_STRIP, HIGHEST_STRIP);
}

static void add_row(const Strip *s, Value *y)
{
    Value *position[] = {s->position[0], y, s->position[2], s->position[3]};
    Value **next = s->sums.items;
    LIST_EACH (tap, s->taps) {
        Slice slice = begin_slice(s->t);
        replace_all(&slice.r, s->t->draft->regions[0]->arguments.items, position, AXES);
        finish_slice(&slice, *tap, next);
        next += (*tap)->sites.count;
    }
}

static void add_rows(const Strip *s, Value *height)
{
    Builder *b = s->b;
    int rows = ROWS_IN_TURN;
    while (rows > 1 && rows * region_size(s->t->draft->regions[0]) > MOST_TURN_OPS)
        rows /= 2;
    Value *top = ir_mul(b, s->position[1], height), *all = s->t->draft->operands[1];
    Value *turn = loop_index(ir_begin_for(b, ir_with(b, OP_DIV, height, rows), NO_VALUES));
    Value *first = ir_add(b, top, ir_with(b, OP_MUL, turn, rows));
    ir_begin_if(b, ir_le(b, first, ir_with(b, OP_SUB, all, rows)));
    for (int i = 0; i < rows; i++)
        add_row(s, ir_with(b, OP_ADD, first, i));
    ir_end(b, NO_VALUES);
    ir_end(b, NO_VALUES);

    /* The last strip takes the rows that make no whole turn. */
    Value *whole = ir_with(b, OP_AND, all, -rows);
    ir_begin_if(b, ir_binary(b, OP_ULT, ir_sub(b, whole, top), height));
    turn = loop_index(ir_begin_for(b, ir_with(b, OP_AND, all, rows - 1), NO_VALUES));
    add_row(s, ir_add(b, whole, turn));
    ir_end(b, NO_VALUES);
    ir_end(b, NO_VALUES);
}

static const char *name_with(const Transposition *t, const char *suffix)
{
    return arena_format(t->v->b->function->module->arena, "%s_%s", t->draft->as.operation.name,
                        suffix);
}

void sum_in_strips(const Transposition *t, Taps taps, Value *totals, const ElementLayout *layout)
{
    Builder *b = t->v->b;
    Value *const *all = t->draft->operands;
    Value *height = strip_height(t), *zero = ir_i32(b, 0), *one = ir_i32(b, 1), *at[AXES];
    Value *strips =
        ir_with(b, OP_ADD, ir_binary(b, OP_DIV, ir_with(b, OP_SUB, all[1], 1), height), 1);
    strips = ir_assume(b, strips, 0, INT32_MAX);
    Value *count = ir_i32(b, layout->reals.count);
    Value *planes = ir_assume(b, ir_mul(b, all[2], all[3]), 0, INT32_MAX);
    Real real = {.type = layout->reals.items[0].type};
    ElementLayout single = {.derivative_size = type_size(real.type)};
    LIST_PUSH(b->arena, single.reals, real);

    /* Each sum has its own planes, so that neighbours store together and the reduction is small. */
    Value *source[] = {all[0], strips, planes, count}, *target[] = {one, one, one, count};
    Value *parts =
        ir_name(ir_temporary(b, ir_i32(b, AXES), source, single.derivative_size), "strips");
    Strip s = {t, b, .taps = taps};
    begin_map_over(b, name_with(t, "strips"), (Value *[]){all[0], strips, all[2], all[3]},
                   s.position);
    s.sums = new_sums(b, layout);
    add_rows(&s, height);
    Value *plane = ir_add(b, ir_mul(b, s.position[3], all[2]), s.position[2]);
    for (int i = 0; i < s.sums.count; i++) {
        Value *own[] = {s.position[0], s.position[1], plane, ir_i32(b, i)};
        Value *sum = ir_get_variable(b, s.sums.items[i]);
        ir_store(b, real_place(parts, own, &single, &real, ROLE_SCATTER), sum);
    }
    ir_end(b, NO_VALUES);

    Value *sums = ir_name(ir_temporary(b, ir_i32(b, AXES), target, single.derivative_size), "sums");
    begin_reduction(b, name_with(t, "strips_sum"), source, target, at);
    end_sum(b, VALUES(ir_load(b, real_place(parts, at, &single, &real, ROLE_MEMORY))), sums,
            &single);

    begin_map_over(b, name_with(t, "totals"), (Value *[]){one, one, one, one}, at);
    for (int i = 0; i < layout->reals.count; i++) {
        Value *own[] = {zero, zero, zero, ir_i32(b, i)};
        Value *sum = ir_load(b, real_place(sums, own, &single, &real, ROLE_MEMORY));
        ir_store(b, real_place(totals, at, layout, &layout->reals.items[i], ROLE_OUTPUT), sum);
    }
    ir_end(b, NO_VALUES);
}
