/* A map is split into cases, each case is normalised, and each device gets its schedules of that.
 * The plain translation takes whatever they leave. */
#include "ir/cpu/cpu.h"
#include "ir/folds/folds.h"
#include "ir/gpu/gpu.h"
#include "ir/plan/options.h"
#include "ir/plan/plan.h"
#include "ir/streams.h"
#include "ir/transform/cases.h"
#include "ir/transform/channels.h"
#include "ir/transform/normalise.h"

enum { MAX_SWITCHES = 2, MAX_PLANNED_OPS = 28000 };

int affordable(int wanted, int size, int budget)
{
    while (wanted > 1 && wanted * size > budget)
        wanted /= 2;
    return wanted;
}

/* Returns whether the map's loops work through a scatter, and have a schedule for that. */
static bool plan_gpu_scatters(Variants *variants, const Op *map)
{
    Builder *b = variants->b;
    if (!schedule_option(b, "stage_scatters", 1))
        return false;
    int depth = schedule_walks(variants, map);
    if (depth)
        explain(b->function, map->location,
                "GPU, long walks: a group moves %d turns at a time through shared memory", depth);
    return depth || b->has_staged_slices || schedule_own_slices(variants, map, (StreamCopy){0});
}

static void plan_devices(Variants *variants, const Op *map)
{
    Builder *b = variants->b;
    b->location = map->location;
    if (!(b->other_targets & TARGET_CPU)) {
        begin_variant(variants, ir_device(b, DEVICE_IS_CPU));
        end_variant(variants, expand_map_for_cpu(b, map));
    }
    if (b->other_targets & TARGET_GPU)
        return;
    Variants gpu = begin_variants(variants, ir_not(b, ir_device(b, DEVICE_IS_CPU)));
    Nest nest = {0};
    bool is_staged = plan_gpu_scatters(&gpu, map);
    plan_gpu_windows(&gpu, map, false);
    bool needs_more = !is_staged || region_size(map->regions[0]) <= MAX_UNSHARED_OPS;
    if (needs_more && (plan_gpu_tiles(&gpu, map, &nest) || plan_gpu_patches(&gpu, map)) &&
        nest.map && !is_staged)
        explain_untiled(b->function, &nest, "GPU");
    end_variant(variants, gpu.done);
}

static void plan_domains(Variants *variants, const Op *map)
{
    Builder *b = variants->b;
    FlatDomain flat = find_flat_domain(b, map);
    if (flat.count) {
        explain(b->function, map->location,
                "the position is split into %d axes, where the output is whole rows",
                flat.count + 1);
        Variants inner = begin_variants(variants, flat.holds);
        Specialised split = normalise(b, split_domain(b, map, &flat), 0);
        Variants devices = begin_variants(&inner, split.holds);
        plan_devices(&devices, split.draft);
        end_variant(&inner, devices.done);
        end_variant(variants, inner.done);
    }
    b->function->module->fallback_depth += flat.count;
    plan_devices(variants, map);
    b->function->module->fallback_depth -= flat.count;
}

static void plan_normal_forms(Variants *variants, const Op *map, int options)
{
    Builder *b = variants->b;
    Specialised normal = normalise(b, map, options);
    Variants inner = begin_variants(variants, normal.holds);
    plan_domains(&inner, normal.draft);
    end_variant(variants, inner.done);
    if (!normal.is_guess)
        return;
    b->function->module->fallback_depth++;
    plan_normal_forms(variants, map, 0);
    b->function->module->fallback_depth--;
}

static void plan_channels(Variants *variants, const Op *map)
{
    Builder *b = variants->b;
    Channels channels = find_channels(b->arena, map);
    if (!channels.streams.count || !schedule_option(b, "channels", 1))
        return;
    explain(b->function, map->location, "rows of %s%d numbers are taken as vectors",
            channels.fewest < channels.most ? "3 or " : "", channels.most);
    b->function->module->fallback_depth++;
    for (int count = channels.fewest; count <= channels.most; count++) {
        Variants inner = begin_variants(variants, has_channels(b, map, &channels, count));
        plan_normal_forms(&inner, fold_channels(b, map, &channels, count), 0);
        end_variant(variants, inner.done);
    }
    b->function->module->fallback_depth--;
}

static void plan_cases(Variants *variants, const Op *map, int switches)
{
    Builder *b = variants->b;
    Value *flag = switches ? find_switch(map) : NULL;
    if (!flag) {
        plan_channels(variants, map);
        plan_normal_forms(variants, map, GUESS_ARGUMENTS);
        return;
    }
    explain(b->function, map->location,
            "a branch that all elements take alike is decided before the launch");
    for (int truth = 1; truth >= 0; truth--) {
        Variants inner = begin_variants(variants, truth ? flag : ir_not(b, flag));
        plan_cases(&inner, fix_switch(b, map, flag, truth), switches - 1);
        end_variant(variants, inner.done);
    }
}

void plan_map(Builder *b, const Op *map)
{
    Variants variants = {.b = b};
    if (!b->schedules_plainly && !is_integer_constant(element_count(b, map->operands), 1) &&
        !needs_small_groups(map)) {
        variants.done = expand_scatter(b, map);
        if (region_size(map->regions[0]) <= MAX_PLANNED_OPS)
            plan_cases(&variants, map, MAX_SWITCHES);
        else
            explain(b->function, map->location,
                    "one element at a time, as the kernel is too large to copy");
    }
    b->location = map->location;
    begin_variant(&variants, ir_bool(b, true));
    expand_plainly(b, map);
    end_variant(&variants, ir_bool(b, true));
}

Value *plan_map_with_copy(Builder *b, const Op *map, Value *target, Value *source)
{
    if (!schedule_option(b, "stage_scatters", 1) || needs_small_groups(map))
        return NULL;
    Specialised normal = normalise(b, map, 0);
    Variants variants = {.b = b};
    Value *is_gpu = ir_not(b, ir_device(b, DEVICE_IS_CPU));
    Variants gpu = begin_variants(&variants, ir_and(b, is_gpu, normal.holds));
    bool is_planned = schedule_own_slices(&gpu, normal.draft, (StreamCopy){target, source});
    end_variant(&variants, gpu.done);
    return is_planned ? variants.done : NULL;
}
