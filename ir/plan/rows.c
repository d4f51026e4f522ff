/* The variants of a chain of operations on rows or columns. Rows that none of them holds are left
 * to the members' own launches. */
#include "ir/folds/element.h"
#include "ir/folds/row_stages.h"
#include "ir/plan/options.h"
#include "ir/plan/plan.h"
#include "ir/transform/specialise.h"

enum {
    MOST_EACH = 32, /* elements to a GPU thread */
    SHORT_EACH = 8, /* where more would leave a team too few lanes to coalesce */
    SHORT_TEAM = 2 * WARP_SIZE,
    TAIL_SHARE = 8, /* a row may be this fraction longer than its team holds */
    STREAMED_EACH = 16,
    STREAMED_ROWS_FOR_A_UNIT = 2,
    MOST_KEPT_WORDS = 64,
    MOST_COPIED_OPS = 2048,
    /* Past this, arithmetic sets the pace: wide accesses gain nothing, and repeating work loses. */
    MOST_LIGHT_OPS = 128,
    NARROWEST_STRIP = 8, /* columns, which then fill a sector of memory */
    MOST_STRIP_THREADS = 1024,
    MOST_SHARED_BYTES = 40 * 1024,
    SHORTEST_CPU_ROW = 32,
    LONGEST_CPU_ROW = 1 << 16,
    LONGEST_LONE_ROW = 1 << 13, /* that a CPU thread takes while others have none */
    CPU_BUFFER_WORDS = 1 << 18,
    NARROWEST_CPU_STRIP = 512, /* shorter pieces of rows defeat the prefetcher */
    MOST_ROWS = 1 << 30,
};

typedef struct {
    Stages stages;
    Value *holds, *length;
} Prepared;

static Prepared prepare(Builder *b, const MergedRows *merged, int width)
{
    Assumptions assumptions = {.x_multiple = width, .allows_x_repeat = merged->along > 0};
    Specialised special = normalise_and_specialise(b, merged->map, assumptions);
    Value *length = special.draft->operands[merged->along];
    also(b, &special.holds, ir_with(b, OP_EQ, ir_with(b, OP_AND, length, width - 1), 0));
    return (Prepared){cut_into_stages(b, special.draft, merged->along, merged->folds.items),
                      special.holds, length};
}

static void try_teams(Variants *variants, Prepared p, Holding holding)
{
    Builder *b = variants->b;
    holding.tail -= holding.tail % holding.width;
    int64_t longest = (int64_t)(holding.each + holding.tail) *
                      (holding.least_team_bits ? GROUP_THREADS : SHORT_TEAM);
    also(b, &p.holds,
         ir_with(b, OP_LE, p.length, longest << (holding.streams ? STREAMED_STEP_BITS : 0)));
    if (holding.each < holding.width || is_integer_constant(p.holds, 0))
        return;
    begin_variant(variants, p.holds);
    hold_rows(b, &p.stages, holding);
    end_variant(variants, ir_bool(b, true));
}

static int elements_to_a_thread(const Builder *b, const Stages *stages, int most_words)
{
    int each = affordable(MOST_EACH, stages->kept_words, most_words);
    each = affordable(each, stages->element_ops, MOST_COPIED_OPS);
    override_size(b, "held", "width", &each, 1, MOST_EACH);
    return each;
}

/* Unless such loads are wide, they need more registers than a third group leaves. */
static bool loads_after_first_stage(const Stages *stages)
{
    for (int i = 1; i < stages->stages.count; i++)
        LIST_EACH (op, stages->stages.items[i].each)
            if ((*op)->code == OP_LOAD)
                return true;
    return false;
}

/* This and the others like it return the longest row. */
static int plan_gpu_rows(Variants *variants, const MergedRows *merged, Prepared any)
{
    Builder *b = variants->b;
    int words = any.stages.kept_words, each = elements_to_a_thread(b, &any.stages, MOST_KEPT_WORDS);
    bool is_light = any.stages.element_ops <= MOST_LIGHT_OPS;
    int width = is_light ? packing_width(merged->map->regions[0]) : 1;
    int few = affordable(each, 1, SHORT_EACH);
    /* A group that computes has no loads in flight, so a unit needs several. */
    int resident = each * words <= MOST_KEPT_WORDS / 2 ? 3 : 2;
    int wide_resident = each * words <= MOST_KEPT_WORDS * 3 / 4 ? 3 : 2;
    int tail = has_scans(&any.stages) ? 0 : each / TAIL_SHARE;
    Prepared packed = width > 1 ? prepare(b, merged, width) : any;
    if (width > 1) {
        try_teams(variants, packed,
                  (Holding){"short_held", width, .each = few > width ? few : width});
        try_teams(variants, packed,
                  (Holding){"held", width, each, WARP_BITS, wide_resident, .tail = tail});
    }
    try_teams(variants, any, (Holding){"odd_short_held", 1, .each = few});
    resident = loads_after_first_stage(&any.stages) ? 2 : resident;
    try_teams(variants, any, (Holding){"odd_held", 1, each, WARP_BITS, resident, .tail = tail});
    if (is_light && !has_scans(&any.stages) && !writes_before_last_stage(&any.stages)) {
        /* A group takes a whole row, so a few rows are better left to the members' launches. */
        Value *units = ir_extend(b, ir_device(b, DEVICE_UNITS));
        Value *rows = product_of(b, merged->map->operands + 1, AXES - 1);
        Value *are_many =
            ir_or(b, ir_le(b, ir_with(b, OP_MUL, units, STREAMED_ROWS_FOR_A_UNIT), rows),
                  ir_bool(b, schedule_option(b, "eager", 0)));
        Variants streamed = begin_variants(variants, are_many);
        int step = affordable(each, 1, STREAMED_EACH);
        if (width > 1)
            try_teams(&streamed, packed,
                      (Holding){"streamed", width, step, GROUP_BITS, 1, .streams = true});
        try_teams(&streamed, any,
                  (Holding){"odd_streamed", 1, step, GROUP_BITS, 1, .streams = true});
        end_variant(variants, streamed.done);
    }
    return (each + tail) * GROUP_THREADS;
}

static int try_strip(Variants *variants, Prepared p, Strip strip, int longest)
{
    Builder *b = variants->b;
    int own = strip.threads / strip.least_width * strip.each;
    int bytes = strip_shared_bytes(&p.stages, strip);
    if (own <= longest || bytes > MOST_SHARED_BYTES)
        return longest;
    also(b, &p.holds, ir_with(b, OP_LE, p.length, own));
    also(b, &p.holds, is_above(b, ir_device(b, DEVICE_MAX_THREADS), strip.threads - 1));
    also(b, &p.holds, is_above(b, ir_device(b, DEVICE_SHARED_BYTES), bytes - 1));
    if (!is_integer_constant(p.holds, 0)) {
        begin_variant(variants, p.holds);
        end_variant(variants, hold_columns(b, &p.stages, strip));
    }
    return own;
}

/* Longer columns would have to be read again, which is what the members' own launches do. */
static int plan_gpu_columns(Variants *variants, Prepared p)
{
    Builder *b = variants->b;
    int each = elements_to_a_thread(b, &p.stages, MOST_KEPT_WORDS / 2);
    Strip few = {"short_strip", GROUP_THREADS, affordable(each, 1, SHORT_EACH),
                 .least_width = WARP_SIZE};
    Strip usual = {"strip", GROUP_THREADS, each, NARROWEST_STRIP, 3};
    Strip tall = {"tall_strip", MOST_STRIP_THREADS, each, NARROWEST_STRIP, 1};
    int longest = try_strip(variants, p, few, 0);
    /* Strips that share sectors write them in part, so they should be as wide as can be. */
    Prepared wide = p;
    Value *odd_columns = ir_with(b, OP_AND, p.stages.map->operands[0], NARROWEST_STRIP - 1);
    Value *is_short = ir_with(b, OP_LE, p.length, GROUP_WARPS * each);
    if (strip_shared_bytes(&p.stages, tall) <= MOST_SHARED_BYTES)
        also(b, &wide.holds, ir_or(b, is_short, ir_with(b, OP_EQ, odd_columns, 0)));
    return try_strip(variants, p, tall, try_strip(variants, wide, usual, longest));
}

static int plan_cpu_rows(Variants *variants, Prepared p, Value *rows)
{
    Builder *b = variants->b;
    int longest = affordable(LONGEST_CPU_ROW, p.stages.kept_words, CPU_BUFFER_WORDS);
    int shortest = schedule_option(b, "eager", 0) ? 1 : SHORTEST_CPU_ROW;
    Value *are_many = ir_le(b, ir_extend(b, ir_device(b, DEVICE_UNITS)), rows);
    also(b, &p.holds, ir_or(b, are_many, ir_with(b, OP_LE, p.length, LONGEST_LONE_ROW)));
    also(b, &p.holds, is_above(b, p.length, shortest - 1));
    also(b, &p.holds, ir_with(b, OP_LE, p.length, longest));
    begin_variant(variants, p.holds);
    buffer_rows(b, &p.stages, longest);
    end_variant(variants, ir_bool(b, true));
    return longest;
}

static int plan_cpu_columns(Variants *variants, Prepared p)
{
    Builder *b = variants->b;
    int capacity = affordable(CPU_BUFFER_WORDS, p.stages.kept_words, CPU_BUFFER_WORDS);
    int longest = capacity / NARROWEST_CPU_STRIP;
    if (longest < SHORT_EACH)
        return 0;
    also(b, &p.holds, ir_with(b, OP_LE, p.length, longest));
    begin_variant(variants, p.holds);
    buffer_columns(b, &p.stages, longest, capacity);
    end_variant(variants, ir_bool(b, true));
    return longest;
}

static void explain_chain(Function *function, const RowChain *chain, int on_gpu, int on_cpu)
{
    const char *line = chain->along ? "column" : "row";
    Text names = {0};
    LIST_EACH (member, chain->members)
        text_format(&names, "%s'%s'", member == chain->members.items ? "" : ", ",
                    (*member)->as.operation.name);
    explain(function, chain->members.items[0]->location,
            "%s are one launch that keeps each %s on the chip, for %ss of up to %d elements on a "
            "GPU and %d on the CPU; longer %ss are read again, %sin the launches below",
            text_string(&names), line, line, on_gpu, on_cpu, line, chain->along ? "" : "in it or ");
    text_free(&names);
}

Value *plan_rows(Rewriter *r, const RowChain *chain)
{
    Builder *b = r->b;
    MergedRows merged = merge_rows(r, chain);
    if (is_integer_constant(merged.holds, 0))
        return merged.holds;
    Prepared any = prepare(b, &merged, 1);
    Value *extents[AXES], *rows = count_rows(b, &any.stages, extents);
    also(b, &merged.holds, ir_with(b, OP_LT, rows, MOST_ROWS));
    Variants all = {.b = b};
    Variants cpu = begin_variants(&all, ir_and(b, merged.holds, ir_device(b, DEVICE_IS_CPU)));
    int on_cpu = chain->along ? plan_cpu_columns(&cpu, any) : plan_cpu_rows(&cpu, any, rows);
    end_variant(&all, cpu.done);
    Value *is_gpu = ir_not(b, ir_device(b, DEVICE_IS_CPU));
    Variants gpu = begin_variants(&all, ir_and(b, merged.holds, is_gpu));
    int on_gpu = chain->along ? plan_gpu_columns(&gpu, any) : plan_gpu_rows(&gpu, &merged, any);
    end_variant(&all, gpu.done);
    explain_chain(b->function, chain, on_gpu, on_cpu);
    return all.done;
}
