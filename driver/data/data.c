/* Chooses the format: by content when reading, since names are often wrong, and by name when
 * writing. A file is read whole, so a header's claims can be held against its real size. */
#include "driver/data/data.h"

#include "driver/data/image.h"
#include "driver/paths.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

void data_file_end(DataFile *file)
{
    free(file->decoded);
    arena_destroy(file->arena);
}

bool data_fault(DataFile *file, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (!file->fault)
        file->fault = arena_vformat(file->arena, format, arguments);
    va_end(arguments);
    return false;
}

size_t shape_count(const Shape *shape)
{
    size_t count = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        count *= (size_t)shape->extents[axis];
    return count;
}

DataFormat format_named_by(const char *path)
{
    if (strcmp(path, "-") == 0)
        return FORMAT_TEXT;
    if (has_extension(path, ".npy"))
        return FORMAT_NPY;
    if (has_extension(path, ".png"))
        return FORMAT_PNG;
    if (has_extension(path, ".jpg") || has_extension(path, ".jpeg"))
        return FORMAT_JPEG;
    return FORMAT_UNKNOWN;
}

static bool starts_with(const DataFile *file, const char *magic)
{
    return file->size >= strlen(magic) && memcmp(file->bytes, magic, strlen(magic)) == 0;
}

static DataFormat format_of_content(const DataFile *file)
{
    if (starts_with(file, "\x93NUMPY"))
        return FORMAT_NPY;
    if (starts_with(file, "\x89PNG"))
        return FORMAT_PNG;
    return starts_with(file, "\xff\xd8\xff") ? FORMAT_JPEG : FORMAT_UNKNOWN;
}

/* Stops early at what is not a data file, which may be endless. */
static bool read_whole(DataFile *file, FILE *input)
{
    enum { MAGIC_SIZE = 8, PIPE_BLOCK = 1 << 16 };
    struct stat facts;
    bool has_size = fstat(fileno(input), &facts) == 0 && S_ISREG(facts.st_mode);
    size_t capacity = MAGIC_SIZE;
    for (;;) {
        unsigned char *bytes = arena_allocate(file->arena, capacity);
        if (file->size)
            memcpy(bytes, file->bytes, file->size);
        file->bytes = bytes;
        file->size += fread(bytes + file->size, 1, capacity - file->size, input);
        if (file->size < capacity || format_of_content(file) == FORMAT_UNKNOWN)
            return !ferror(input) || data_fault(file, "%s", strerror(errno));
        bool fits = has_size && (size_t)facts.st_size >= capacity;
        capacity = fits ? (size_t)facts.st_size + 1 : 2 * capacity + PIPE_BLOCK;
    }
}

bool read_elements(DataFile *file, const char *path, Elements *elements)
{
    FILE *input = strcmp(path, "-") == 0 ? stdin : fopen(path, "rb");
    if (!input)
        return data_fault(file, "%s", strerror(errno));
    bool is_read = read_whole(file, input);
    if (input != stdin)
        fclose(input);
    if (!is_read)
        return false;
    Image image = {0};
    switch (format_of_content(file)) {
    case FORMAT_NPY: return read_npy(file, elements);
    case FORMAT_PNG: return read_png(file, &image) && image_to_elements(file, &image, elements);
    case FORMAT_JPEG: return read_jpeg(file, &image) && image_to_elements(file, &image, elements);
    default:
        if (starts_with(file, "PK\3\4"))
            return data_fault(file, "it is a zip or .npz archive; save one array with numpy.save");
        return data_fault(file, file->size ? "it is not a .npy, PNG or JPEG file" : "it is empty");
    }
}

/* A line for each row, and an empty one between planes. */
static void write_text(DataFile *file, const Elements *elements)
{
    const Shape *shape = &elements->shape;
    size_t count = shape_count(shape), row = (size_t)shape->extents[shape->rank - 1];
    size_t plane = shape->rank > 2 ? row * (size_t)shape->extents[shape->rank - 2] : count;
    Text text = {0};
    for (size_t i = 0; i < count && !ferror(file->output); i++) {
        text.length = 0;
        text_put(&text, i > 0 && i % plane == 0 ? "\n" : "");
        print_value(&text, elements->type, elements->bytes + i * (size_t)elements->type->size);
        text_put(&text, (i + 1) % row ? " " : "\n");
        fputs(text_string(&text), file->output);
    }
    text_free(&text);
}

bool write_elements(DataFile *file, DataFormat format, const Elements *elements)
{
    Image image = {0};
    if (format == FORMAT_NPY)
        return write_npy(file, elements);
    if (format == FORMAT_PNG)
        return elements_to_image(file, elements, false, &image) && write_png(file, &image);
    if (format == FORMAT_JPEG)
        return elements_to_image(file, elements, true, &image) && write_jpeg(file, &image);
    write_text(file, elements);
    return true;
}
