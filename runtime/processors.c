/* Linux has no mask for a process, only one for each thread, and an OpenMP library that is told to
 * bind its threads pins the main one as it loads. Its places are the mask that it found. */
#include "runtime/processors.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_OPENMP_LIBRARIES = 4 };

typedef struct {
    const char *files[MOST_OPENMP_LIBRARIES];
    int count;
} OpenmpLibraries;

/* Python packages load theirs privately and under altered names, where dlsym alone cannot see. */
static int note_openmp_library(struct dl_phdr_info *library, size_t size, void *data)
{
    (void)size;
    OpenmpLibraries *found = data;
    const char *file = library->dlpi_name;
    if (strstr(file, "/libgomp") || strstr(file, "/libomp") || strstr(file, "/libiomp"))
        found->files[found->count++] = file;
    return found->count == MOST_OPENMP_LIBRARIES;
}

static void add_places(void *library, cpu_set_t *processors)
{
    int (*count_places)(void) = (int (*)(void))dlsym(library, "omp_get_num_places");
    int (*count_members)(int) = (int (*)(int))dlsym(library, "omp_get_place_num_procs");
    void (*list_members)(int, int *) =
        (void (*)(int, int *))dlsym(library, "omp_get_place_proc_ids");
    if (!count_places || !count_members || !list_members)
        return;
    for (int place = count_places() - 1; place >= 0; place--) {
        int members[CPU_SETSIZE], count = count_members(place);
        if (count > CPU_SETSIZE)
            continue;
        list_members(place, members);
        for (int i = 0; i < count; i++)
            CPU_SET(members[i], processors);
    }
}

static bool openmp_may_bind(void)
{
    const char *binding = getenv("OMP_PROC_BIND");
    if (binding && strcasecmp(binding, "false") != 0)
        return true;
    return getenv("OMP_PLACES") || getenv("GOMP_CPU_AFFINITY") || getenv("KMP_AFFINITY");
}

static void add_openmp_places(cpu_set_t *processors)
{
    OpenmpLibraries found = {0};
    dl_iterate_phdr(note_openmp_library, &found);
    for (int i = 0; i < found.count; i++) {
        void *library = dlopen(found.files[i], RTLD_LAZY | RTLD_NOLOAD);
        if (!library)
            continue;
        add_places(library, processors);
        dlclose(library);
    }
}

bool find_processors(cpu_set_t *processors)
{
    cpu_set_t main_threads;
    if (sched_getaffinity(0, sizeof *processors, processors) != 0)
        return false;
    if (sched_getaffinity(getpid(), sizeof main_threads, &main_threads) == 0)
        CPU_OR(processors, processors, &main_threads);
    if (openmp_may_bind())
        add_openmp_places(processors);
    return true;
}

/* Leaves 0 for what is missing or is no number, such as "max". */
static void read_numbers(const char *folder, const char *name, long *numbers, int count)
{
    char path[PATH_MAX + 32], line[64] = "", *rest = line;
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return;
    bool has_line = fgets(line, sizeof line, file) != NULL;
    fclose(file);
    for (int i = 0; has_line && i < count; i++)
        numbers[i] = strtol(rest, &rest, 10);
}

static long quota_of_group(const char *folder)
{
    enum { QUOTA, PERIOD };
    long times[2] = {0};
    read_numbers(folder, "cpu.max", times, 2);
    read_numbers(folder, "cpu.cfs_quota_us", &times[QUOTA], 1);
    read_numbers(folder, "cpu.cfs_period_us", &times[PERIOD], 1);
    return times[QUOTA] > 0 && times[PERIOD] > 0 ? (times[QUOTA] - 1) / times[PERIOD] + 1 : 0;
}

static long tighter(long a, long b)
{
    return a == 0 || (b > 0 && b < a) ? b : a;
}

/* Each ancestor's limit holds too. A container may see only its own group, as the topmost. */
static long quota_along(const char *root, const char *mount, const char *group)
{
    char folder[PATH_MAX];
    size_t top = strlen(root) + strlen(mount);
    long quota = 0;
    snprintf(folder, sizeof folder, "%s%s%s/", root, mount, group);
    for (char *end; (end = strrchr(folder, '/')) && end >= folder + top;) {
        *end = '\0';
        quota = tighter(quota, quota_of_group(folder));
    }
    return quota;
}

long processor_quota(const char *membership, const char *root)
{
    long quota = tighter(quota_along(root, "", ""), quota_along(root, "/cpu", ""));
    FILE *file = fopen(membership, "re");
    if (!file)
        return quota;
    /* Lines are "0::/group" in version 2, and such as "4:cpu,cpuacct:/group" in version 1. */
    for (char line[PATH_MAX]; fgets(line, sizeof line, file);) {
        char *group = line;
        strsep(&group, ":");
        char *controllers = strsep(&group, ":");
        if (!group)
            continue;
        group[strcspn(group, "\n")] = '\0';
        if (!*controllers)
            quota = tighter(quota, quota_along(root, "", group));
        while (controllers)
            if (strcmp(strsep(&controllers, ","), "cpu") == 0)
                quota = tighter(quota, quota_along(root, "/cpu", group));
    }
    fclose(file);
    return quota;
}
