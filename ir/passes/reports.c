/* Turns printf and assert into records in a log (runtime/log_layout.h), which the host sorts by
 * element, formats and prints. Each stream operation that reports gets a log of its own, so output
 * follows the order of calls. A report in host code becomes a map of one element.
 *
 * When every element fails, the log cannot hold them all, yet must hold the lowest. So a failure
 * is logged only if it is below one that has been. That test races, harmlessly: whichever value a
 * thread sees belongs to a record in the log. */
#include "ir/passes/passes.h"
#include "ir/rewrite.h"
#include "runtime/log_layout.h"

#include <string.h>

enum { COMBINE_PHASE = 1, FINISH_PHASE = 2, PHASE_SHIFT = 60 };

typedef struct {
    Builder *b;
    Value *stream;
    const char *kernel;
    int record_words, report_count;
    Text description;
} Log;

/* Where a report is made. Without an element, all is 0. */
typedef struct {
    int phase;
    Value *position[AXES];
    Value *axes, *rank_in_order;
} Site;

static bool is_report(const Op *op)
{
    return op->code == OP_PRINT || op->code == OP_ASSERT;
}

static int first_argument(const Op *report)
{
    return report->code == OP_ASSERT ? 1 : 0;
}

static int record_words(const Op *report)
{
    return LOG_RECORD_WORDS + report->operand_count - first_argument(report);
}

/* Or 0 if there is no report. */
static int longest_record(const Region *region)
{
    int longest = 0;
    REGION_WALK (op, region)
        if (is_report(op) && record_words(op) > longest)
            longest = record_words(op);
    return longest;
}

static void open_log(Log *log, const char *kernel, int words)
{
    *log = (Log){.b = log->b, .kernel = kernel, .record_words = words};
    log->stream = ir_name(ir_op(log->b, OP_OPEN_LOG, IR_STREAM, NO_VALUES, NULL), "log");
}

static void close_log(Log *log)
{
    Attributes as = {0};
    as.text = arena_string(log->b->function->module->arena, text_string(&log->description),
                           log->description.length);
    ir_effect(log->b, OP_CLOSE_LOG, VALUES(log->stream), &as);
    text_free(&log->description);
    log->stream = NULL;
}

static void describe_item(Log *log, const char *item)
{
    text_format(&log->description, "%zu:%s", strlen(item), item);
}

static void describe(Log *log, const Op *report)
{
    static const char LETTERS[] = {
        [IR_BOOL] = 'i', [IR_I32] = 'i', [IR_I64] = 'l', [IR_F32] = 'f', [IR_F64] = 'd'};
    Arena *arena = log->b->arena;
    char *letters = NEW_ARRAY(arena, char, report->operand_count + 1);
    for (int i = first_argument(report); i < report->operand_count; i++)
        letters[i - first_argument(report)] = LETTERS[report->operands[i]->type];
    Location location = report->location;
    describe_item(log, letters);
    describe_item(log, location.file ? arena_format(arena, "%s:%d: ", location.file->path,
                                                    location_line(location))
                                     : "");
    describe_item(log, log->kernel ? log->kernel : "");
    describe_item(log, report->as.text);
}

/* The scalar that is `offset` bytes after the start of `word`. */
static Place log_place(const Log *log, Value *word, size_t offset, IrType type)
{
    Place place = {.stream = log->stream};
    place.at[0] = ir_with(log->b, OP_ADD, word, (int64_t)(offset / LOG_WORD));
    place.access.type = memory_type_of(type);
    place.access.role = ROLE_MEMORY;
    place.access.element_size = LOG_WORD;
    place.access.offset = (int)(offset % LOG_WORD);
    return place;
}

static void store_field(const Log *log, Value *record, size_t offset, Value *value)
{
    if (value->type == IR_BOOL)
        value = ir_select(log->b, value, ir_i32(log->b, 1), ir_i32(log->b, 0));
    ir_store(log->b, log_place(log, record, offset, value->type), value);
}

static Site site_without_element(Builder *b, int phase)
{
    Value *zero = ir_i32(b, 0);
    return (Site){phase, {zero, zero, zero, zero}, zero, ir_i64(b, 0)};
}

static Site site_of(Rewriter *r, const Op *report)
{
    Builder *b = r->b;
    const Region *region = report->parent;
    while (!is_stream_operation(region->owner))
        region = region->owner->parent;
    const Op *operation = region->owner;
    int phase = 0;
    while (operation->regions[phase] != region)
        phase++;
    Site site = site_without_element(b, phase);
    if (phase == COMBINE_PHASE)
        return site;
    int first_extent = operation->code == OP_REDUCE && phase == FINISH_PHASE ? AXES : 0;
    site.axes = ir_i32(b, 1);
    for (int axis = AXES - 1; axis >= 0; axis--) {
        Value *extent = rewritten(r, operation->operands[first_extent + axis]);
        Value *is_used = ir_lt(b, ir_i32(b, 1), extent);
        site.axes = ir_max(b, site.axes, ir_select(b, is_used, ir_i32(b, axis + 1), ir_i32(b, 1)));
        site.position[axis] = rewritten(r, region->arguments.items[axis]);
        Value *before = ir_mul(b, site.rank_in_order, ir_extend(b, extent));
        site.rank_in_order = ir_add(b, before, ir_extend(b, site.position[axis]));
    }
    return site;
}

/* Opens an `if` for when the record has room, and writes it there. The count stops at one more
 * than fit, so it cannot wrap. */
static void begin_record(Rewriter *r, const Op *report, LogSection section, const Site *site)
{
    Log *log = r->context;
    Builder *b = r->b;
    Value *capacity = ir_i32(b, log_capacity(log->record_words));
    Place count = log_place(log, ir_i32(b, 0), section * sizeof(uint32_t), IR_I32);
    Value *slot = ir_name(ir_atomic_add(b, count, ir_i32(b, 1)), "slot");
    ir_begin_if(b, ir_lt(b, capacity, slot));
    ir_atomic_add(b, count, ir_i32(b, -1));
    ir_end(b, NO_VALUES);

    ir_begin_if(b, ir_lt(b, slot, capacity));
    Value *record =
        ir_with(b, OP_ADD, ir_with(b, OP_MUL, slot, log->record_words), log_section_start(section));
    store_field(log, record, offsetof(LogRecord, report), ir_i32(b, log->report_count++));
    store_field(log, record, offsetof(LogRecord, phase_and_axes),
                ir_with(b, OP_ADD, site->axes, site->phase * LOG_PHASE_UNIT));
    for (int axis = 0; axis < AXES; axis++)
        store_field(log, record, offsetof(LogRecord, position) + axis * sizeof(int32_t),
                    site->position[axis]);
    for (int i = first_argument(report); i < report->operand_count; i++)
        store_field(log, record,
                    sizeof(LogRecord) + (size_t)(i - first_argument(report)) * LOG_WORD,
                    rewritten(r, report->operands[i]));
    describe(log, report);
}

static void log_failure(Rewriter *r, const Op *report, const Site *site)
{
    Builder *b = r->b;
    Place lowest = log_place(r->context, ir_i32(b, 0), offsetof(LogHeader, lowest_failure), IR_I64);
    lowest.access.is_volatile = true;
    Value *key =
        ir_not(b, ir_with(b, OP_ADD, site->rank_in_order, (int64_t)site->phase << PHASE_SHIFT));
    ir_begin_if(b, ir_binary(b, OP_ULT, ir_read(b, lowest), key));
    begin_record(r, report, LOG_FAILURES, site);
    ir_store(b, lowest, key);
    ir_end(b, NO_VALUES);
    ir_end(b, NO_VALUES);
}

static void log_report(Rewriter *r, const Op *report, Site site)
{
    if (report->code == OP_ASSERT) {
        log_failure(r, report, &site);
    } else {
        begin_record(r, report, LOG_PRINTS, &site);
        ir_end(r->b, NO_VALUES);
    }
}

static void log_from_host(Rewriter *r, const Op *report)
{
    Builder *b = r->b;
    Value *one = ir_i32(b, 1), *extents[AXES] = {one, one, one, one}, *position[AXES];
    Attributes as = {0};
    as.operation.name = report->code == OP_ASSERT ? "assert" : "printf";
    open_log(r->context, b->function->entry->name, record_words(report));
    ir_begin(b, OP_MAP, (Values){extents, AXES, 0}, &as);
    ir_add_position(b, extents, position);
    log_report(r, report, site_without_element(b, 0));
    ir_end(b, NO_VALUES);
    close_log(r->context);
}

static void lower_report(Rewriter *r, const Op *report)
{
    const Log *log = r->context;
    bool is_assert = report->code == OP_ASSERT;
    if (is_assert)
        ir_begin_if(r->b, ir_not(r->b, rewritten(r, report->operands[0])));
    if (log->stream)
        log_report(r, report, site_of(r, report));
    else
        log_from_host(r, report);
    if (is_assert)
        ir_end(r->b, NO_VALUES);
}

static bool lower_op(Rewriter *r, Op *op)
{
    Log *log = r->context;
    log->b = r->b;
    if (is_report(op)) {
        lower_report(r, op);
        return true;
    }
    int words = 0;
    for (int i = 0; is_stream_operation(op) && i < op->region_count; i++) {
        int longest = longest_record(op->regions[i]);
        words = longest > words ? longest : words;
    }
    if (words == 0)
        return false;
    open_log(log, op->as.operation.name, words);
    copy_op(r, op);
    close_log(log);
    return true;
}

void lower_reports(Function *function)
{
    Log log = {0};
    if (longest_record(function->body) > 0)
        rewrite_function(function, lower_op, &log);
}
