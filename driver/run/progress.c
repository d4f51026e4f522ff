#include "driver/run/progress.h"

#include "driver/messages.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void show(const Progress *progress, double elapsed)
{
    char text[96];
    int length = snprintf(text, sizeof text, "%zu of %zu files", progress->done, progress->total);
    if (progress->done) {
        double each = elapsed / (double)progress->done;
        long left = (long)(each * (double)(progress->total - progress->done) + 0.999);
        snprintf(text + length, sizeof text - (size_t)length, ", %ld:%02ld left", left / 60,
                 left % 60);
    }
    show_status(progress->done < progress->total ? text : "");
}

Progress progress_start(size_t total)
{
    const char *terminal = getenv("TERM");
    Progress progress = {.total = total, .started = seconds_now()};
    progress.is_visible =
        total > 1 && isatty(STDERR_FILENO) && !(terminal && strcmp(terminal, "dumb") == 0);
    if (progress.is_visible)
        show(&progress, 0);
    return progress;
}

void progress_advance(Progress *progress)
{
    static const double INTERVAL = 0.1;
    double now = seconds_now();
    progress->done++;
    if (!progress->is_visible ||
        (now - progress->shown < INTERVAL && progress->done < progress->total))
        return;
    progress->shown = now;
    show(progress, now - progress->started);
}
