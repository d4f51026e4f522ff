/* Results go into a digest that is printed, so that the runner compares their bits between the
 * plain translation, the vectorised one and every back end. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static uint64_t digest_so_far;

static void digest(const void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        digest_so_far = (digest_so_far ^ ((const unsigned char *)bytes)[i]) * 0x100000001b3U + 1;
}

static void report(const char *name)
{
    printf("%s %016llx\n", name, (unsigned long long)digest_so_far);
    digest_so_far = 0;
}

#define EXPECT(condition)                                                                          \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            printf("%s:%d: %s is false\n", __FILE__, __LINE__, #condition);                        \
            exit(1);                                                                               \
        }                                                                                          \
    } while (0)
