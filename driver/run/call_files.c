/* Reads a call's sources and writes its targets, and says what went wrong or was lost on the way.
 */
#include "driver/run/call.h"

#include "driver/messages.h"

#include <pthread.h>
#include <string.h>

DataFile call_data_file(const Call *call)
{
    return (DataFile){call->arena, call->buffers, .threads = call->threads};
}

static const char *name_of(const Call *call, int index)
{
    return call->request->arguments.items[index].parameter->name;
}

/* Over many files or frames, each remark is made once for each parameter. */
static bool is_news(int index, const char *remark)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct {
        int index;
        const char *remark;
    } made[64];
    static int count;
    pthread_mutex_lock(&lock);
    int at = 0;
    while (at < count && (made[at].index != index || strcmp(made[at].remark, remark) != 0))
        at++;
    bool is_new = at == count;
    if (is_new && count < COUNT_OF(made)) {
        made[count].index = index;
        made[count++].remark = remark;
    }
    pthread_mutex_unlock(&lock);
    return is_new;
}

/* Returns whether there was no fault. */
static bool report(const Call *call, int index, Side *side, const char *verb)
{
    const char *name = name_of(call, index), *remark = side->file.notice;
    bool is_shared = strcmp(side->path, "-") == 0 || is_standard_output(side->path);
    const char *place = is_shared && call->subject
                            ? arena_format(call->arena, "'%s' (%s)", side->path, call->subject)
                            : arena_format(call->arena, "'%s'", side->path);
    if (side->file.fault)
        return fail("%s: cannot %s %s: %s", name, verb, place, side->file.fault);
    if (remark && (!call->subject || is_news(index, remark)))
        notice("%s: %s: %s%s", name, place, remark, call->subject ? " (said only once)" : "");
    side->file.notice = NULL;
    return true;
}

bool decode_operand(Call *call, int index)
{
    Side *source = &call->operands[index].source;
    if (!source->file.arena) {
        source->file = call_data_file(call);
        decode_file(&source->file, source->path);
    }
    return report(call, index, source, "read");
}

bool convert_operand(Call *call, int index)
{
    Side *source = &call->operands[index].source;
    if (source->elements.bytes)
        return true;
    source->elements.type = call->request->arguments.items[index].parameter->type;
    take_elements(&source->file, &source->elements);
    return report(call, index, source, "read");
}

static ImageSettings settings_from_sources(const Call *call, int depth)
{
    ImageSettings settings = {.depth = depth};
    for (int i = 0; i < call->request->arguments.count; i++) {
        const Image *image = &call->operands[i].source.file.image;
        settings.is_deep |= image->pages && format_of(image->pixels.scalar).size > 1;
        if (!settings.profile.bytes)
            settings.profile = image->profile;
    }
    return settings;
}

static bool encode_target(Call *call, int index, FILE *output)
{
    Side *target = &call->operands[index].target;
    target->file.output = output;
    encode_file(&target->file, &target->elements);
    return report(call, index, target, "write");
}

static bool stage_target(Call *call, int index, const ImageSettings *settings)
{
    Side *target = &call->operands[index].target;
    target->file = call_data_file(call);
    target->file.format = format_named_by(target->path);
    prepare_elements(&target->file, &target->elements, settings);
    if (!report(call, index, target, "write"))
        return false;
    if (is_standard_output(target->path))
        return true;
    FILE *output = output_open(&call->outputs, target->path, false);
    if (output && encode_target(call, index, output))
        return output_close(output, target->path);
    if (output)
        fclose(output);
    return false;
}

bool stage_targets(Call *call, int depth)
{
    ImageSettings settings = settings_from_sources(call, depth);
    for (int i = 0; i < call->request->arguments.count; i++)
        if (call->operands[i].target.path && !stage_target(call, i, &settings))
            return false;
    return true;
}

static bool is_text(const Side *target)
{
    return target->path && target->file.format == FORMAT_TEXT;
}

static void print_heading(Call *call, int index, const char *label)
{
    Elements *elements = &call->operands[index].target.elements;
    bool is_value = !is_stream(call->request->arguments.items[index].parameter);
    int streams = 0;
    for (int i = 0; i < call->request->arguments.count; i++)
        streams += is_text(&call->operands[i].target) &&
                   is_stream(call->request->arguments.items[i].parameter);
    show_status("");
    if (label)
        printf("%s: ", label);
    if (is_value || label || streams > 1)
        printf("%s =%c", name_of(call, index), is_value ? ' ' : '\n');
    if (is_value)
        elements->shape = (Shape){1, {1}};
}

bool print_targets(Call *call, FILE *images, const char *label)
{
    for (int i = 0; i < call->request->arguments.count; i++) {
        const Side *target = &call->operands[i].target;
        if (!target->path || !is_standard_output(target->path))
            continue;
        if (is_text(target))
            print_heading(call, i, label);
        FILE *output = is_text(target) ? stdout : images;
        if (!encode_target(call, i, output) || !output_flush(output, "standard output"))
            return false;
    }
    return true;
}
