/* Turns generated C into programs and libraries with the user's C compiler. */
#ifndef DRIVER_TOOLCHAIN_H
#define DRIVER_TOOLCHAIN_H

#include "driver/compile.h"

typedef enum {
    PRODUCT_EXECUTABLE,
    PRODUCT_LIBRARY,
    PRODUCT_PLUGIN, /* for skc itself to load: it uses skc's copy of libsk */
} Product;

typedef struct {
    const Command *command;
    const char *folder; /* scratch */
    const char *home;   /* holds libsk's include/ and lib/ */
    Product product;
    LIST(struct Source *) sources;
    Strings kernel_files; /* see driver/kernel_files.h */
    const char *linked;   /* where the product goes */
    int object_count;
} Toolchain;

/* Every function here reports its own failure. */
bool toolchain_start(Toolchain *toolchain, const Command *command, Product product);

/* Takes an optimised compilation. */
bool toolchain_add(Toolchain *toolchain, const Compilation *compilation);

/* Compiles and links everything, the command's C inputs too. Returns a scratch file, or NULL. */
const char *toolchain_link(Toolchain *toolchain);

#endif
