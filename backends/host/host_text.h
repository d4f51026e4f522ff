/* A file's own host code, as C or C++. */
#ifndef BACKENDS_HOST_HOST_TEXT_H
#define BACKENDS_HOST_HOST_TEXT_H

#include "ir/ir.h"
#include "lexer/token.h"
#include "support/text.h"

/* What must come before any #include: the host code's feature-test macros. */
void print_host_prologue(Text *out, const Unit *unit);

/* The host code, which comes last in the file, after the descriptors sk_entry_<index>. */
void print_host_text(Text *out, Diagnostics *diagnostics, const Unit *unit, const Module *module);

#endif
