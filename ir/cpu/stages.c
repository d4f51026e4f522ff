/* Values are sorted into families whose members are one computation at different offsets from the
 * position. Working back from the stores, the first families with members on several rows are the
 * stage. */
#include "ir/cpu/stages.h"
#include "ir/transform/recompute.h"

#include <stdlib.h>
#include <string.h>

enum { LONGEST_REACH = 16, MAX_FIELDS = 8, LEAST_SAVING = 12, MAX_COST = 64 };

typedef struct {
    int number, cost;
    bool follows[2];             /* x, y */
    int least[2], most[2], taps; /* of the members that the consumer reads */
    int field;                   /* from 1, once chosen */
    int first_y;                 /* of its first member */
    bool spans_rows;
} Family;

typedef struct {
    Family *family;
    int shift[2];
} Member;

typedef struct {
    Builder *b;
    const Op *map;
    Names keys;
    Map families, members, visited;
    int family_count;
    Values read; /* the members that the consumer reads */
} Search;

static Member *new_member(Search *s, const Value *value, Family *family)
{
    Member *member = NEW(s->b->arena, Member);
    member->family = family ? family : NEW(s->b->arena, Family);
    if (!member->family->number)
        member->family->number = ++s->family_count;
    map_set(s->b->arena, &s->members, value, member);
    return member;
}

/* NULL for a value that may differ with the position in some other way. */
static const Member *member_of(Search *s, const Value *value)
{
    const Member *member = map_get(&s->members, value);
    return member || is_defined_in(value, s->map->regions[0]) ? member : new_member(s, value, NULL);
}

static bool comes_before(const Member *a, const Member *b)
{
    if (a->family != b->family)
        return a->family->number < b->family->number;
    return a->shift[1] != b->shift[1] ? a->shift[1] < b->shift[1] : a->shift[0] < b->shift[0];
}

static bool classify_subscript(Search *s, const Op *op)
{
    int64_t offset;
    const Value *rest = op->code == OP_ADD ? split_constant(op->results[0], &offset) : NULL;
    for (int axis = 0; axis < 2 && rest; axis++) {
        if (rest == s->map->regions[0]->arguments.items[axis] && llabs(offset) <= LONGEST_REACH) {
            new_member(s, op->results[0], member_of(s, rest)->family)->shift[axis] = (int)offset;
            return true;
        }
    }
    return false;
}

static void classify(Search *s, const Op *op)
{
    const Member *operands[ACCESS_VALUE];
    if ((op->code != OP_LOAD && !op_has(op, PURE)) || op->code == OP_ASSUME ||
        classify_subscript(s, op))
        return;
    for (int i = 0; i < op->operand_count; i++)
        if (!(operands[i] = member_of(s, op->operands[i])))
            return;
    if (op->operand_count == 2 && op_has(op, COMMUTES) && comes_before(operands[1], operands[0])) {
        const Member *first = operands[1];
        operands[1] = operands[0];
        operands[0] = first;
    }
    /* The key is the op, and each operand's family and offset from the first that has one. */
    const Access *access = &op->as.access;
    const char *key = arena_format(s->b->arena, "%d %d", op->code, op->results[0]->type);
    if (op->code == OP_LOAD)
        key = arena_format(s->b->arena, "%s %d %d", key, access->type, access->offset);
    Family found = {.cost = 1};
    int shift[2] = {0};
    for (int i = 0; i < op->operand_count; i++) {
        const Family *family = operands[i]->family;
        int offset[2] = {0};
        found.cost += family->follows[0] ? family->cost : 0;
        for (int axis = 0; axis < 2; axis++) {
            if (family->follows[axis] && !found.follows[axis])
                shift[axis] = operands[i]->shift[axis];
            found.follows[axis] |= family->follows[axis];
            offset[axis] = family->follows[axis] ? operands[i]->shift[axis] - shift[axis] : 0;
        }
        key = arena_format(s->b->arena, "%s, %d %d %d", key, family->number, offset[0], offset[1]);
    }
    found.cost = found.cost < MAX_COST ? found.cost : MAX_COST;
    found.first_y = shift[1];
    const char *name = intern(&s->keys, key, strlen(key));
    Family *family = map_get(&s->families, name);
    if (!family) {
        family = arena_copy(s->b->arena, &found, sizeof found);
        map_set(s->b->arena, &s->families, name, family);
    }
    family->spans_rows |= shift[1] != family->first_y;
    memcpy(new_member(s, op->results[0], family)->shift, shift, sizeof shift);
}

static void note_tap(Search *s, Value *value, const Member *member)
{
    Family *family = member->family;
    for (int axis = 0; axis < 2; axis++) {
        if (!family->taps || member->shift[axis] < family->least[axis])
            family->least[axis] = member->shift[axis];
        if (!family->taps || member->shift[axis] > family->most[axis])
            family->most[axis] = member->shift[axis];
    }
    family->taps++;
    LIST_PUSH(s->b->arena, s->read, value);
}

static void find_taps(Search *s, Value *value)
{
    const Member *member = map_get(&s->members, value);
    if (!member || !value->op || !member->family->follows[0] || map_get(&s->visited, value))
        return;
    map_set(s->b->arena, &s->visited, value, value);
    const Family *family = member->family;
    if (family->spans_rows && family->cost > 2 && value->type != IR_BOOL) {
        note_tap(s, value, member);
        return;
    }
    for (int i = 0; i < value->op->operand_count; i++)
        find_taps(s, value->op->operands[i]);
}

static int saving_of(const Family *family)
{
    return family->most[1] > family->least[1] ? (family->taps - 1) * (family->cost - 1) : 0;
}

/* The fields are the families with the same box of taps as the one that saves most. */
static Values choose_fields(Search *s, Stage *stage)
{
    Values fields = {0};
    int best = LEAST_SAVING;
    LIST_EACH (value, s->read) {
        const Family *family = member_of(s, *value)->family;
        if (saving_of(family) <= best)
            continue;
        best = saving_of(family);
        stage->width = family->most[0] - family->least[0] + 1;
        stage->height = family->most[1] - family->least[1] + 1;
    }
    LIST_EACH (value, s->read) {
        Family *family = member_of(s, *value)->family;
        if (family->field || fields.count == MAX_FIELDS ||
            family->most[0] - family->least[0] + 1 != stage->width ||
            family->most[1] - family->least[1] + 1 != stage->height)
            continue;
        LIST_PUSH(s->b->arena, fields, *value);
        family->field = fields.count;
    }
    return fields;
}

/* The draft is a reduction only so that its region may yield. Its position goes past the map's. */
static const Region *draft_producer(Search *s, Values fields)
{
    Builder *b = s->b;
    const Region *body = s->map->regions[0];
    Values yields = {0};
    Value *position[AXES];
    ir_begin(b, OP_REDUCE, NO_VALUES, &s->map->as);
    for (int axis = 0; axis < AXES; axis++)
        position[axis] = ir_add_argument(b, IR_I32, 0);
    LIST_EACH (field, fields) {
        const Member *member = member_of(s, *field);
        Rewriter r = {.b = b};
        for (int axis = 0; axis < AXES; axis++) {
            int offset = axis < 2 ? member->family->least[axis] - member->shift[axis] : 0;
            replace(&r, body->arguments.items[axis], ir_with(b, OP_ADD, position[axis], offset));
        }
        LIST_PUSH(b->arena, yields, recompute(&r, body, *field));
    }
    return ir_end_draft(b, yields)->regions[0];
}

static const Region *draft_consumer(Search *s, Stage *stage)
{
    Builder *b = s->b;
    const Region *body = s->map->regions[0];
    Map given = {0};
    Rewriter r = {.b = b, .hook = skip_given, .context = &given};
    Value *position[AXES];
    ir_begin(b, OP_MAP, (Values){s->map->operands, AXES, 0}, &s->map->as);
    ir_add_position(b, s->map->operands, position);
    LIST_EACH (value, s->read) {
        const Member *member = member_of(s, *value);
        const Family *family = member->family;
        if (!family->field)
            continue;
        LIST_PUSH(b->arena, stage->taps,
                  (Tap){family->field - 1, member->shift[0] - family->least[0],
                        member->shift[1] - family->least[1]});
        map_set(b->arena, &given, *value, *value);
        replace(&r, *value, ir_add_argument(b, (*value)->type, 0));
    }
    inline_region(&r, body, position);
    Op *draft = ir_end_draft(b, NO_VALUES);
    prune_draft(draft);
    return draft->regions[0];
}

Stage *find_stage(Builder *b, const Op *map)
{
    const Region *body = map->regions[0];
    Search s = {.b = b, .map = map, .keys = {.arena = b->arena}};
    for (int axis = 0; axis < AXES; axis++) {
        Family *family = new_member(&s, body->arguments.items[axis], NULL)->family;
        family->follows[0] = axis == 0;
        family->follows[1] = axis == 1;
    }
    REGION_EACH (op, body)
        classify(&s, op);
    REGION_WALK (op, body)
        for (int i = 0; i < op->operand_count; i++)
            if (op->result_count != 1 || !map_get(&s.members, op->results[0]))
                find_taps(&s, op->operands[i]);

    Stage *stage = NEW(b->arena, Stage);
    Values fields = choose_fields(&s, stage);
    if (!fields.count)
        return NULL;
    stage->producer = draft_producer(&s, fields);
    stage->consumer = draft_consumer(&s, stage);
    b->location = map->location;
    return stage;
}
