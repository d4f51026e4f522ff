/* Large blocks of memory, kept from one file or frame to the next: new pages would cost more than
 * the work done in them. */
#ifndef DRIVER_DATA_BUFFERS_H
#define DRIVER_DATA_BUFFERS_H

#include <stddef.h>

/* Zeroed, it is empty. */
typedef struct {
    struct Buffer *items;
    int count, used;
} Buffers;

/* Not cleared, and aligned for any kernel. Pages cost nothing until they are written. NULL if there
 * is no memory. */
void *buffers_take(Buffers *buffers, size_t size);

/* The bytes in all the blocks. */
size_t buffers_size(const Buffers *buffers);

/* Makes every block free to be taken again. */
void buffers_recycle(Buffers *buffers);
void buffers_free(Buffers *buffers);

#endif
