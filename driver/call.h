/* One call of a loaded entry, from files to files. */
#ifndef DRIVER_CALL_H
#define DRIVER_CALL_H

#include "driver/arguments.h"
#include "sk_abi.h"

/* False after a message; no file has then changed. */
bool call_entry(const Command *command, const Request *request, const sk_entry *entry);

#endif
