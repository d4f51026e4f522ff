/* The host's half of printf and assert in kernels. Records arrive in any order among elements, but
 * in order within one, so a stable sort by element gives the same output on every device. */
#include "runtime/call.h"
#include "runtime/format.h"
#include "runtime/log_layout.h"

#include <locale.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    Span types, place, kernel, format;
} Report;

typedef struct {
    Call *call;
    const sk_view *view;
    LogHeader header;
    Report *reports;
    int report_count, record_words;
} Log;

typedef struct {
    uint64_t *words;
    const LogRecord **sorted;
    int count;
    bool is_complete;
} Records;

sk_view sk_call_open_log(sk_call *call)
{
    if (call->status == SK_OK)
        call->status =
            refuse_if_capturing(((Call *)call)->context, "a kernel with printf, assert or --check");
    sk_view log = sk_call_temporary(call, 1, (int32_t[]){LOG_WORDS, 1, 1, 1}, LOG_WORD);
    if (call->status == SK_OK)
        call->status = storage_allocate(log.storage, FOR_A_CALL);
    if (call->status != SK_OK)
        return EMPTY_VIEW;
    sk_context *context = log.storage->context;
    log.storage->is_unfilled = false; /* only the header is read before it is written */
    call->status = context->backend->zero(context, position_of(&log), sizeof(LogHeader));
    return log;
}

static Span read_item(const char **text)
{
    char *colon;
    int length = (int)strtol(*text, &colon, 10);
    *text = colon + 1 + length;
    return (Span){colon + 1, length};
}

static Report read_report(const char **text)
{
    Report report;
    report.types = read_item(text);
    report.place = read_item(text);
    report.kernel = read_item(text);
    report.format = read_item(text);
    return report;
}

static sk_status read_reports(Log *log, const char *description)
{
    for (const char *text = description; *text; log->report_count++) {
        int words = LOG_RECORD_WORDS + read_report(&text).types.length;
        if (words > log->record_words)
            log->record_words = words;
    }
    log->reports = calloc((size_t)log->report_count + 1, sizeof *log->reports);
    if (!log->reports)
        return fail_for_host_memory();
    for (int i = 0; i < log->report_count; i++)
        log->reports[i] = read_report(&description);
    return SK_OK;
}

static int compare_records(const void *left, const void *right)
{
    const LogRecord *a = *(const LogRecord *const *)left, *b = *(const LogRecord *const *)right;
    int phases = a->phase_and_axes / LOG_PHASE_UNIT - b->phase_and_axes / LOG_PHASE_UNIT;
    if (phases)
        return phases;
    for (int axis = AXES - 1; axis >= 0; axis--)
        if (a->position[axis] != b->position[axis])
            return a->position[axis] < b->position[axis] ? -1 : 1;
    return (a > b) - (a < b);
}

static sk_status read_records(const Log *log, LogSection section, Records *records)
{
    uint32_t capacity = (uint32_t)log_capacity(log->record_words);
    records->is_complete = log->header.counts[section] <= capacity;
    int count = (int)(records->is_complete ? log->header.counts[section] : capacity);
    if (count == 0)
        return SK_OK;
    size_t size = (size_t)count * (size_t)log->record_words * LOG_WORD;
    records->words = malloc(size);
    records->sorted = calloc((size_t)count, sizeof *records->sorted);
    if (!records->words || !records->sorted)
        return fail_for_host_memory();
    sk_call_fetch(&log->call->base, log->view, (int64_t)log_section_start(section) * LOG_WORD, size,
                  records->words);
    TRY(log->call->base.status);
    for (int i = 0; i < count; i++) {
        const LogRecord *record = (const LogRecord *)&records->words[i * log->record_words];
        if (record->report < 0 || record->report >= log->report_count)
            return fail(SK_ERROR_DEVICE, "the device returned a damaged log");
        records->sorted[i] = record;
    }
    qsort((void *)records->sorted, (size_t)count, sizeof *records->sorted, compare_records);
    records->count = count;
    return SK_OK;
}

static void print_record(FILE *out, const Log *log, const LogRecord *record)
{
    const Report *report = &log->reports[record->report];
    print_logged(out, report->format, report->types, record->arguments);
}

static sk_status fail_with_lowest(const Log *log, const Records *failures)
{
    const LogRecord *record = failures->sorted[0];
    const Report *report = &log->reports[record->report];
    char cause[MESSAGE_SIZE / 2] = "";
    FILE *out = fmemopen(cause, sizeof cause - 1, "w");
    if (!out)
        return fail_for_host_memory();
    print_record(out, log, record);
    fclose(out);
    int axes = record->phase_and_axes % LOG_PHASE_UNIT;
    Phrase element = phrase("%s", axes ? " at element " : "");
    for (int axis = (axes < AXES ? axes : AXES) - 1; axis >= 0; axis--)
        element = phrase("%s[%d]", element.text, record->position[axis]);
    log->call->names_its_place = true;
    return fail(SK_ERROR_ASSERT, "%.*s%s, in '%.*s'%s%s", report->place.length, report->place.bytes,
                cause, report->kernel.length, report->kernel.bytes, element.text,
                failures->is_complete ? "" : " (and too many others to tell which is the lowest)");
}

static sk_status deliver(const Log *log, Records *prints, Records *failures)
{
    TRY(read_records(log, LOG_PRINTS, prints));
    TRY(read_records(log, LOG_FAILURES, failures));
    flockfile(stdout);
    for (int i = 0; i < prints->count; i++)
        print_record(stdout, log, prints->sorted[i]);
    funlockfile(stdout);
    if (failures->count > 0)
        return fail_with_lowest(log, failures);
    if (!prints->is_complete)
        return fail(SK_ERROR_ASSERT,
                    "output was lost: this kernel can call printf at most %d times in one call",
                    prints->count);
    return SK_OK;
}

static sk_status deliver_in_c_locale(const Log *log)
{
    locale_t c_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!c_locale)
        return fail_for_host_memory();
    locale_t callers = uselocale(c_locale);
    Records prints = {0}, failures = {0};
    sk_status status = deliver(log, &prints, &failures);
    uselocale(callers);
    freelocale(c_locale);
    free(prints.words);
    free((void *)prints.sorted);
    free(failures.words);
    free((void *)failures.sorted);
    return status;
}

void sk_call_close_log(sk_call *call, const sk_view *view, const char *reports)
{
    Log log = {.call = (Call *)call, .view = view, .record_words = LOG_RECORD_WORDS};
    sk_call_fetch(call, view, 0, sizeof log.header, &log.header);
    if (log.header.counts[LOG_PRINTS] > 0 || log.header.counts[LOG_FAILURES] > 0) {
        call->status = read_reports(&log, reports);
        if (call->status == SK_OK)
            call->status = deliver_in_c_locale(&log);
        free(log.reports);
    }
    sk_call_release(call, view);
}
