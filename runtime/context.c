/* Finds devices, chooses the default and keeps one context for each. A driver is loaded only when
 * a choice depends on it. */
#include "runtime/context.h"

#include "runtime/interrupt.h"
#include "runtime/profile.h"
#include "runtime/threads.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BACKEND_COUNT = 3 };

/* In order of preference, which is that of sk_backend. */
static const Backend *const BACKENDS[BACKEND_COUNT] = {&CUDA_BACKEND, &OPENCL_BACKEND,
                                                       &CPU_BACKEND};

static pthread_mutex_t registry_lock = PTHREAD_MUTEX_INITIALIZER;
static sk_context *contexts;
static _Atomic(sk_context *) default_context;
static atomic_int needed_architecture, needed_features;
static struct {
    bool is_loaded, is_lost;
} drivers[BACKEND_COUNT];

#define LOST_AT_FORK "the driver was started before this process was forked, and cannot be used"

static void before_fork(void)
{
    pthread_mutex_lock(&registry_lock);
    for (sk_context *context = contexts; context; context = context->next)
        pthread_mutex_lock(&context->lock);
}

static void after_fork(void)
{
    for (sk_context *context = contexts; context; context = context->next)
        pthread_mutex_unlock(&context->lock);
    pthread_mutex_unlock(&registry_lock);
}

static void after_fork_in_child(void)
{
    for (sk_context *context = contexts; context; context = context->next)
        context->is_lost = !context->facts.is_cpu;
    for (int i = 0; i < BACKEND_COUNT; i++)
        drivers[i].is_lost = drivers[i].is_loaded && BACKENDS[i] != &CPU_BACKEND;
    forget_threads();
    forget_profile();
    after_fork();
}

__attribute__((constructor(102))) static void guard_contexts_at_fork(void)
{
    pthread_atfork(before_fork, after_fork, after_fork_in_child);
}

/* A driver's threads inherit the floating-point mode of the thread that starts it. */
static FloatMode lock_registry(void)
{
    pthread_mutex_lock(&registry_lock);
    return use_default_float_mode();
}

static void unlock_registry(FloatMode mode)
{
    restore_float_mode(mode);
    pthread_mutex_unlock(&registry_lock);
}

static const Backend *backend_of(sk_backend id)
{
    return id >= 1 && (int)id <= BACKEND_COUNT ? BACKENDS[id - 1] : NULL;
}

const char *sk_backend_name(sk_backend id)
{
    const Backend *backend = backend_of(id);
    return backend ? backend->name : "unknown";
}

static sk_status count_devices(const Backend *backend, int *count)
{
    *count = 0;
    if (drivers[backend->id - 1].is_lost)
        return fail(SK_ERROR_NO_DEVICE, LOST_AT_FORK);
    TRY(backend->count_devices(count));
    drivers[backend->id - 1].is_loaded = true;
    return SK_OK;
}

static sk_device_info describe(const Backend *backend, int index)
{
    sk_device_info device = {.backend = backend->id, .index = index};
    backend->describe(&device);
    return device;
}

void sk_announce_needs(int32_t architecture, int32_t features)
{
    needed_features |= features;
    for (int known = needed_architecture; known < architecture;)
        if (atomic_compare_exchange_weak(&needed_architecture, &known, architecture))
            break;
}

typedef enum { UNUSABLE, UNFIT, FIT, FIT_GPU } Merit;

static Merit merit_of(const Backend *backend, int index)
{
    Needs needs = {needed_architecture, needed_features};
    sk_device_info device = describe(backend, index);
    if (!device.is_usable)
        return UNUSABLE;
    if (backend->meets && !backend->meets(index, needs))
        return UNFIT;
    return device.is_gpu ? FIT_GPU : FIT;
}

/* The first of the best devices, if it has at least the merit `least`; else -1. */
static int best_device(const Backend *backend, Merit least)
{
    int count, best = -1;
    if (count_devices(backend, &count) != SK_OK)
        return -1;
    for (int index = 0; index < count && least <= FIT_GPU; index++) {
        Merit merit = merit_of(backend, index);
        if (merit >= least) {
            best = index;
            least = merit + 1;
        }
    }
    return best;
}

static sk_status choose_backend(const Backend **backend)
{
    const char *name = getenv("SK_BACKEND");
    bool is_named = name && *name;
    for (int i = 0; i < BACKEND_COUNT; i++) {
        *backend = BACKENDS[i];
        if (is_named ? strcmp(name, BACKENDS[i]->name) == 0
                     : BACKENDS[i] == &CPU_BACKEND || best_device(BACKENDS[i], FIT_GPU) >= 0)
            return SK_OK;
    }
    return fail(SK_ERROR_ARGUMENT, "SK_BACKEND is '%s', but must be cuda, opencl or cpu", name);
}

static sk_status choose_device(const Backend **backend, int *index)
{
    TRY(choose_backend(backend));
    *index = -1;
    TRY(read_number_setting("SK_DEVICE", 0, 9999, index));
    if (*index < 0)
        *index = best_device(*backend, UNFIT);
    if (*index < 0)
        *index = 0; /* opening it says what is wrong */
    return SK_OK;
}

static sk_status find_device(const Backend *backend, int index, sk_device_info *device)
{
    int count;
    sk_status status = count_devices(backend, &count);
    if (status != SK_OK)
        return fail(status, "the %s back end is not available: %s", backend->name, sk_last_error());
    if (index < 0 || index >= count)
        return fail(SK_ERROR_NO_DEVICE,
                    "there is no %s device %d: SK_DEVICE and indices go up to %d", backend->name,
                    index, count - 1);
    *device = describe(backend, index);
    if (!device->is_usable)
        return fail(SK_ERROR_NO_DEVICE, "%s device %d (%s) is not usable: %s", backend->name, index,
                    device->name, device->note);
    return SK_OK;
}

static sk_status open_context(const Backend *backend, int index, sk_context **result)
{
    for (*result = contexts; *result; *result = (*result)->next)
        if ((*result)->backend == backend && (*result)->info.index == index)
            return SK_OK;
    sk_device_info device;
    TRY(configure_threads());
    TRY(configure_profile());
    TRY(find_device(backend, index, &device));
    sk_context *context = calloc(1, sizeof *context);
    if (!context)
        return fail_for_host_memory();
    context->backend = backend;
    context->info = device;
    context->facts.units = device.units;
    sk_status status = backend->open(context);
    if (status != SK_OK) {
        free(context);
        return status;
    }
    pthread_mutex_init(&context->lock, NULL);
    pool_configure(&context->pool);
    context->next = contexts;
    *result = contexts = context;
    return SK_OK;
}

sk_status sk_context_get(sk_context **context, sk_backend id, int index)
{
    *context = NULL;
    if (!backend_of(id))
        return report(fail(SK_ERROR_ARGUMENT, "%d is not a back end", (int)id), __func__);
    FloatMode mode = lock_registry();
    sk_status status = open_context(backend_of(id), index, context);
    unlock_registry(mode);
    return report(status, NULL);
}

sk_status resolve_context(sk_context **context)
{
    if (!*context)
        *context = default_context;
    if (*context)
        return SK_OK;
    const Backend *backend;
    int index;
    FloatMode mode = lock_registry();
    sk_status status = choose_device(&backend, &index);
    if (status == SK_OK)
        status = open_context(backend, index, context);
    sk_context *chosen_meanwhile = NULL;
    if (status == SK_OK &&
        !atomic_compare_exchange_strong(&default_context, &chosen_meanwhile, *context))
        *context = chosen_meanwhile;
    unlock_registry(mode);
    return status;
}

sk_status sk_context_get_default(sk_context **context)
{
    *context = NULL;
    return report(resolve_context(context), NULL);
}

void sk_context_set_default(sk_context *context)
{
    default_context = context;
}

int sk_list_devices(sk_device_info *devices, int capacity)
{
    const Backend *chosen = NULL;
    int chosen_index = -1, total = 0;
    FloatMode mode = lock_registry();
    bool has_default = choose_device(&chosen, &chosen_index) == SK_OK;
    for (int i = 0; i < BACKEND_COUNT; i++) {
        int count;
        if (count_devices(BACKENDS[i], &count) != SK_OK && total++ < capacity) {
            sk_device_info *missing = &devices[total - 1];
            *missing = (sk_device_info){.backend = BACKENDS[i]->id, .index = -1};
            snprintf(missing->note, sizeof missing->note, "%.255s", sk_last_error());
        }
        for (int index = 0; index < count; index++, total++) {
            if (total >= capacity)
                continue;
            devices[total] = describe(BACKENDS[i], index);
            devices[total].is_default = has_default && devices[total].is_usable &&
                                        BACKENDS[i] == chosen && index == chosen_index;
        }
    }
    unlock_registry(mode);
    return total;
}

sk_status sk_context_describe(sk_context *context, sk_device_info *device)
{
    TRY(report(resolve_context(&context), NULL));
    *device = context->info;
    device->is_default = context == default_context;
    return SK_OK;
}

Phrase context_phrase(const sk_context *context)
{
    return phrase("%s device %d", context->backend->name, context->info.index);
}

sk_status context_resume(sk_context *context)
{
    pthread_mutex_lock(&context->lock);
    context->callers_float_mode = use_default_float_mode();
    context->check_time = first_check_time();
    if (context->is_lost)
        return fail(SK_ERROR_NO_DEVICE, "%s: " LOST_AT_FORK, context_phrase(context).text);
    return context->backend->enter ? context->backend->enter(context) : SK_OK;
}

sk_status context_enter(sk_context *context)
{
    sk_status status = context_resume(context);
    if (status != SK_OK)
        context_leave(context);
    return status;
}

void context_leave(sk_context *context)
{
    if (context->backend->leave)
        context->backend->leave(context);
    context->capture = NULL;
    restore_float_mode(context->callers_float_mode);
    pthread_mutex_unlock(&context->lock);
}

static sk_status enter_or_report(sk_context **context, const char *where)
{
    TRY(report(resolve_context(context), NULL));
    return report(context_enter(*context), where);
}

static sk_status leave_and_report(sk_context *context, sk_status status, const char *where)
{
    context_leave(context);
    return report(status, where);
}

sk_status sk_wait(sk_context *context)
{
    TRY(enter_or_report(&context, __func__));
    return leave_and_report(context, context->backend->wait(context), __func__);
}

sk_status sk_context_trim(sk_context *context)
{
    TRY(enter_or_report(&context, __func__));
    sk_status status = refuse_if_capturing(context, "freeing memory");
    if (status == SK_OK && context->backend->trim)
        context->backend->trim(context);
    return leave_and_report(context, status == SK_OK ? pool_trim(context, 0) : status, __func__);
}

static void *exchange_cuda_stream(sk_context *context, void *cuda_stream)
{
    pthread_mutex_lock(&context->lock);
    void *former = context->cuda_stream;
    context->cuda_stream = cuda_stream;
    pthread_mutex_unlock(&context->lock);
    return former;
}

/* Entering puts the stream behind the earlier work. */
sk_status sk_context_set_cuda_stream(sk_context *context, void *cuda_stream)
{
    TRY(report(resolve_context(&context), NULL));
    if (!context->facts.is_cuda)
        return report(
            fail(SK_ERROR_ARGUMENT, "%s has no CUDA streams", context_phrase(context).text),
            __func__);
    void *former = exchange_cuda_stream(context, cuda_stream);
    sk_status status = context_enter(context);
    if (status == SK_OK)
        context_leave(context);
    else
        exchange_cuda_stream(context, former);
    return report(status, __func__);
}

sk_status sk_timer_start(sk_context *context)
{
    TRY(enter_or_report(&context, __func__));
    return leave_and_report(context, start_timer(context, USER_TIMER), __func__);
}

sk_status sk_timer_stop(sk_context *context, double *milliseconds)
{
    double seconds = 0;
    TRY(enter_or_report(&context, __func__));
    sk_status status = stop_timer(context, USER_TIMER, &seconds);
    *milliseconds = seconds * 1e3;
    return leave_and_report(context, status, __func__);
}

uint64_t sk_context_peak_bytes(sk_context *context)
{
    if (enter_or_report(&context, __func__) != SK_OK)
        return 0;
    uint64_t peak = context->pool.recent_peak;
    context->pool.recent_peak = context->pool.used;
    context_leave(context);
    return peak;
}
