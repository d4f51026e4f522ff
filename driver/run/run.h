/* `skc run` */
#ifndef DRIVER_RUN_RUN_H
#define DRIVER_RUN_RUN_H

#include "driver/command_line.h"
#include "driver/messages.h"

ExitStatus run_command(const Command *command);

#endif
