/* The geometry of views. Nothing here touches elements or needs a lock. */
#ifndef RUNTIME_VIEW_H
#define RUNTIME_VIEW_H

#include "runtime/errors.h"

enum { AXES = 4 };

/* No elements, and no storage. */
extern const sk_view EMPTY_VIEW;

/* Fails if there are more bytes than any memory holds. */
sk_status measure_shape(const int32_t extent[AXES], int32_t element_size, size_t *bytes);

sk_view dense_view(struct sk_storage *storage, int rank, const int32_t extent[AXES],
                   int element_size);
sk_view iterator_view(int rank, const int32_t extent[AXES], int element_size, const float lo[AXES],
                      const float hi[AXES]);

/* The corners must be in range. */
sk_view view_domain(const sk_view *view, const int32_t lo[AXES], const int32_t hi[AXES]);

/* Fails unless the counts match and the elements can be walked in the new shape. */
sk_status view_reshape(const sk_view *view, int rank, const int32_t extent[AXES], sk_view *result);

/* Axis a of the result is axis from[a] of the view, which must not be an iterator. */
sk_view view_transpose(const sk_view *view, int rank, const int32_t from[AXES]);

/* Call after changing the storage or the offset. */
void update_alignment(sk_view *view);

/* -1 for an iterator with more elements than that can count. */
int64_t view_count(const sk_view *view);
size_t view_bytes(const sk_view *view);

static inline bool view_is_empty(const sk_view *view)
{
    return !view->extent[0] || !view->extent[1] || !view->extent[2] || !view->extent[3];
}

bool view_is_dense(const sk_view *view);
bool view_repeats_elements(const sk_view *view);
bool have_same_shape(const sk_view *a, const sk_view *b);
bool are_same_view(const sk_view *a, const sk_view *b);

Phrase shape_phrase(const sk_view *view);

#endif
