// The standard library's SK files, compiled into skc so that it needs no data folder.
#ifndef SKC_STDLIB_EMBEDDED_H
#define SKC_STDLIB_EMBEDDED_H

#include <stddef.h>

// The text of a file named relative to stdlib/ ("blas.sk", "math/float.sk"), or NULL if there is
// none. A zero byte, not counted in *length, follows the text. Library files include each other
// by these same names, in angle brackets.
const char *library_file_text(const char *name, size_t *length);

// Every such name, then NULL.
extern const char *const library_file_names[];

#endif
