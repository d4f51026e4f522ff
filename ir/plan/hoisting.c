/* Which loops leave their maps: those that many elements would repeat, and trees whose turns are
 * better spread over threads than their elements are. */
#include "ir/analysis/accesses.h"
#include "ir/passes/passes.h"
#include "ir/plan/options.h"
#include "ir/transform/hoist.h"
#include "ir/transform/trees.h"

enum {
    MAX_ROUNDS = 8,
    MAX_RESULTS = 16,
    MAX_MAP_OPS = 20000,
    FEWEST_REPEATED_TURNS = 16,
    FEWEST_SPREAD_TURNS = 64,
};

typedef struct {
    Arena *arena;
    const Op *map;
    Dependence dependence;
    Variance variance;
    int likely_axes; /* the others are probably 1, as when an image is passed for `out float y<>` */
} Study;

static bool holds_long_loop(const Op *op)
{
    bool does = op->code == OP_WHILE ||
                (op->code == OP_FOR && (op->operands[0]->facts.low < 0 ||
                                        op->operands[0]->facts.high >= FEWEST_REPEATED_TURNS));
    for (int i = 0; i < op->region_count; i++)
        REGION_EACH (inner, op->regions[i])
            does = does || holds_long_loop(inner);
    return does;
}

static bool holds_load(const Op *op)
{
    for (int i = 0; i < op->region_count; i++)
        REGION_WALK (inner, op->regions[i])
            if (inner->code == OP_LOAD)
                return true;
    return false;
}

/* A filter's sum of its weights, say, costs less than a launch. */
static bool is_negligible(const Study *study, const Op *loop)
{
    if (axes_behind(&study->dependence, loop))
        return false;
    REGION_EACH (op, study->map->regions[0])
        if ((axes_behind(&study->dependence, op) & study->likely_axes) == study->likely_axes &&
            holds_long_loop(op))
            return true;
    return !holds_load(loop);
}

/* Where a reduction should have the loop's turns, if the loop reads something once for each of its
 * elements and turns. AS_MAP if not: its elements then share their loads, and tiles suit them. */
static int axis_for_turns(const Study *study, const Op *loop, int axes)
{
    REGION_EACH (op, loop->regions[0]) {
        if (op->code != OP_LOAD)
            continue;
        Movement m = movement_of(&study->variance, op);
        if (!m.is_window && ((m.along | m.across) & loop_bit(loop)) &&
            ((m.along | m.across) & axes) == axes)
            return (m.along & loop_bit(loop)) || !(m.along & VARIES_X) ? 0 : 1;
    }
    return AS_MAP;
}

/* Axes keep their places where they can, so that a reduction has the map's own rows. */
static bool place_around_turns(Hoist *hoist, int axes)
{
    int next = 0;
    for (int axis = 0; axis < AXES; axis++) {
        if (!(axes >> axis & 1))
            continue;
        next = next > axis ? next : axis;
        next += next == hoist->turn_axis;
        hoist->axis[axis] = next++;
    }
    return next <= AXES;
}

static bool plan_hoist(const Study *study, Op *loop, Hoist *hoist)
{
    int axes = axes_behind(&study->dependence, loop);
    if ((axes & PINNED) || !loop->result_count || loop->result_count > MAX_RESULTS ||
        !holds_long_loop(loop))
        return false;
    bool is_repeated = (study->likely_axes & ~axes) && !is_negligible(study, loop);
    bool is_long_tree = has_tree(loop) && loop->operands[0]->facts.high >= FEWEST_SPREAD_TURNS &&
                        (axes || is_repeated || !study->likely_axes);
    *hoist = (Hoist){study->dependence, loop, .turn_axis = AS_MAP};
    if (is_repeated || is_long_tree)
        hoist->accumulations = find_reduction(study->arena, loop);
    if (hoist->accumulations)
        hoist->turn_axis = axis_for_turns(study, loop, axes);
    if (hoist->turn_axis != AS_MAP && place_around_turns(hoist, axes))
        return true;
    hoist->turn_axis = AS_MAP;
    for (int axis = 0, next = 0; axis < AXES; axis++)
        hoist->axis[axis] = axes >> axis & 1 ? next++ : 0;
    return is_repeated;
}

static void explain_hoist(Function *function, const Study *study, const Hoist *hoist)
{
    int idle = study->likely_axes & ~axes_behind(&study->dependence, hoist->loop);
    if (idle)
        explain(function, hoist->loop->location,
                "this loop does not vary along %c, so it runs once for all those elements%s",
                "xyzw"[__builtin_ctz((unsigned)idle)],
                hoist -> turn_axis == AS_MAP ? "" : ", as a reduction");
    else
        explain(function, hoist->loop->location,
                "this loop's turns run side by side, as a reduction");
}

static bool plan_map_hoist(Function *function, Arena *arena, const Op *map, Hoist *hoist)
{
    if (map->code != OP_MAP || !holds_long_loop(map) || region_size(map->regions[0]) > MAX_MAP_OPS)
        return false;
    Study study = {arena, map, find_dependence(arena, map), .variance = find_variance(arena, map)};
    int rank = survey_operation(arena, map, &study.variance).rank;
    for (int axis = 0; axis < AXES; axis++)
        if ((axis == 0 || axis < rank) && map->operands[axis]->facts.high > 1)
            study.likely_axes |= 1 << axis;
    REGION_EACH (op, map->regions[0]) {
        if (op->region_count && plan_hoist(&study, op, hoist)) {
            explain_hoist(function, &study, hoist);
            return true;
        }
    }
    return false;
}

static bool apply_hoist(Rewriter *r, Op *op)
{
    const Hoist *hoist = op->code == OP_MAP ? map_get(r->context, op) : NULL;
    if (hoist)
        hoist_loop(r, hoist);
    return hoist != NULL;
}

void hoist_loops(Function *function)
{
    bool goes_on = schedule_option(&(Builder){.function = function}, "hoist", 1);
    for (int round = 0; round < MAX_ROUNDS && goes_on; round++) {
        Arena *arena = arena_create();
        Map plans = {0};
        Hoist hoist;
        goes_on = false;
        REGION_WALK (op, function->body) {
            if (plan_map_hoist(function, arena, op, &hoist)) {
                map_set(arena, &plans, op, arena_copy(arena, &hoist, sizeof hoist));
                goes_on = true;
            }
        }
        if (goes_on)
            rewrite_function(function, apply_hoist, &plans);
        arena_destroy(arena);
    }
}
