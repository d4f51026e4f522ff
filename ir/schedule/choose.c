/* The heuristics for maps on a GPU, tuned on an H100. --schedule overrides each number by name. */
#include "ir/schedule/maps.h"
#include "ir/schedule/survey.h"

enum {
    WIDE_BYTES = 16,
    MAX_PATCH_BYTES = 64,    /* of one stream, in one row of a patch */
    MAX_UNSHARED_OPS = 1600, /* in a patch whose elements share no work */
    MAX_STENCIL_OPS = 14000, /* in a patch, before its elements share work */
};

static Patches overridden(const Builder *b, Patches patches)
{
    const struct {
        const char *key;
        int *value, most;
    } FIELDS[] = {{"width", &patches.width, 16},
                  {"height", &patches.height, 32},
                  {"repeats", &patches.repeats, 16},
                  {"threads", &patches.threads, 1024},
                  {"tile_width", &patches.tile_width, 1024},
                  {"interleave", &patches.interleave, 64},
                  {"unroll", &patches.unroll, 32}};
    for (int i = 0; i < COUNT_OF(FIELDS); i++) {
        int value =
            schedule_option(b, arena_format(b->arena, "%s_%s", patches.name, FIELDS[i].key), 0);
        if (value > 0 && value <= FIELDS[i].most && !(value & (value - 1)))
            *FIELDS[i].value = value;
    }
    patches.tile_width =
        patches.tile_width < patches.threads ? patches.tile_width : patches.threads;
    if (patches.assumptions.x_multiple)
        patches.assumptions.x_multiple = patches.width;
    return patches;
}

static void add_patches(Variants *variants, const Op *map, Patches patches, const char *when)
{
    Builder *b = variants->b;
    patches = overridden(b, patches);
    int edges = schedule_patches(variants, map, patches);
    explain(b->function, map->location, "GPU, %s: each thread computes %d x %d elements%s%s", when,
            patches.height, patches.width * patches.repeats,
            patches.assumptions.x_multiple > 1 ? " with wide loads and stores" : "",
            edges ? "; only the border applies edge rules" : "");
}

/* The largest power of two up to `wanted` whose copies of the body stay within `budget`. */
static int affordable(int wanted, int size, int budget)
{
    while (wanted > 1 && wanted * size > budget)
        wanted /= 2;
    return wanted;
}

/* Elements along x that fill whole 16-byte accesses of the smallest type. */
static int wide_run(const Survey *s)
{
    int part = s->smallest_element & -s->smallest_element;
    return affordable(part < WIDE_BYTES ? WIDE_BYTES / part : 1, s->largest_element,
                      MAX_PATCH_BYTES);
}

static Patches single_elements(const char *name, int rank)
{
    return (Patches){name,         {.rank = rank}, .width = 1,      .height = 1,
                     .repeats = 1, .threads = 256, .tile_width = 32};
}

static void schedule_pointwise(Variants *variants, const Op *map, const Survey *s)
{
    Patches wide = single_elements("wide", 2), narrow = single_elements("narrow", 3);
    wide.assumptions.collapses = narrow.assumptions.collapses = true;
    wide.assumptions.x_multiple = wide.width = affordable(wide_run(s), s->size, MAX_UNSHARED_OPS);
    wide.tile_width = narrow.tile_width = 256;
    if (wide.width > 1)
        add_patches(variants, map, wide, "aligned streams");
    narrow.assumptions.allows_x_repeat = true;
    narrow.repeats = affordable(affordable(4, s->largest_element, MAX_PATCH_BYTES / 2), s->size,
                                MAX_UNSHARED_OPS / 2);
    add_patches(variants, map, narrow, "any alignment");
}

static void schedule_gather(Variants *variants, const Op *map, const Survey *s)
{
    Patches patches = single_elements("gather", s->rank < 2 ? 2 : s->rank);
    int count =
        affordable(affordable(8, s->largest_element, MAX_PATCH_BYTES), s->size, MAX_UNSHARED_OPS);
    patches.assumptions.allows_x_repeat = s->rank < 2;
    patches.height = s->rank < 2 ? 1 : count < 4 ? count : 4;
    patches.repeats = count / patches.height;
    patches.interleave = count;
    patches.unroll = s->has_counted_loop && s->size < 100 ? 4 : 1;
    add_patches(variants, map, patches, "dense streams");
    if (s->irregular_load)
        explain(variants->b->function, s->irregular_load->location,
                "GPU: elements share no loads here, as the subscript is not the position plus an "
                "offset");
}

static void schedule_stencil(Variants *variants, const Op *map, const Survey *s)
{
    Patches wide = single_elements("wide", s->rank), narrow = single_elements("narrow", s->rank);
    int count = affordable(32, s->size, MAX_STENCIL_OPS), words = (s->largest_element + 3) / 4;
    wide.threads = narrow.threads = 128;
    wide.assumptions.x_multiple = wide.width =
        affordable(wide_run(s) < 8 ? wide_run(s) : 8, 2, count);
    if (s->rank > 1) {
        wide.height = affordable(s->rows > 5 ? 8 : 4, wide.width * words, count);
        narrow.height = affordable(s->rows > 5 ? 16 : 8, words, count);
    } else {
        narrow.repeats = affordable(4, words, count);
    }
    if (wide.width > 1)
        add_patches(variants, map, wide, "aligned rows");
    add_patches(variants, map, narrow, "any alignment");
}

static void schedule_singly(Variants *variants, const Op *map, const Survey *s)
{
    Function *function = variants->b->function;
    Patches patches = single_elements("single", 0);
    patches.assumptions.collapses = true;
    patches.threads = 128;
    patches.tile_width = s->divergent_loop && !s->is_pointwise ? 16 : 32;
    add_patches(variants, map, patches, "dense streams");
    if (s->divergent_loop)
        explain(function, s->divergent_loop->location,
                "GPU: not tiled, as this loop's turns may differ between elements");
    else
        explain(
            function, s->array_in_memory->location,
            "GPU: this array stays in memory, as it is large or its subscripts are not constant");
}

void schedule_for_gpu(Variants *variants, const Op *map)
{
    Builder *b = variants->b;
    const Op *simple = specialise(b, map, (Assumptions){0}).draft;
    Variance variance = find_variance(b->arena, b->function, simple);
    Survey s = survey_map(b, simple, &variance);
    s.is_pointwise = is_pointwise(map);
    if (s.size == 0)
        return;
    if (s.divergent_loop || s.array_in_memory)
        schedule_singly(variants, map, &s);
    else if (s.is_pointwise)
        schedule_pointwise(variants, map, &s);
    else if (s.has_counted_loop || (s.irregular_load && !s.is_stencil))
        schedule_gather(variants, map, &s);
    else
        schedule_stencil(variants, map, &s);
}
