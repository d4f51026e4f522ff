/* The way into the front end: from a unit's tokens to IR. */
#ifndef IR_LOWER_LOWER_H
#define IR_LOWER_LOWER_H

#include "ir/ir.h"
#include "lexer/token.h"

/* Parses, checks and lowers `unit` into a module that lives in names->arena. NULL after errors. */
Module *lower_unit(Names *names, Diagnostics *diagnostics, const Options *options,
                   const Unit *unit);

#endif
