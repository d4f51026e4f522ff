/* Whether two views share a byte. Their spans may interleave when they do not, as an image's left
 * and right halves do, so the test is exact: it asks whether steps up from one view's lowest byte
 * and down from the other's highest can meet. */
#include "runtime/storage.h"
#include "runtime/view.h"

#include <stdlib.h>
#include <string.h>

/* Only strides that no view of one stream has can exhaust this; they count as overlapping. */
enum { SEARCH_BUDGET = 1 << 24 };

typedef struct {
    int64_t size, most; /* a step, and how many may be taken */
} Step;

typedef struct {
    Step steps[2 * AXES + 1]; /* largest first */
    int count;
    int64_t budget;
} Search;

static void add_step(Search *search, Step step)
{
    if (step.size == 0 || step.most == 0)
        return;
    int at = 0;
    while (at < search->count && search->steps[at].size > step.size)
        at++;
    if (at < search->count && search->steps[at].size == step.size) {
        search->steps[at].most += step.most;
        return;
    }
    memmove(&search->steps[at + 1], &search->steps[at], (size_t)(search->count - at) * sizeof step);
    search->steps[at] = step;
    search->count++;
}

/* Whether the steps from `first` on, which add up to at most `reach`, can make `distance`. */
static bool can_cover(Search *search, int first, int64_t distance, int64_t reach)
{
    if (first == search->count || --search->budget < 0)
        return distance == 0 || search->budget < 0;
    Step step = search->steps[first];
    reach -= step.size * step.most;
    int64_t least = distance > reach ? (distance - reach + step.size - 1) / step.size : 0;
    int64_t most = distance / step.size < step.most ? distance / step.size : step.most;
    for (int64_t taken = least; taken <= most; taken++)
        if (can_cover(search, first + 1, distance - taken * step.size, reach))
            return true;
    return false;
}

/* The view's lowest and highest bytes, from its first element's. */
static void find_bounds(const sk_view *view, int64_t *lowest, int64_t *highest)
{
    *lowest = 0;
    *highest = view->element_size - 1;
    for (int axis = 0; axis < AXES; axis++) {
        int64_t span = view->stride[axis] * (view->extent[axis] - 1);
        *(span < 0 ? lowest : highest) += span;
    }
}

static void add_view(Search *search, const sk_view *view)
{
    add_step(search, (Step){1, view->element_size - 1});
    for (int axis = 0; axis < AXES; axis++)
        add_step(search, (Step){llabs(view->stride[axis]), view->extent[axis] - 1});
}

/* The bytes from the first element of `a` to that of `b`, if they may be in the same memory. */
static bool find_distance(const sk_view *a, const sk_view *b, int64_t *distance)
{
    const Storage *first = a->storage, *second = b->storage;
    *distance = b->offset - a->offset;
    if (!first || !second)
        return false;
    if (first == second)
        return true;
    if (!(first->is_foreign || second->is_foreign) || first->is_on_host != second->is_on_host)
        return false;
    *distance += (int64_t)(second->memory - first->memory);
    return first->memory && second->memory;
}

bool sk_views_overlap(const sk_view *a, const sk_view *b)
{
    int64_t distance, a_lowest, a_highest, b_lowest, b_highest;
    if (!find_distance(a, b, &distance) || view_is_empty(a) || view_is_empty(b))
        return false;
    if (distance == 0)
        return true;
    find_bounds(a, &a_lowest, &a_highest);
    find_bounds(b, &b_lowest, &b_highest);
    int64_t gap = distance + b_highest - a_lowest;
    int64_t reach = a_highest - a_lowest + b_highest - b_lowest;
    if (gap < 0 || gap > reach)
        return false;
    Search search = {.budget = SEARCH_BUDGET};
    add_view(&search, a);
    add_view(&search, b);
    return can_cover(&search, 0, gap, reach);
}

bool are_same_view(const sk_view *a, const sk_view *b)
{
    int64_t distance;
    return find_distance(a, b, &distance) && distance == 0 && have_same_shape(a, b) &&
           a->element_size == b->element_size &&
           memcmp(a->stride, b->stride, sizeof a->stride) == 0;
}
