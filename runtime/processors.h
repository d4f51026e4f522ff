/* The processors that this process may use. */
#ifndef RUNTIME_PROCESSORS_H
#define RUNTIME_PROCESSORS_H

#include <sched.h>
#include <stdbool.h>

/* False if the system does not say. */
bool find_processors(cpu_set_t *processors);

/* The processors' worth of time that the control groups allow, or 0 if there is no limit.
 * `membership` is /proc/self/cgroup and `root` is /sys/fs/cgroup. */
long processor_quota(const char *membership, const char *root);

#endif
