#include "ir/plan/options.h"
#include "support/warnings.h"

#include <stdlib.h>
#include <string.h>

static const char KEYS[] =
    "band_kilobytes bands batch_side budget channels cpu_buffers cpu_cached_bytes "
    "cpu_lanes cpu_narrow cpu_prefetch cpu_product cpu_rows cpu_stretch cpu_vectors eager "
    "fewest_threads filter_bytes filter_resident fold_bytes fold_steps fuse group_units hoist "
    "inline march march_opencl matrix matrix_arch pairs resident scan_bytes scan_one_pass "
    "scan_resident scan_row_bytes scan_short scatter_bytes scatter_copies scatter_groups "
    "sliced_bytes sort_resident sort_rounds sort_votes spilled_turns split split_turns "
    "stage_scatters staged_order unrolled_taps volumes warp_units windows";
static const char VARIANTS[] =
    "batch columns few_pairs flat gather held huge_matrix large long_rows marched matrix medium "
    "narrow "
    "odd_batch odd_columns odd_large odd_long_rows odd_matrix odd_rows odd_search odd_small_matrix "
    "opencl_large padded paired pairs planes rows search single slim small small_matrix tall wide "
    "windows";
static const char FIELDS[] = "width height repeats threads threads_x threads_y tile_width "
                             "interleave unroll depth cost";

int schedule_option(const Builder *b, const char *key, int otherwise)
{
    size_t length = strlen(key);
    for (const char *at = b->function->module->options->schedule; at; at = strchr(at, ',')) {
        at += *at == ',';
        if (!strncmp(at, key, length) && at[length] == '=')
            return (int)strtol(at + length + 1, NULL, 10);
    }
    return otherwise;
}

void override_size(const Builder *b, const char *variant, const char *field, int *size, int least,
                   int most)
{
    int wanted = schedule_option(b, arena_format(b->arena, "%s_%s", variant, field), 0);
    if (wanted >= least && wanted <= most && (!(wanted & (wanted - 1)) || most % 2))
        *size = wanted;
}

static bool is_listed(const char *list, const char *word, size_t length)
{
    for (const char *at = list; at; at = strchr(at, ' ')) {
        at += *at == ' ';
        if (strcspn(at, " ") == length && !strncmp(at, word, length))
            return true;
    }
    return false;
}

static bool is_key(const char *key, size_t length)
{
    for (size_t split = 0; split < length; split++)
        if (key[split] == '_' && is_listed(VARIANTS, key, split) &&
            is_listed(FIELDS, key + split + 1, length - split - 1))
            return true;
    return is_listed(KEYS, key, length);
}

void check_schedule_keys(const Module *module)
{
    for (const char *at = module->options->schedule; at; at = strchr(at, ',')) {
        at += *at == ',';
        size_t length = strcspn(at, "=");
        if (is_key(at, length))
            continue;
        report_warning(module->diagnostics, WARNING_SCHEDULE, (Location){0},
                       "--schedule has no key '%.*s'", (int)length, at);
        report_note(module->diagnostics, (Location){0},
                    "the keys are %s; and VARIANT_FIELD, for the variants %s and the fields %s",
                    KEYS, VARIANTS, FIELDS);
    }
}
