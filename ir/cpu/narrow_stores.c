/* Narrow lanes store whole runs of memory. So what each element stores must fill the gap to the
 * next's, be that the fields of an output or `dst[3 * x + c]` for each c. */
#include "ir/analysis/accesses.h"
#include "ir/cpu/narrow.h"

#include <stdlib.h>

/* The bytes from the subscript of `first` to that of `store`, if they lie side by side. */
static bool lie_together(const Op *first, const Op *store, int size, int *distance)
{
    for (int i = 0; i < ACCESS_VALUE; i++)
        if (i != ACCESS_X && first->operands[i] != store->operands[i])
            return false;
    Affine from = affine_of(first->operands[ACCESS_X]), to = affine_of(store->operands[ACCESS_X]);
    int64_t bytes = (to.constant - from.constant) * store->as.access.element_size;
    *distance = (int)bytes;
    return same_terms(&from, &to) && llabs(bytes) < size;
}

static bool add_store(Arena *arena, StoredRuns *runs, const Variance *variance, const Op *store)
{
    Run run = {.element_size = store->as.access.element_size};
    if (!follows_x(variance, store->operands[ACCESS_X], &run) || run.step < 1 || run.halvings)
        return false;
    StoredRun *joined = NULL;
    int distance = 0;
    LIST_EACH (known, *runs)
        if (!joined && lie_together(known->stores[0], store, known->size, &distance))
            joined = known;
    if (!joined) {
        LIST_PUSH(arena, *runs, (StoredRun){.size = run.step * run.element_size});
        joined = &runs->items[runs->count - 1];
        distance = 0;
    }
    if (joined->count == MAX_STORED)
        return false;
    joined->start = distance < joined->start ? distance : joined->start;
    joined->stores[joined->count] = store;
    int size = memory_size(store->as.access.type);
    joined->fields[joined->count++] =
        (Stored){distance + store->as.access.offset, size, 8 * size, {0}};
    return true;
}

bool find_stored_runs(Arena *arena, NarrowPlan *plan)
{
    const Op *map = plan->interior.draft;
    plan->stored = (StoredRuns){0};
    REGION_EACH (op, map->regions[0]) {
        if (op->code != OP_STORE)
            continue;
        bool is_ordered = op->as.access.role == ROLE_SCATTER &&
                          !stores_are_apart(arena, map, op->operands[ACCESS_STREAM]);
        if (is_ordered || !add_store(arena, &plan->stored, &plan->variance, op))
            return false;
    }
    LIST_EACH (run, plan->stored) {
        run->size /= plan->channels;
        for (int i = 0; i < run->count; i++)
            run->fields[i].offset -= run->start;
        if (!fill_element(run->fields, run->count, run->size))
            return false;
    }
    return true;
}

/* An output may be an input too, so nothing is stored until all has been loaded. */
void store_parts(Strip *s, int vector)
{
    Builder *b = s->w->b;
    StoredRuns runs = s->plan->stored;
    runs.items = arena_copy(b->arena, runs.items, sizeof *runs.items * (size_t)runs.count);
    LIST_EACH (stored, runs) {
        for (int i = 0; i < stored->count; i++) {
            Stored *field = &stored->fields[i];
            Value *value = stored->stores[i]->operands[ACCESS_VALUE];
            int count = part_count(s, field->bits);
            b->location = stored->stores[i]->location;
            for (int part = 0; part < count; part++)
                field->parts[part] =
                    as_words(s, part_of(s, value, field->bits, vector * count + part));
        }
    }
    LIST_EACH (stored, runs) {
        Run run = run_of(s, stored->stores[0], vector);
        run.offset += stored->start;
        run.element_size = stored->size;
        run.step = 1;
        store_fields(s->w, &run, stored->fields, stored->count);
    }
}
