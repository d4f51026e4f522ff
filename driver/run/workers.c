/* Each worker takes an item all the way: it decodes, waits for the device, and encodes. So those
 * stages overlap, and memory is bounded by the number of workers. Frames are read, and standard
 * output is written, in the items' order. */
#include "driver/run/workers.h"

#include "driver/data/image.h"
#include "driver/paths.h"
#include "driver/run/progress.h"
#include "driver/scratch.h"
#include "driver/threads.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    WORKERS_FOR_A_PIPE = 4, /* reading, the device and writing, and one to spare */
    LIKELY_EXPANSION = 200, /* from a JPEG's size to its streams of floats */
    PIPE_SIZE = 1 << 20,
};

typedef struct {
    const Command *command;
    Program *program;
    const Series *series;
    Call common; /* holds the sources that every item has */
    FILE *images;
    int threads_each;
    pthread_mutex_t input_lock; /* over these two */
    size_t taken;
    bool has_ended;
    pthread_mutex_t lock; /* over the rest */
    pthread_cond_t changed;
    size_t turn, failures;
    double footprint, budget; /* bytes: the most that an item has needed, and what all may have */
    Progress progress;
} Work;

typedef struct {
    Work *work;
    int rank;
    pthread_t thread;
} Worker;

static bool is_ordered(const Series *series)
{
    return series->kind == SERIES_FRAMES || series->prints_text || series->prints_images;
}

static void name_operands(const Work *work, Call *call, size_t item)
{
    const Series *series = work->series;
    for (int i = 0; i < call->request->arguments.count; i++) {
        const Argument *argument = &call->request->arguments.items[i];
        Operand *operand = &call->operands[i];
        operand->source = work->common.operands[i].source;
        if (operand->source.path) {
            operand->source.file.arena = call->arena;
            operand->source.file.buffers = call->buffers;
        } else {
            operand->source.path = series_path(call->arena, series, argument->source, item);
        }
        operand->target.path = series_path(call->arena, series, argument->target, item);
    }
    call->is_repeated = work->command->is_timed;
    if (series->kind == SERIES_FRAMES)
        call->subject = arena_format(call->arena, "frame %zu", item + 1);
    if (series->kind == SERIES_FILES)
        call->operands[series->lead].source.path = series->paths.items[item];
    if (series->paths.count > 1)
        call->subject = arena_format(call->arena, "'%s'", series->paths.items[item]);
}

/* False when there is none left. A frame is read here, and its fault is reported later. */
static bool take_item(Work *work, Call *call, size_t *item)
{
    const Series *series = work->series;
    pthread_mutex_lock(&work->input_lock);
    *item = work->taken;
    if (series->kind == SERIES_FRAMES)
        work->has_ended = work->has_ended || !has_pnm_frame(stdin);
    else
        work->has_ended = *item == work->progress.total;
    bool is_taken = !work->has_ended;
    work->taken += is_taken;
    if (is_taken)
        name_operands(work, call, *item);
    if (is_taken && series->kind == SERIES_FRAMES) {
        DataFile *file = &call->operands[series->lead].source.file;
        *file = call_data_file(call);
        work->has_ended = !read_pnm_frame(file, stdin);
    }
    pthread_mutex_unlock(&work->input_lock);
    return is_taken;
}

static bool each_source(Call *call, bool (*step)(Call *, int))
{
    for (int i = 0; i < call->request->arguments.count; i++)
        if (call->operands[i].source.path && !step(call, i))
            return false;
    return true;
}

static bool make_target_folders(const Call *call)
{
    for (int i = 0; i < call->request->arguments.count; i++)
        if (has_placeholder(call->request->arguments.items[i].target) &&
            !make_folders(call->arena, path_folder(call->arena, call->operands[i].target.path)))
            return false;
    return true;
}

static double footprint_of(const Call *call)
{
    size_t size = buffers_size(call->buffers);
    for (int i = 0; i < call->request->arguments.count; i++) {
        const Elements *elements = &call->operands[i].target.elements;
        size += elements->type ? shape_count(&elements->shape) * (size_t)elements->type->size : 0;
    }
    return (double)size;
}

static void wait_for_turn(Work *work, size_t item)
{
    pthread_mutex_lock(&work->lock);
    while (work->turn != item)
        pthread_cond_wait(&work->changed, &work->lock);
    pthread_mutex_unlock(&work->lock);
}

static void finish_item(Work *work, const Call *call, bool is_done)
{
    pthread_mutex_lock(&work->lock);
    bool is_first_success = work->turn == work->failures;
    if (is_done && (is_first_success || footprint_of(call) > work->footprint))
        work->footprint = footprint_of(call);
    work->turn++;
    work->failures += !is_done;
    progress_advance(&work->progress);
    pthread_cond_broadcast(&work->changed);
    pthread_mutex_unlock(&work->lock);
}

static void do_item(Work *work, Call *call, size_t item)
{
    const Series *series = work->series;
    const char *label = series->paths.count > 1 ? series->paths.items[item] : NULL;
    bool is_done = each_source(call, decode_operand) && program_choose(work->program, call) &&
                   each_source(call, convert_operand) && call_invoke(call) &&
                   make_target_folders(call) && stage_targets(call, work->command->depth);
    if (is_ordered(series))
        wait_for_turn(work, item);
    is_done = is_done && print_targets(call, work->images, label) &&
              (!work->command->is_timed || call_time(call)) &&
              output_flush(stdout, "standard output") && outputs_commit(&call->outputs);
    /* A video cannot skip a frame, and another worker may be waiting for one that never comes. */
    if (!is_done && series->kind == SERIES_FRAMES)
        scratch_exit_now(STATUS_FAILED);
    finish_item(work, call, is_done);
}

/* Large images leave room for fewer workers. False if this one will not be needed. */
static bool wait_for_room(const Worker *worker, Buffers *buffers)
{
    Work *work = worker->work;
    pthread_mutex_lock(&work->lock);
    while (worker->rank > 0 && work->budget > 0 &&
           (worker->rank + 1) * work->footprint > work->budget) {
        buffers_free(buffers);
        pthread_cond_wait(&work->changed, &work->lock);
    }
    bool is_needed = work->budget > 0;
    pthread_mutex_unlock(&work->lock);
    return is_needed;
}

static void *work_through(void *data)
{
    const Worker *worker = data;
    Work *work = worker->work;
    Buffers buffers = {0};
    for (bool is_taken = true; is_taken && wait_for_room(worker, &buffers);) {
        Call call = call_start(&work->program->request, &buffers, work->threads_each);
        size_t item = 0;
        if ((is_taken = take_item(work, &call, &item)))
            do_item(work, &call, item);
        call_end(&call);
        buffers_recycle(&buffers);
    }
    buffers_free(&buffers);
    pthread_mutex_lock(&work->lock);
    work->budget = 0;
    pthread_cond_broadcast(&work->changed);
    pthread_mutex_unlock(&work->lock);
    return NULL;
}

/* The main thread only waits, so that it holds no lock when Ctrl-C comes. */
static void run_workers(Work *work, int count)
{
    Worker *workers = NEW_ARRAY(work->common.arena, Worker, count);
    int started = 0;
    for (int i = 0; i < count; i++)
        workers[i] = (Worker){work, .rank = i};
    while (count > 1 && started < count &&
           start_thread(&workers[started].thread, work_through, &workers[started]))
        started++;
    if (!started)
        work_through(workers);
    for (int i = 0; i < started; i++)
        pthread_join(workers[i].thread, NULL);
}

/* libsk's count heeds SK_THREADS and a container's quota. */
static int count_cores(void)
{
    sk_context *context = NULL;
    sk_device_info cpu = {.units = 1};
    if (sk_context_get(&context, SK_BACKEND_CPU, 0) == SK_OK)
        sk_context_describe(context, &cpu);
    return cpu.units;
}

static int count_workers(const Work *work, int cores)
{
    const Series *series = work->series;
    if (series->kind != SERIES_FRAMES)
        return series->paths.count < 2       ? 1
               : series->paths.count < cores ? series->paths.count
                                             : cores;
    LIST_EACH (argument, work->program->request.arguments)
        if (has_placeholder(argument->target))
            return cores + 1;
    return WORKERS_FOR_A_PIPE;
}

/* Keeps the real standard output for the images; any text then goes to standard error. */
static bool divert_standard_output(Work *work)
{
    int descriptor = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    work->images = descriptor < 0 ? NULL : fdopen(descriptor, "wb");
    if (!work->images || dup2(STDERR_FILENO, STDOUT_FILENO) < 0)
        return fail("cannot write 'standard output': %s", strerror(errno));
    (void)fcntl(descriptor, F_SETPIPE_SZ, PIPE_SIZE);
    return true;
}

static bool load_common_sources(Work *work)
{
    Call *common = &work->common;
    for (int i = 0; work->series->kind != SERIES_ONE && i < common->request->arguments.count; i++) {
        const Argument *argument = &common->request->arguments.items[i];
        if (!argument->source || i == work->series->lead || has_placeholder(argument->source))
            continue;
        common->operands[i].source.path = argument->source;
        if (!decode_operand(common, i) ||
            (argument->parameter->type && !convert_operand(common, i)))
            return false;
    }
    return true;
}

static void plan_memory(Work *work)
{
    struct stat first;
    work->budget = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE) / 2;
    if (work->series->paths.count && stat(work->series->paths.items[0], &first) == 0)
        work->footprint = (double)first.st_size * LIKELY_EXPANSION;
}

/* A driver takes a while to start, in which the first files can be decoded. */
static void *start_device(void *unused)
{
    sk_context *context = NULL;
    sk_context_get_default(&context);
    return unused;
}

/* Its lack would otherwise be reported for every file. */
static bool has_device(void)
{
    sk_context *context = NULL;
    return sk_context_get_default(&context) == SK_OK || fail("%s", sk_last_error());
}

bool run_series(const Command *command, Program *program, const Series *series)
{
    Buffers buffers = {0};
    sk_set_error_handler(sk_return_errors, NULL);
    int cores = count_cores();
    Work work = {.command = command,
                 .program = program,
                 .series = series,
                 .common = call_start(&program->request, &buffers, cores),
                 .input_lock = PTHREAD_MUTEX_INITIALIZER,
                 .lock = PTHREAD_MUTEX_INITIALIZER,
                 .changed = PTHREAD_COND_INITIALIZER};
    pthread_t starter;
    bool is_starting = program->entry && start_thread(&starter, start_device, NULL);
    if (series->kind == SERIES_FRAMES)
        (void)fcntl(STDIN_FILENO, F_SETPIPE_SZ, PIPE_SIZE);
    bool is_done = (!series->prints_images || divert_standard_output(&work)) &&
                   load_common_sources(&work) &&
                   (series->paths.count < 2 || !program->entry || has_device());
    if (is_done) {
        work.progress = progress_start(series->paths.count ? (size_t)series->paths.count : 1);
        int workers = count_workers(&work, cores);
        work.threads_each = series->kind == SERIES_FRAMES || workers >= cores ? 1 : cores / workers;
        plan_memory(&work);
        run_workers(&work, workers);
    }
    if (work.failures && series->paths.count > 1)
        fail("%zu of %d files %s skipped", work.failures, series->paths.count,
             work.failures > 1 ? "were" : "was");
    is_done &= !work.images || output_close(work.images, "standard output");
    if (is_starting)
        pthread_join(starter, NULL);
    call_end(&work.common);
    buffers_free(&buffers);
    return is_done && !work.failures;
}
