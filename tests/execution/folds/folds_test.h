/* Host helpers for the tests in this folder. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LENGTH(array) ((int)(sizeof(array) / sizeof((array)[0])))

static int failures;

#define EXPECT(condition, ...)                                                                     \
    ((condition) ? (void)0 : (void)(failures++, printf(__VA_ARGS__), printf(": wrong\n")))

static inline unsigned next_random(void)
{
    static unsigned long long state = 1;
    state = state * 6364136223846793005ULL + 1442695040888963407ULL;
    return (unsigned)(state >> 32);
}

static inline void *random_bytes(size_t size)
{
    unsigned char *bytes = malloc(size + 1);
    for (size_t i = 0; i < size; i++)
        bytes[i] = (unsigned char)(next_random() >> 8);
    return bytes;
}

/* For `compose` in operators.sk, which does not commute. */
static inline void compose_on_host(unsigned total[2], const unsigned next[2])
{
    total[1] = total[1] * (next[0] | 1) + next[1];
    total[0] = (total[0] | 1) * (next[0] | 1);
}
