/* A list of cases is a macro that gives CASE(expression in SK, its value in plain C) for each. The
 * kernel stores every expression as a double, and the host compares their bits. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#define STORE_CASE(device, host) results[next++] = (device);
#define EXPECT_CASE(device, host) expect(#device, got[next++], (double)(host));

static int failures;

static void expect(const char *what, double got, double wanted)
{
    if (isnan(got) ? isnan(wanted) : got == wanted && signbit(got) == signbit(wanted))
        return;
    printf("%s is %.17g, not %.17g\n", what, got, wanted);
    failures++;
}
