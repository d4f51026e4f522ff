#include "ir/analysis/taps.h"
#include "ir/analysis/nest.h"
#include "ir/streams.h"

enum { MAX_CHANNELS = 6, MAX_TAPS = 400, MAX_STEPS = 200 };

typedef struct {
    EdgeRule rule;
    Affine base, offset;
    bool slides;
} Course;

/* The earliest value through which all of `value`'s dependence on the element passes. */
static Value *pivot_of(Value *value, int *steps)
{
    const Op *op = value->op;
    if (!op || !op_has(op, ARITHMETIC) || op->code == OP_ASSUME || ++*steps > MAX_STEPS)
        return value;
    Value *pivot = NULL;
    for (int i = 0; i < op->operand_count; i++) {
        Value *own = is_uniform(op->operands[i]) ? NULL : pivot_of(op->operands[i], steps);
        if (own && pivot && own != pivot)
            return value;
        pivot = own ? own : pivot;
    }
    return pivot ? pivot : value;
}

/* Whether `recompute` can make it from a position. */
static bool is_straight(const Value *value, int *steps)
{
    if (is_uniform(value) || position_axis(value) >= 0)
        return true;
    if (!value->op || !op_has(value->op, PURE | STABLE) || ++*steps > MAX_STEPS)
        return false;
    for (int i = 0; i < value->op->operand_count; i++)
        if (!is_straight(value->op->operands[i], steps))
            return false;
    return true;
}

static bool follows_only(const Taps *t, const Value *value, int mask)
{
    return !(varies(&t->variance, value) & ~mask) && is_straight(value, &(int){0});
}

static bool read_course(const Taps *t, EdgeRule rule, int axis, Course *course)
{
    if (rule.index->type != IR_I32)
        return false;
    Affine form = affine_of(rule.index);
    *course = (Course){rule, .offset.constant = form.constant};
    int moving = 0;
    LIST_EACH (term, form) {
        int mask = term->variable ? varies(&t->variance, term->variable) : 0;
        bool is_offset = (mask & VARIES_TURN) && !(mask & (VARIES_POSITION | VARIES_STATE));
        if (!is_offset && term->variable && !follows_only(t, term->variable, 1 << axis))
            return false;
        Affine *part = is_offset ? &course->offset : &course->base;
        part->items[part->count++] = *term;
        moving += !is_offset && term->variable;
    }
    course->slides = moving == 1 && scale_of(&form, t->map->regions[0]->arguments.items[axis]) == 1;
    return moving > 0;
}

static bool find_course(const Taps *t, Value *subscript, int axis, bool must_slide, Course *course)
{
    bool is_stated =
        subscript->op && op_has(subscript->op, EDGE_RULE) && is_uniform(subscript->op->operands[1]);
    Value *indices[] = {is_stated ? subscript->op->operands[0] : subscript,
                        pivot_of(subscript, &(int){0})};
    for (int i = 0; i < COUNT_OF(indices); i++)
        if (read_course(t, (EdgeRule){indices[i], subscript}, axis, course) &&
            (course->slides || !must_slide))
            return true;
    return false;
}

static const Op *stated_rule(EdgeRule rule)
{
    const Op *op = rule.subscript->op;
    return op && op_has(op, EDGE_RULE) && op->operands[0] == rule.index ? op : NULL;
}

bool is_trivial_in_range(Builder *b, const Channel *channel, int axis)
{
    EdgeRule rule = channel->rules[axis];
    const Op *op = stated_rule(rule);
    Value *extent = ir_extent(b, channel->load->operands[ACCESS_STREAM], axis);
    return op ? without_promises(op->operands[1]) == without_promises(extent)
              : rule.index == rule.subscript;
}

bool join_edge_rules(EdgeRule *rule, EdgeRule other)
{
    if (rule->subscript == other.subscript)
        return rule->index == other.index;
    const Op *first = stated_rule(*rule), *second = stated_rule(other);
    if (first && second)
        return first->code == second->code && first->operands[1] == second->operands[1];
    /* An index with no rule is in range, where a stated one does nothing. */
    if ((!first && rule->index != rule->subscript) || (!second && other.index != other.subscript))
        return false;
    *rule = second ? other : *rule;
    return true;
}

static bool join_channel(Channel *channel, const Op *load, const Course courses[2])
{
    const Op *first = channel->load;
    Channel joined = *channel;
    if (first->operands[ACCESS_STREAM] != load->operands[ACCESS_STREAM] ||
        first->as.access.offset != load->as.access.offset ||
        first->as.access.type != load->as.access.type)
        return false;
    for (int i = ACCESS_Z; i <= ACCESS_OFFSET; i++)
        if (first->operands[i] != load->operands[i])
            return false;
    for (int axis = 0; axis < 2; axis++)
        if (!join_edge_rules(&joined.rules[axis], courses[axis].rule))
            return false;
    *channel = joined;
    channel->tap_count++;
    return true;
}

static bool add_tap(Arena *arena, Taps *t, const Op *load, int along)
{
    Course courses[2];
    Tap tap = {.load = load};
    if (memory_size(load->as.access.type) > 4 || t->taps.count == MAX_TAPS ||
        !is_integer_constant(load->operands[ACCESS_OFFSET], 0))
        return false;
    for (int axis = 0; axis < 2; axis++) {
        Course *course = &courses[axis];
        if (!find_course(t, load->operands[ACCESS_X + axis], axis, axis != along, course) ||
            !follows_only(t, load->operands[ACCESS_Z + axis], VARIES_Z | VARIES_W))
            return false;
        if (!t->taps.count)
            t->along[axis] = (Reach){course->base, .slides = course->slides};
        tap.offsets[axis] = course->offset;
        if (!add_affine(&course->base, &t->along[axis].base, -1) || has_variables(&course->base) ||
            !add_affine(&tap.offsets[axis], &course->base, 1))
            return false;
    }
    LIST_EACH (earlier, t->channels) {
        if (join_channel(earlier, load, courses))
            break;
        tap.channel++;
    }
    Channel channel = {load, load->results[0], {courses[0].rule, courses[1].rule}, 1};
    if (tap.channel == t->channels.count)
        LIST_PUSH(arena, t->channels, channel);
    LIST_PUSH(arena, t->taps, tap);
    return t->channels.count <= MAX_CHANNELS;
}

static bool is_made_of(const Map *made, const Op *op)
{
    bool uses = false;
    for (int i = 0; i < op->operand_count; i++) {
        if (!is_uniform(op->operands[i]) && !map_get(made, op->operands[i]))
            return false;
        uses |= !is_uniform(op->operands[i]);
    }
    return uses && op_has(op, ARITHMETIC);
}

/* The one value by which `loaded` and the arithmetic on it alone reach the rest, or `loaded`. */
static Value *conversion_of(Arena *arena, const Region *body, Value *loaded)
{
    Map made = {0};
    Values used = {0};
    map_set(arena, &made, loaded, loaded);
    REGION_WALK (op, body) {
        if (is_made_of(&made, op)) {
            map_set(arena, &made, op->results[0], op);
            continue;
        }
        for (int i = 0; i < op->operand_count; i++)
            LIST_PUSH(arena, used, op->operands[i]);
        for (int i = 0; i < op->region_count; i++)
            LIST_EACH (yield, op->regions[i]->yields)
                LIST_PUSH(arena, used, *yield);
    }
    Value *found = NULL;
    LIST_EACH (value, used) {
        if (!map_get(&made, *value))
            continue;
        if (found && found != *value)
            return loaded;
        found = *value;
    }
    return found && (found->type == IR_F32 || found->type == IR_I32) ? found : loaded;
}

static bool bound_by_table(Bounder *bounder, Value *variable, Range *range)
{
    const Taps *t = bounder->context;
    Builder *b = bounder->b;
    if (!t->uneven_loop || variable != loop_index(t->uneven_loop))
        return false;
    Value *last = ir_with(b, OP_MAX, ir_with(b, OP_SUB, t->table_rule->operands[1], 1), 0);
    *range = range_between(b, ir_i32(b, 0), last);
    return true;
}

static bool measure_reach(Builder *b, Taps *t, int axis)
{
    Bounder bounder = {b, bound_by_table, .context = t};
    Value *low = NULL, *high = NULL;
    LIST_EACH (tap, t->taps) {
        Range range = range_of_form(&bounder, &tap->offsets[axis]);
        if (!range.is_known)
            return false;
        low = low ? ir_min(b, low, range.low) : range.low;
        high = high ? ir_max(b, high, range.high) : range.high;
    }
    Value *last = ir_with(b, OP_UMIN, ir_sub(b, high, low), LONGEST_REACH - 1);
    t->along[axis].low = ir_narrow(b, low);
    t->along[axis].reach =
        ir_assume(b, ir_with(b, OP_ADD, ir_narrow(b, last), 1), 1, LONGEST_REACH);
    return true;
}

static bool take_uneven_loop(Taps *t, const Op *loop, int axis)
{
    if (t->uneven_loop || loop->parent != t->map->regions[0] ||
        !follows_only(t, loop->operands[0], 1 << axis))
        return false;
    REGION_EACH (op, loop->regions[0])
        if (op->code == OP_CLAMP_INDEX && op->operands[0] == loop_index(loop) &&
            is_uniform(op->operands[1]))
            t->table_rule = op;
    t->uneven_loop = loop;
    return t->table_rule && !has_loops(loop->regions[0]);
}

/* Elements past the domain's edge run too, so nothing may depend on a position to be safe. */
static bool is_allowed(const Taps *t, const Op *op)
{
    switch (op->code) {
    case OP_FOR: return !(varies(&t->variance, op->operands[0]) & (VARIES_POSITION | VARIES_STATE));
    case OP_GET: return !(varies(&t->variance, op->operands[1]) & (VARIES_POSITION | VARIES_STATE));
    case OP_ARRAY: return is_table_use(op);
    case OP_STORE: return op->as.access.role == ROLE_OUTPUT && is_own_element(t->map, op);
    default: return op->code == OP_IF || op->code == OP_CALL || op_has(op, PURE | STABLE);
    }
}

Taps find_window_taps(Builder *b, const Op *map, int axis, Values streams)
{
    const Region *body = map->regions[0];
    Taps t = {map, .variance = find_variance(b->arena, map)};
    REGION_WALK (op, body) {
        int mask = op->code == OP_LOAD ? varies(&t.variance, op->results[0]) : 0;
        bool is_tap = op->code == OP_LOAD &&
                      (streams.count ? contains_value(streams, op->operands[ACCESS_STREAM])
                                     : (mask & VARIES_X) && (mask & VARIES_Y));
        bool suits = is_allowed(&t, op) || (op->code == OP_FOR && take_uneven_loop(&t, op, axis));
        if (!suits || (is_tap && !add_tap(b->arena, &t, op, axis)))
            return (Taps){0};
    }
    if (!t.taps.count || (t.uneven_loop && t.along[axis].slides) || !measure_reach(b, &t, 0) ||
        !measure_reach(b, &t, 1))
        return (Taps){0};
    LIST_EACH (channel, t.channels)
        if (!streams.count && channel->tap_count == 1 &&
            is_integer_constant(channel->load->operands[ACCESS_GUARD], 1))
            channel->value = conversion_of(b->arena, body, channel->value);
    return t;
}
