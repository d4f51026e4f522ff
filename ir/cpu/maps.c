/* Chooses how a map runs on the CPU. Every instruction set gets its own launches, and the host
 * picks by what the processor has. */
#include "ir/cpu/cpu.h"
#include "ir/cpu/grid.h"
#include "ir/gpu/gpu.h"
#include "ir/plan/options.h"
#include "ir/plan/plan.h"
#include "ir/streams.h"
#include "ir/transform/normalise.h"

/* Past this many ops, copies for each instruction set take the C compiler too long. */
enum { LARGEST_BODY = 6000 };
enum { CHEAP_BODY = 64, FEWEST_BYTES = 8 };

static const char *obstacle(const Op *map)
{
    if (region_size(map->regions[0]) > LARGEST_BODY)
        return "it is too large";
    return obstacle_to_widening(map->regions[0]);
}

static void explain_choice(Builder *b, const LaneJob *job, const Product *product, Nest nest)
{
    const char *how = product        ? ", and tiled as a product with its columns packed in panels"
                      : job->stage   ? ", with an earlier stage kept in row buffers"
                      : job->columns ? ", with each turn of its loop going along a whole row"
                      : job->interior.edge_count ? ", with no edge rules in the interior"
                                                 : "";
    explain(b->function, job->map->location, "on the CPU, vectorised along %c%s",
            "xyzw"[product ? position_axis(nest.sides[COLUMNS].indices[0]) : 0], how);
    if (!product && job->survey.divergent_loop)
        explain(b->function, job->survey.divergent_loop->location,
                "CPU: this loop runs until its last lane leaves, as its turns differ between "
                "elements");
    nest.sweeps.count = product ? nest.sweeps.count : 0;
    if (nest.map && (job->survey.counted_loop || job->survey.divergent_loop))
        explain_untiled(b->function, &nest, "CPU");
}

static void explain_narrow(Builder *b, const LaneJob *job, const NarrowPlan *plan)
{
    explain(b->function, job->map->location, "on the CPU, vectorised along x%s%s%s%s",
            plan->narrowest == 8    ? ", in lanes as narrow as bytes"
            : plan->narrowest == 16 ? ", in lanes as narrow as shorts"
                                    : "",
            plan->channels > 1 ? ", with the channels as one flat row" : "",
            plan->window ? ", with running sums" : "",
            plan->tables.streams.count ? ", with a table for each function of one byte" : "");
}

static LaneJob start_job(Builder *b, const Op *map, const Op *special)
{
    b->location = map->location;
    LaneJob job = {.map = special, .overwritten = overwritten_streams(b->arena, map)};
    job.work = estimate_work(b, special);
    return job;
}

static void add_products(Variants *variants, const Op *map, const Product *product)
{
    Builder *b = variants->b;
    LaneJob job = start_job(b, map, product_map(product));
    int bytes = lane_bytes(b->arena, job.map->regions[0]);
    for (job.set = INSTRUCTION_SETS; job.set < INSTRUCTION_SETS + INSTRUCTION_SET_COUNT;
         job.set++) {
        job.lanes = job.set->bytes / bytes;
        Value *suits = product_suits(b, product, &job);
        begin_variant(variants, ir_and(b, has_instructions(b, job.set), suits));
        end_variant(variants, tile_product(b, product, &job));
    }
}

static void add_narrow_rows(Variants *variants, LaneJob job, const NarrowPlan *plan, Value *holds)
{
    Builder *b = variants->b;
    Variants sets = begin_variants(variants, ir_and(b, holds, plan->holds));
    fill_byte_tables(b, job.map, &plan->tables);
    for (job.set = INSTRUCTION_SETS; job.set < INSTRUCTION_SETS + INSTRUCTION_SET_COUNT;
         job.set++) {
        if (job.set->bytes == 64 && is_light(plan->interior.draft->regions[0]))
            continue;
        job.lanes = job.set->bytes / 4;
        b->location = job.map->location;
        Value *suits = narrow_suits(b, &job, plan);
        begin_variant(&sets, ir_and(b, has_instructions(b, job.set), suits));
        end_variant(&sets, walk_narrow_rows(b, &job, plan));
    }
    end_variant(variants, sets.done);
    LIST_EACH (table, plan->tables.streams)
        ir_effect(b, OP_RELEASE, VALUES(*table), NULL);
}

/* Returns whether they leave calls with a gather of 2 GiB or more. */
static bool add_rows(Variants *variants, LaneJob job, Value *holds, bool uses_avx512)
{
    bool needs_small_streams = false;
    Builder *b = variants->b;
    int bytes = lane_bytes(b->arena, job.map->regions[0]);
    if (is_light(job.map->regions[0])) { /* One or two lanes would not repay the masks. */
        holds = ir_and(b, holds, ir_lt(b, ir_i32(b, 2), job.map->operands[0]));
        uses_avx512 = false;
    }
    /* Bytes and shorts under a mask move one at a time. */
    if (job.survey.smallest_element < 4 && job.survey.size <= CHEAP_BODY &&
        !job.survey.counted_loop)
        holds = ir_and(b, holds, ir_le(b, ir_i32(b, FEWEST_BYTES), job.map->operands[0]));
    for (job.set = INSTRUCTION_SETS; job.set < INSTRUCTION_SETS + INSTRUCTION_SET_COUNT;
         job.set++) {
        if (job.set->bytes == 64 && !uses_avx512)
            continue;
        job.lanes = job.set->bytes / bytes;
        b->location = job.map->location;
        begin_variant(variants, ir_and(b, has_instructions(b, job.set), holds));
        end_variant(variants, walk_rows(b, &job, &needs_small_streams));
    }
    return needs_small_streams;
}

/* Returns the host's test. */
static Value *start_rows(Builder *b, const Op *map, Specialised unrolled, LaneJob *job)
{
    Specialised special =
        specialise(b, unrolled.draft, (Assumptions){.allows_x_repeat = true, .collapses = true});
    *job = start_job(b, map, special.draft);
    job->interior = partition(b, job->map, 1, true);
    Variance variance = find_variance(b->arena, job->interior.draft);
    job->survey = survey_operation(b->arena, job->interior.draft, &variance);
    return ir_and(b, special.holds, unrolled.holds);
}

static void add_resized_rows(Variants *variants, const Op *map, Specialised unrolled)
{
    unrolled.draft = with_resizes_as_gathers(variants->b, unrolled.draft);
    if (!unrolled.draft)
        return;
    LaneJob job;
    Value *holds = start_rows(variants->b, map, unrolled, &job);
    job.is_last_resort = true;
    add_rows(variants, job, holds, false);
}

/* In a light body the gather is all the work, which scalar code does as well. */
static bool repays_far_rows(const Op *map)
{
    REGION_WALK (op, map->regions[0])
        if (op->code == OP_STORE && op->as.access.role == ROLE_SCATTER)
            return false;
    return !is_light(map->regions[0]);
}

Value *expand_map_for_cpu(Builder *b, const Op *map)
{
    const char *why_not = obstacle(map);
    if (why_not)
        explain(b->function, map->location, "on the CPU, not vectorised: %s", why_not);
    if (why_not || !schedule_option(b, "cpu_lanes", 1))
        return ir_bool(b, false);

    Variants variants = {b, ir_bool(b, false)};
    Nest nest = {0};
    const Product *product = has_loops(map->regions[0]) ? find_product(b, map, &nest) : NULL;
    Specialised unrolled = unroll_products(b, map);
    if (product)
        add_products(&variants, map, product);
    LaneJob job;
    Value *holds = start_rows(b, map, unrolled, &job);
    bool has_buffers = schedule_option(b, "cpu_buffers", 1);
    job.stage = has_buffers ? find_stage(b, job.interior.draft) : NULL;
    if (has_buffers && !product && !job.stage)
        job.columns = find_columns(b, job.interior.draft);
    bool is_settled = product || (job.columns && has_long_walks(job.columns));
    const NarrowPlan *narrow = is_settled ? NULL : plan_narrow(b, job.map, job.stage != NULL);
    if (narrow) {
        explain_narrow(b, &job, narrow);
        add_narrow_rows(&variants, job, narrow, holds);
        job.is_last_resort = true;
        job.stage = NULL;
        job.columns = NULL;
    } else {
        explain_choice(b, &job, product, nest);
    }
    if (add_rows(&variants, job, holds, !product && !narrow) && !product &&
        repays_far_rows(job.map)) {
        job.is_last_resort = job.reaches_far = true;
        job.stage = NULL;
        job.columns = NULL;
        add_rows(&variants, job, holds, false);
    }
    add_resized_rows(&variants, map, unrolled);
    return variants.done;
}
