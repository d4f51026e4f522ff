/* Memory that is freed in bulk, and the growable list built on it. Running out of memory ends the
 * compiler with a message, so callers never check. */
#ifndef SUPPORT_ARENA_H
#define SUPPORT_ARENA_H

#include <stdarg.h>
#include <stddef.h>

#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))

typedef struct Arena Arena;

Arena *arena_create(void);
void arena_destroy(Arena *arena);

/* Has a block from malloc freed with the arena. */
void arena_adopt(Arena *arena, void *memory);

/* Zeroed, and aligned for any scalar or pointer. */
void *arena_allocate(Arena *arena, size_t size);

/* Says that an allocation will not be used again. A large one is freed at once. */
void arena_release(Arena *arena, void *memory, size_t size);

void *arena_copy(Arena *arena, const void *data, size_t size);
char *arena_string(Arena *arena, const char *text, size_t length);
char *arena_format(Arena *arena, const char *format, ...) PRINTF_LIKE(2);
char *arena_vformat(Arena *arena, const char *format, va_list arguments);

#define NEW(arena, T) ((T *)arena_allocate(arena, sizeof(T)))
#define NEW_ARRAY(arena, T, count) ((T *)arena_allocate(arena, sizeof(T) * (size_t)(count)))

/* A zeroed list is empty. Pushing may move the items. */
#define LIST(T)                                                                                    \
    struct {                                                                                       \
        T *items;                                                                                  \
        int count, capacity;                                                                       \
    }

#define LIST_PUSH(arena, list, ...)                                                                \
    ((list).items =                                                                                \
         arena_grow(arena, (list).items, (list).count, &(list).capacity, sizeof *(list).items),    \
     (list).items[(list).count] = (__VA_ARGS__), (void)(list).count++)

/* For a list that may be very long, and to whose items nothing points while it grows. */
#define LIST_PUSH_RELEASING(arena, list, ...)                                                      \
    ((list).items = arena_grow_releasing(arena, (list).items, (list).count, &(list).capacity,      \
                                         sizeof *(list).items),                                    \
     (list).items[(list).count] = (__VA_ARGS__), (void)(list).count++)

/* `item` points at each element in turn. */
#define LIST_EACH(item, list)                                                                      \
    for (__typeof__(&*(list).items) item = (list).items;                                           \
         item && item < (list).items + (list).count; item++)

/* Returns `items`, or a copy, with room for one more than `count`. */
void *arena_grow(Arena *arena, void *items, int count, int *capacity, size_t item_size);
void *arena_grow_releasing(Arena *arena, void *items, int count, int *capacity, size_t item_size);

/* These end the compiler when memory runs out. */
void *checked_realloc(void *memory, size_t size);
void *checked_calloc(size_t count, size_t size);

/* A fault in skc rather than in the user's program. */
_Noreturn void internal_error(const char *format, ...) PRINTF_LIKE(1);

#endif
