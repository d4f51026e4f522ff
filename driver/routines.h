/* --emit=routines: what a file offers to callers, as JSON. */
#ifndef DRIVER_ROUTINES_H
#define DRIVER_ROUTINES_H

#include "parser/catalogue.h"
#include "support/text.h"

void print_routines(Text *out, Catalogue catalogue);

#endif
