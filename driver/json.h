/* For what skc prints to other programs. */
#ifndef DRIVER_JSON_H
#define DRIVER_JSON_H

#include "support/text.h"

/* `before` is printed as it is, then the string or null. */
void print_json_string(Text *out, const char *before, const char *string);

#endif
