/* Chooses how a map runs on the CPU. Every instruction set gets its own launches, and the host
 * picks by what the processor has. */
#include "ir/cpu/cpu.h"
#include "ir/cpu/grid.h"
#include "ir/gpu/gpu.h"
#include "ir/streams.h"

/* Past this many ops, copies for each instruction set take the C compiler too long. */
enum { LARGEST_BODY = 6000 };

static const char *obstacle(const Op *map)
{
    if (map->as.operation.vout_count)
        return "it pushes";
    if (region_size(map->regions[0]) > LARGEST_BODY)
        return "it is too large";
    return obstacle_to_widening(map->regions[0]);
}

static void explain_choice(Builder *b, const LaneJob *job, const Product *product)
{
    const char *how = product      ? ", and tiled as a product with its columns packed in panels"
                      : job->stage ? ", with an earlier stage kept in row buffers"
                      : job->interior.edge_count ? ", with no edge rules in the interior"
                                                 : "";
    explain(b->function, job->map->location, "on the CPU, vectorised along x%s", how);
}

Value *expand_map_for_cpu(Builder *b, const Op *map)
{
    const char *why_not = obstacle(map);
    if (why_not)
        explain(b->function, map->location, "on the CPU, not vectorised: %s", why_not);
    if (why_not || !schedule_option(b, "cpu_lanes", 1))
        return ir_bool(b, false);

    Specialised special =
        specialise(b, map, (Assumptions){.allows_x_repeat = true, .collapses = true});
    b->location = map->location;
    LaneJob job = {.map = special.draft, .overwritten = overwritten_streams(b->arena, map)};
    job.work = estimate_work(b, job.map);
    job.interior = partition(b, job.map, 1);
    job.stage = schedule_option(b, "cpu_buffers", 1) ? find_stage(b, job.interior.draft) : NULL;
    const Product *product = find_product(b, job.map);
    int bytes = lane_bytes(b->arena, job.map->regions[0]);
    explain_choice(b, &job, product);
    Variants variants = {.b = b};
    for (job.set = INSTRUCTION_SETS; job.set < INSTRUCTION_SETS + INSTRUCTION_SET_COUNT;
         job.set++) {
        job.lanes = job.set->bytes / bytes;
        Value *applies = ir_and(b, has_instructions(b, job.set), special.holds);
        if (is_light(job.map->regions[0])) /* One or two lanes would not repay the masks. */
            applies = ir_and(b, applies, ir_lt(b, ir_i32(b, 2), job.map->operands[0]));
        if (product) {
            begin_variant(&variants, ir_and(b, applies, product_suits(b, product, &job)));
            end_variant(&variants, tile_product(b, product, &job));
        }
        if (job.set->bytes == 64 && (product || is_light(job.map->regions[0])))
            continue;
        begin_variant(&variants, applies);
        end_variant(&variants, walk_rows(b, &job));
    }
    return variants.done;
}
