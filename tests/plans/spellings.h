/* A program of spellings takes two sizes, then the names of the kernels to run, or none for all. It
 * prints a hash of what each one leaves. */
#ifndef TESTS_PLANS_SPELLINGS_H
#define TESTS_PLANS_SPELLINGS_H

#include "../execution/cases.h"

static char **chosen_names;

SK_INLINE bool is_chosen(const char *name)
{
    bool is_named = !*chosen_names;
    for (char **each = chosen_names; *each; each++)
        is_named |= !strcmp(*each, name);
    return is_named;
}

#define RUN(kernel_name, ...)                                                                      \
    if (is_chosen(#kernel_name)) {                                                                 \
        begin_case(#kernel_name, DENSE, 1, m, n);                                                  \
        kernel_name(__VA_ARGS__);                                                                  \
        end_case();                                                                                \
    }

#define SIZES(argv)                                                                                \
    int m = atoi((argv)[1]), n = atoi((argv)[2]);                                                  \
    chosen_names = (argv) + 3

#define IMAGE(h, w) make_image(SK_FLOAT, h, w)->stream
#define ROW(w) make_row(SK_FLOAT, w)->stream

#endif
