/* --emit=index: a file's names and where they come from, as JSON for the language server. */
#ifndef DRIVER_INDEX_H
#define DRIVER_INDEX_H

#include "lexer/token.h"
#include "support/text.h"

void print_index(Text *out, Names *names, const Unit *unit);

#endif
