/* `skc devices` */
#ifndef DRIVER_DEVICES_H
#define DRIVER_DEVICES_H

#include "support/arena.h"

#include <stdbool.h>

/* False if the environment asks for a device that is not usable. */
bool devices_command(Arena *arena);

#endif
