/* What the command line asks of one compilation. A zeroed Options is the default. */
#ifndef SUPPORT_OPTIONS_H
#define SUPPORT_OPTIONS_H

#include "support/arena.h"

#include <stdbool.h>

typedef enum { HOST_UNSTATED, HOST_C, HOST_CPP } HostLanguage;

typedef struct {
    LIST(const char *) defines; /* NAME or NAME=TEXT */
    LIST(const char *) include_folders;
    const char *prefix;      /* of exported names; the driver always sets it */
    const char *print_after; /* a pass name */
    const char *schedule;    /* key=number,...: overrides the scheduler's choices */
    const char *instance;    /* f, f<float> or f(a=float): the one routine to compile */
    int arch;                /* the NN of sm_NN, or 0 */
    HostLanguage host;       /* of host code; C unless stated */
    bool plain;              /* -O0 */
    bool debug;              /* -g */
    bool fast_math, check, explain, line_info;
} Options;

#endif
