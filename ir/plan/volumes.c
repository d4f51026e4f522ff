/* The volumes pass: one GPU launch for maps that make volumes and the map that loops over their
 * planes. The tile is the one with the fewest issue slots for an element, by estimate. */
#include "ir/gpu/volumes.h"
#include "ir/analysis/variance.h"
#include "ir/folds/grid.h"
#include "ir/fusion/fusion.h"
#include "ir/passes/passes.h"
#include "ir/plan/options.h"
#include "ir/plan/variants.h"
#include "ir/streams.h"
#include "ir/transform/normalise.h"

enum {
    SHARE_OF_A_UNIT = 12000, /* elements of a usual image */
    LONGEST_CONSUMER_RUN = 8,
    LONGEST_RUN = 20,
    MAX_CARRIED = 48, /* words, for a thread */
    MAX_RUN_OPS = 4000,
    MAX_SHARED_BYTES = 47 * 1024,
    MOST_ADDED_OPS = 40000, /* to one function */
    FEWEST_THREADS = 192,   /* for each unit */
    GUESSED_TURNS = 9,
    /* In issue slots. */
    LOAD_COST = 5,
    SHARED_COST = 2,
    BARRIER_COST = 8,
    BYTE_COST = 12, /* stored by one launch and loaded by the next */
};

/* Of one element of a stage. */
typedef struct {
    int64_t ops; /* apart from subscripts, and reads of volumes */
    int carried, bytes, shared_bytes;
    bool loads_memory;
} Load;

typedef struct {
    Builder *b;
    const Volumes *volumes;
    int consumer;
    Load *loads; /* by stage */
} Planner;

static int most(int a, int b)
{
    return a > b ? a : b;
}

static bool reads_volume(const VolumeStage *stage, const Op *load)
{
    LIST_EACH (read, stage->reads)
        if (read->load == load)
            return true;
    return false;
}

/* How often `op` runs for each plane. */
static int64_t turns_around(const Planner *p, const Op *op)
{
    int64_t turns = 1;
    for (op = op->parent->owner; op->code != OP_MAP; op = op->parent->owner) {
        LIST_EACH (visit, p->volumes->visits)
            if (visit->region->owner == op)
                return turns;
        const Value *count = op->operands[0];
        if (op->code == OP_FOR && turns < MAX_RUN_OPS)
            turns *= is_constant(count) ? (uint32_t)count->facts.low : GUESSED_TURNS;
    }
    return turns;
}

static Load load_of(const Planner *p, const VolumeStage *stage)
{
    Load load = {0};
    Map from_data = {0};
    REGION_WALK (op, stage->map->regions[0]) {
        bool counts = !op_has(op, PURE);
        for (int i = 0; i < op->operand_count; i++)
            counts |= map_get(&from_data, op->operands[i]) || is_float(op->operands[i]->type);
        for (int i = 0; i < op->result_count && counts; i++)
            map_set(p->b->arena, &from_data, op->results[i], op);
        bool is_from_memory = op->code == OP_LOAD && !reads_volume(stage, op);
        if (counts && (is_from_memory || !is_access(op)))
            load.ops += turns_around(p, op) * (is_from_memory ? LOAD_COST : op_cost(op));
        load.loads_memory |= is_from_memory && !is_uniform(op->operands[ACCESS_Y]);
        load.carried += op->code == OP_FOR ? op->result_count : 0;
    }
    LIST_EACH (store, stage->stores) {
        load.bytes += memory_size((*store)->as.access.type);
        load.shared_bytes += type_size(memory_value_type((*store)->as.access.type));
    }
    return load;
}

/* The places that a stage reads of one scalar of another. */
typedef struct {
    int low[2], high[2];
    int64_t count;
    bool has_loop; /* whose turns share no loads */
} Taps;

static Taps taps_of(const Planner *p, int reader, int source, int store)
{
    Taps taps = {0};
    LIST_EACH (read, p->volumes->stages.items[reader].reads) {
        if (read->source != source ||
            (store >= 0 && store_read_by(&p->volumes->stages.items[source], read->load) != store))
            continue;
        int64_t turns = turns_around(p, read->load);
        taps.count += turns;
        taps.has_loop |= turns > 1;
        for (int axis = 0; axis < 2; axis++) {
            taps.low[axis] = -most(-taps.low[axis], -read->strays[axis].low);
            taps.high[axis] = most(taps.high[axis], read->strays[axis].high);
        }
    }
    return taps;
}

static int span_of(Taps taps, int axis)
{
    return taps.high[axis] - taps.low[axis];
}

/* Threads that run along rows lie along a column, which suits only shared memory. */
static int run_axis(const Planner *p, int stage)
{
    int lead = 0;
    for (int source = 0; source < stage; source++) {
        Taps taps = taps_of(p, stage, source, -1);
        lead += span_of(taps, 0) - span_of(taps, 1);
    }
    return stage == p->consumer || p->loads[stage].loads_memory || lead <= 0;
}

/* Sets the box to what the stage's readers need. Returns how many it has. */
static int cover_readers(const Planner *p, StageBox *boxes, int stage)
{
    StageBox *box = &boxes[stage];
    int readers = 0, end[2] = {0};
    *box = (StageBox){stage, .axis = run_axis(p, stage)};
    for (int reader = stage + 1; reader <= p->consumer; reader++) {
        Taps taps = taps_of(p, reader, stage, -1);
        const StageBox *host = &boxes[boxes[reader].host];
        if (!taps.count)
            continue;
        for (int axis = 0; axis < 2; axis++) {
            box->low[axis] = -most(-box->low[axis], -host->low[axis] - taps.low[axis]);
            end[axis] = most(end[axis], host->low[axis] + host->size[axis] + taps.high[axis]);
            box->size[axis] = end[axis] - box->low[axis];
        }
        bool joins = !span_of(taps, 0) && !span_of(taps, 1) && box->axis == host->axis &&
                     (!readers || box->host == host->host);
        box->host = joins ? host->host : stage;
        readers++;
    }
    return readers;
}

/* The slots that a thread spends on a stage for one plane. */
static int64_t cost_of_run(const Planner *p, const StageBox *boxes, int stage)
{
    const StageBox *host = &boxes[boxes[stage].host];
    int64_t cost = host->length * p->loads[stage].ops;
    for (int source = 0; source < stage; source++) {
        int stores =
            boxes[source].host == source ? p->volumes->stages.items[source].stores.count : 0;
        for (int store = 0; store < stores; store++) {
            Taps taps = taps_of(p, stage, source, store);
            int64_t apart = taps.count * host->length;
            int64_t together = (int64_t)(host->length + span_of(taps, host->axis)) *
                               (1 + span_of(taps, !host->axis));
            cost += SHARED_COST * (taps.has_loop || apart < together ? apart : together);
        }
    }
    if (host->host == stage && stage != p->consumer)
        cost += BARRIER_COST +
                SHARED_COST * host->length * p->volumes->stages.items[stage].stores.count;
    return cost;
}

static bool store_alike(const VolumeStage *one, const VolumeStage *other)
{
    bool are_alike = one->stores.count == other->stores.count;
    for (int i = 0; are_alike && i < one->stores.count; i++)
        are_alike = memory_value_type(one->stores.items[i]->as.access.type) ==
                    memory_value_type(other->stores.items[i]->as.access.type);
    return are_alike;
}

/* That of an earlier stage whose readers have all finished, else its own. */
static int room_for(const Planner *p, const StageBox *boxes, int stage)
{
    const VolumeStage *stages = p->volumes->stages.items;
    for (int room = 0; room < stage; room++) {
        bool is_free = boxes[room].room == room && store_alike(&stages[room], &stages[stage]);
        for (int reader = room + 1; reader <= p->consumer; reader++)
            LIST_EACH (read, stages[reader].reads)
                is_free &= read->source >= stage || boxes[read->source].room != room ||
                           boxes[reader].host < stage;
        if (is_free)
            return room;
    }
    return stage;
}

static int shared_bytes(const Planner *p, const StageBox *boxes)
{
    int bytes = 0;
    for (int i = 0; i < p->consumer; i++)
        bytes += cells_in_room(boxes, p->consumer, i) * p->loads[i].shared_bytes;
    return bytes;
}

/* Gives the slots for an element of a plane, or 0 if the tile does not fit. */
static double fit_boxes(const Planner *p, PlaneTiles tiles, int width, int length)
{
    StageBox *boxes = tiles.boxes;
    int height = tiles.threads / width * length;
    boxes[p->consumer] = (StageBox){p->consumer, 1, length, .size = {width, height}};
    for (int i = p->consumer - 1; i >= 0; i--) {
        StageBox *box = &boxes[i];
        if (!cover_readers(p, boxes, i) || box->size[!box->axis] > tiles.threads)
            return 0;
        int strips = tiles.threads / box->size[!box->axis];
        box->length = (box->size[box->axis] + strips - 1) / strips;
        box->size[box->axis] += (box->length - box->size[box->axis] % box->length) % box->length;
        box->pitch = box->size[0] | 1;
        if (box->length > LONGEST_RUN)
            return 0;
    }
    for (int i = 0; i < p->consumer; i++)
        boxes[i].room = boxes[i].host == i ? room_for(p, boxes, i) : -1;
    int64_t cost = 0;
    for (int i = 0; i <= p->consumer; i++)
        cost += cost_of_run(p, boxes, i);
    int bytes = shared_bytes(p, boxes);
    bool fits = bytes && bytes <= MAX_SHARED_BYTES && cost <= MAX_RUN_OPS &&
                length * p->loads[p->consumer].carried <= MAX_CARRIED;
    return fits ? (double)cost / length : 0;
}

/* The turns that shared memory takes for one access by each of a box's threads. */
static int bank_turns(const StageBox *box, int pitch)
{
    int turns = 0;
    for (int first = 0; first < runs_in(box); first += WARP_SIZE) {
        int uses[WARP_SIZE] = {0}, worst = 0, cell[2];
        for (int thread = first; thread < first + WARP_SIZE && thread < runs_in(box); thread++) {
            first_cell_of(box, thread, cell);
            worst = most(worst, ++uses[(cell[1] * pitch + cell[0]) % WARP_SIZE]);
        }
        turns += worst;
    }
    return turns;
}

static void choose_pitch(const Planner *p, StageBox *boxes, int stage)
{
    StageBox *box = &boxes[stage];
    int best = box->pitch, fewest = INT32_MAX;
    for (box->pitch = box->size[0]; box->pitch < box->size[0] + WARP_SIZE; box->pitch++) {
        int turns = bank_turns(box, box->pitch) * box->length;
        for (int reader = stage + 1; reader <= p->consumer; reader++) {
            Taps taps = taps_of(p, reader, stage, -1);
            const StageBox *host = &boxes[boxes[reader].host];
            if (taps.count)
                turns += bank_turns(host, box->pitch) * (host->length + span_of(taps, host->axis));
        }
        if (turns < fewest && shared_bytes(p, boxes) <= MAX_SHARED_BYTES) {
            fewest = turns;
            best = box->pitch;
        }
    }
    box->pitch = best;
}

/* The same estimate for ordinary launches, which store what neighbours read. */
static double cost_apart(const Planner *p, const StageBox *boxes)
{
    double cost = 0;
    for (int i = 0; i <= p->consumer; i++) {
        bool is_stored = i < p->consumer && (boxes[i].host == i || i == p->consumer - 1);
        cost +=
            (double)p->loads[i].ops + (is_stored ? BYTE_COST * p->loads[i].bytes + LOAD_COST : 0);
    }
    return cost;
}

/* Whether fusion will substitute a few planes of small windows, which needs no barriers. */
static bool is_substituted(const Planner *p)
{
    double planes = 1;
    for (const Op *loop = p->volumes->visits.items[0].region->owner; loop->code == OP_FOR;
         loop = loop->parent->owner)
        planes *= (double)loop->operands[0]->facts.high;
    double *costs = NEW_ARRAY(p->b->arena, double, p->consumer + 1);
    for (int i = 0; i <= p->consumer; i++) {
        costs[i] = (double)p->loads[i].ops;
        for (int source = 0; source < i; source++)
            costs[i] += (double)taps_of(p, i, source, -1).count * costs[source];
    }
    return p->volumes->visits.count == 1 && costs[p->consumer] * planes <= 2 * MAX_RECOMPUTED;
}

typedef struct {
    int threads, width, length;
} TileShape;

/* Large tiles are charged for the units that wait for the last of them. */
static TileShape cheapest_shape(const Planner *p, StageBox *boxes)
{
    TileShape first = {4 * WARP_SIZE, WARP_SIZE, 1}, only = {0}, best = {0}, s;
    TileShape last = {8 * WARP_SIZE, 2 * WARP_SIZE, LONGEST_CONSUMER_RUN};
    override_size(p->b, "planes", "threads", &only.threads, 64, 512);
    override_size(p->b, "planes", "width", &only.width, 16, 64);
    override_size(p->b, "planes", "height", &only.length, 1, 15);
    if (only.threads)
        first.threads = last.threads = only.threads;
    if (only.width)
        first.width = last.width = only.width;
    if (only.length)
        first.length = last.length = only.length;
    double least = 0;
    for (s.threads = first.threads; s.threads <= last.threads; s.threads *= 2) {
        for (s.width = first.width; s.width <= last.width; s.width *= 2) {
            for (s.length = first.length; s.length <= last.length; s.length++) {
                double cost = fit_boxes(p, (PlaneTiles){s.threads, boxes}, s.width, s.length) *
                              (SHARE_OF_A_UNIT + s.threads * s.length);
                if (cost > 0 && (!best.threads || cost < least)) {
                    least = cost;
                    best = s;
                }
            }
        }
    }
    return best;
}

/* No boxes if nothing fits, or gains. */
static PlaneTiles choose_tiles(Builder *b, const Volumes *volumes)
{
    int count = volumes->stages.count, loops = 0;
    Planner p = {b, volumes, count - 1, NEW_ARRAY(b->arena, Load, count)};
    for (int i = 0; i < count; i++)
        p.loads[i] = load_of(&p, &volumes->stages.items[i]);
    StageBox *boxes = NEW_ARRAY(b->arena, StageBox, count);
    TileShape shape = cheapest_shape(&p, boxes);
    if (!shape.threads)
        return (PlaneTiles){0};
    PlaneTiles tiles = {shape.threads, boxes};
    double cost = fit_boxes(&p, tiles, shape.width, shape.length);
    LIST_EACH (visit, volumes->visits)
        loops += visit->turns != NULL;
    if ((cost * loops > cost_apart(&p, boxes) || is_substituted(&p)) &&
        !schedule_option(b, "eager", 0))
        return (PlaneTiles){0};
    for (int i = 0; i < p.consumer; i++)
        if (boxes[i].host == i)
            choose_pitch(&p, boxes, i);
    return tiles;
}

/* A group takes the planes in turn, so there must be threads for most units, in mostly full tiles.
 */
static Value *is_worthwhile(Builder *b, const Volumes *volumes, PlaneTiles tiles)
{
    const int *size = tiles.boxes[volumes->stages.count - 1].size;
    Value *counts[2];
    count_plane_tiles(b, volumes, tiles, counts);
    Value *groups = product_of(b, counts, 2), *holds = ir_with(b, OP_LE, groups, 1 << 30);
    if (schedule_option(b, "eager", 0))
        return holds;
    Value *elements = product_of(b, volumes->stages.items[0].map->operands, 2);
    Value *cells = ir_with(b, OP_MUL, groups, (int64_t)size[0] * size[1]);
    Value *units = ir_extend(b, ir_device(b, DEVICE_UNITS));
    also(b, &holds, ir_le(b, cells, ir_add(b, elements, ir_with(b, OP_SHR, elements, 1))));
    Value *threads = ir_with(b, OP_MUL, groups, tiles.threads);
    also(b, &holds, ir_le(b, ir_with(b, OP_MUL, units, FEWEST_THREADS), threads));
    return holds;
}

/* Gives the bool "it ran". */
static Value *try_tiles(Rewriter *r, const VolumeChain *chain)
{
    Builder *b = r->b;
    Variants variants = {b, ir_bool(b, false)};
    Volumes volumes = draft_volumes(r, chain);
    PlaneTiles tiles =
        is_integer_constant(volumes.holds, 0) ? (PlaneTiles){0} : choose_tiles(b, &volumes);
    if (!tiles.boxes)
        return variants.done;
    const Op *first = chain->maps.items[0], *last = chain->maps.items[chain->maps.count - 1];
    const int *size = tiles.boxes[chain->maps.count - 1].size;
    explain(b->function, first->location,
            "GPU: on large streams, the calls from '%s' to '%s' are one launch that keeps %d x %d "
            "elements of one plane at a time; others take the launches below",
            first->as.operation.name, last->as.operation.name, size[0], size[1]);
    b->location = last->location;
    Value *holds = ir_and(b, ir_not(b, ir_device(b, DEVICE_IS_CPU)), volumes.holds);
    also(b, &holds, is_worthwhile(b, &volumes, tiles));
    begin_variant(&variants, holds);
    end_variant(&variants, launch_plane_tiles(b, &volumes, tiles));
    return variants.done;
}

/* The maps get volumes of their own, which fusion can see to end with the branch. */
static void launch_apart(Rewriter *r, const VolumeChain *chain)
{
    Rewriter apart = {.b = r->b, .outer = r};
    LIST_EACH (volume, chain->volumes)
        copy_op(&apart, (*volume)->op);
    LIST_EACH (map, chain->maps)
        copy_op(&apart, *map);
    release_all(r->b, rewritten_all(&apart, chain->volumes.items, chain->volumes.count));
}

typedef struct {
    Arena *arena;
    Map chains; /* by their first maps */
    Map done;   /* the ops that went with an earlier one */
    int64_t added_ops;
} Chains;

static bool tile_chain(Rewriter *r, Op *first)
{
    Builder *b = r->b;
    Chains *chains = r->context;
    const VolumeChain *chain = map_get(&chains->chains, first);
    if (map_get(&chains->done, first))
        return true;
    if (!chain || chains->added_ops > MOST_ADDED_OPS)
        return false;
    Op *last = chain->maps.items[chain->maps.count - 1];
    for (Op *op = first; op != last->next; op = op->next) {
        map_set(chains->arena, &chains->done, op, op);
        if (op->code != OP_RELEASE && !is_in_volume_chain(op, chain))
            copy_op(r, op);
    }
    int earlier_ops = b->op_count;
    Value *ran = try_tiles(r, chain);
    chains->added_ops += b->op_count - earlier_ops;
    if (is_integer_constant(ran, 0)) {
        LIST_EACH (map, chain->maps)
            copy_op(r, *map);
    } else {
        ir_begin_if(b, ir_not(b, ran));
        launch_apart(r, chain);
        ir_end(b, NO_VALUES);
    }
    for (Op *op = first; op != last; op = op->next)
        if (op->code == OP_RELEASE)
            copy_op(r, op);
    return true;
}

static void find_chains(Chains *chains, const Map *uses, const Region *region)
{
    Arena *arena = chains->arena;
    REGION_EACH (op, region) {
        VolumeChain chain = find_volume_chain(arena, uses, op);
        if (chain.maps.count) {
            map_set(arena, &chains->chains, op, arena_copy(arena, &chain, sizeof chain));
            op = chain.maps.items[chain.maps.count - 1];
        } else if (op->code == OP_IF || is_loop(op)) {
            for (int i = 0; i < op->region_count; i++)
                find_chains(chains, uses, op->regions[i]);
        }
    }
}

void tile_volumes(Function *function)
{
    bool has_planes = false;
    REGION_WALK (op, function->body)
        has_planes |= op->code == OP_FOR && is_over_planes(op);
    if (!has_planes)
        return;
    Builder asker = {.function = function};
    Chains chains = {.arena = arena_create()};
    Map uses = find_uses(chains.arena, function);
    if (schedule_option(&asker, "fuse", 1) && schedule_option(&asker, "volumes", 1))
        find_chains(&chains, &uses, function->body);
    if (chains.chains.count)
        rewrite_function(function, tile_chain, &chains);
    arena_destroy(chains.arena);
    simplify(function);
}
