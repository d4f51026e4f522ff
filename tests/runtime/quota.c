/* Prints the quota that the files "membership" and "groups" of the current folder give. */
#include "runtime/processors.h"

#include <stdio.h>

int main(void)
{
    printf("%ld\n", processor_quota("membership", "groups"));
}
