/* Files and folders that must not outlive skc, even when it is interrupted. */
#ifndef DRIVER_SCRATCH_H
#define DRIVER_SCRATCH_H

#include "support/arena.h"

#include <signal.h>

/* Call before creating `path`, and for a folder before what goes in it. */
void scratch_add(const char *path);

/* Removes a file, or a folder and what was added in it, if it is still there. */
void scratch_remove(const char *path);
void scratch_remove_all(void);

/* Removes everything and ends skc, without waiting for its other threads. */
_Noreturn void scratch_exit_now(int status);

/* A new folder under $TMPDIR; NULL after a message. */
const char *scratch_folder(Arena *arena);

/* The path of a scratch file in such a folder. */
const char *scratch_file(Arena *arena, const char *folder, const char *name);

/* Children must end before the files are removed. With 0 for `old` this adds one, and with 0 for
 * `child` forgets one. */
enum { MOST_CHILDREN = 32 };
void scratch_replace_child(pid_t old, pid_t child);

/* Defers interrupts, and other threads' changes to the list, until the returned mask is restored.
 */
sigset_t hold_interrupts(void);
void restore_interrupts(const sigset_t *mask);

#endif
