/* Chooses the format: by content when reading, since names are often wrong, and by name when
 * writing. A file is read whole, so a header's claims can be held against its real size. */
#include "driver/data/data.h"

#include "driver/data/image.h"
#include "driver/paths.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

bool data_fault(DataFile *file, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (!file->fault)
        file->fault = arena_vformat(file->arena, format, arguments);
    va_end(arguments);
    return false;
}

void *data_allocate(DataFile *file, size_t size)
{
    void *memory = buffers_take(file->buffers, size);
    if (!memory)
        data_fault(file, "there is no memory for %zu bytes", size);
    return memory;
}

size_t shape_count(const Shape *shape)
{
    size_t count = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        count *= (size_t)shape->extents[axis];
    return count;
}

static const struct {
    const char *extension;
    DataFormat format;
} EXTENSIONS[] = {{".npy", FORMAT_NPY},   {".png", FORMAT_PNG},  {".jpg", FORMAT_JPEG},
                  {".jpeg", FORMAT_JPEG}, {".tif", FORMAT_TIFF}, {".tiff", FORMAT_TIFF},
                  {".pnm", FORMAT_PNM},   {".pgm", FORMAT_PGM},  {".ppm", FORMAT_PPM},
                  {".pam", FORMAT_PAM},   {".pfm", FORMAT_PFM}};

static DataFormat format_of_standard_output(const char *path)
{
    for (int i = 0; i < COUNT_OF(EXTENSIONS); i++) {
        const char *name = EXTENSIONS[i].extension + 1;
        if (strncasecmp(path, name, strlen(name)) == 0 && strcmp(path + strlen(name), ":-") == 0)
            return EXTENSIONS[i].format;
    }
    return strcmp(path, "-") == 0 ? FORMAT_TEXT : FORMAT_UNKNOWN;
}

bool is_standard_output(const char *path)
{
    return format_of_standard_output(path) != FORMAT_UNKNOWN;
}

DataFormat format_named_by(const char *path)
{
    for (int i = 0; i < COUNT_OF(EXTENSIONS); i++)
        if (has_extension(path, EXTENSIONS[i].extension))
            return EXTENSIONS[i].format;
    return format_of_standard_output(path);
}

enum { MAGIC_SIZE = 4 };

/* Returns how many bytes there were. */
static size_t peek(FILE *input, char magic[MAGIC_SIZE])
{
    size_t size = fread(magic, 1, MAGIC_SIZE, input);
    for (size_t i = size; i > 0; i--)
        ungetc((unsigned char)magic[i - 1], input);
    return size;
}

DataFormat format_of_input(FILE *input)
{
    static const struct {
        char magic[MAGIC_SIZE + 1];
        size_t size;
        DataFormat format;
    } MAGICS[] = {{"\x93NUM", 4, FORMAT_NPY},       {"\x89PNG", 4, FORMAT_PNG},
                  {"\xff\xd8\xff", 3, FORMAT_JPEG}, {"II*\0", 4, FORMAT_TIFF},
                  {"MM\0*", 4, FORMAT_TIFF},        {"II+\0", 4, FORMAT_TIFF},
                  {"MM\0+", 4, FORMAT_TIFF}};
    char magic[MAGIC_SIZE] = {0};
    size_t size = peek(input, magic);
    for (int i = 0; i < COUNT_OF(MAGICS); i++)
        if (size >= MAGICS[i].size && memcmp(magic, MAGICS[i].magic, MAGICS[i].size) == 0)
            return MAGICS[i].format;
    return is_pnm_magic(magic) ? FORMAT_PNM : FORMAT_UNKNOWN;
}

static bool refuse_content(DataFile *file, FILE *input)
{
    char magic[MAGIC_SIZE] = {0};
    if (!peek(input, magic))
        return data_fault(file, "%s", ferror(input) ? strerror(errno) : "it is empty");
    if (memcmp(magic, "PK\3\4", MAGIC_SIZE) == 0)
        return data_fault(file, "it is a zip or .npz archive; save one array with numpy.save");
    return data_fault(file, "it is not a .npy, PNG, JPEG, TIFF, PNM or PFM file");
}

/* The file's size is only a first guess: a pipe has none, and a file may be growing. */
static bool read_whole(DataFile *file, FILE *input)
{
    enum { PIPE_BLOCK = 1 << 16 };
    size_t capacity = file->size + 1;
    unsigned char *bytes = data_allocate(file, capacity), *grown = NULL;
    if (!bytes)
        return false;
    file->size = fread(bytes, 1, capacity, input);
    while (file->size == capacity) {
        bool is_first = !grown;
        capacity = 2 * capacity + PIPE_BLOCK;
        grown = checked_realloc(grown, capacity);
        if (is_first)
            memcpy(grown, bytes, file->size);
        file->size += fread(grown + file->size, 1, capacity - file->size, input);
    }
    if (grown)
        arena_adopt(file->arena, grown);
    file->bytes = grown ? grown : bytes;
    return !ferror(input) || data_fault(file, "%s", strerror(errno));
}

static bool decode_input(DataFile *file, FILE *input)
{
    struct stat facts;
    if (fstat(fileno(input), &facts) == 0 && S_ISREG(facts.st_mode))
        file->size = (size_t)facts.st_size;
    switch (file->format = format_of_input(input)) {
    case FORMAT_NPY: return read_whole(file, input);
    case FORMAT_PNG: return read_whole(file, input) && read_png(file);
    case FORMAT_JPEG: return read_whole(file, input) && read_jpeg(file);
    case FORMAT_TIFF: return read_whole(file, input) && read_tiff(file);
    case FORMAT_PNM: return read_pnm(file, input);
    default: return refuse_content(file, input);
    }
}

bool decode_file(DataFile *file, const char *path)
{
    FILE *input = strcmp(path, "-") == 0 ? stdin : fopen(path, "rbe");
    if (!input)
        return data_fault(file, "%s", strerror(errno));
    bool is_decoded = decode_input(file, input);
    if (input != stdin)
        fclose(input);
    return is_decoded;
}

Pixels natural_type(const DataFile *file, bool may_be_image)
{
    return file->format == FORMAT_NPY ? natural_npy_type(file, may_be_image) : file->image.pixels;
}

bool take_elements(DataFile *file, Elements *elements)
{
    return file->format == FORMAT_NPY ? read_npy(file, elements)
                                      : image_to_elements(file, elements);
}

bool prepare_elements(DataFile *file, const Elements *elements, const ImageSettings *settings)
{
    return file->format <= FORMAT_NPY || elements_to_image(file, elements, settings);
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

bool encode_file(DataFile *file, const Elements *elements)
{
    switch (file->format) {
    case FORMAT_TEXT: write_text(file, elements); return true;
    case FORMAT_NPY: return write_npy(file, elements);
    case FORMAT_PNG: return write_png(file);
    case FORMAT_JPEG: return write_jpeg(file);
    case FORMAT_TIFF: return write_tiff(file);
    default: write_pnm(file); return true;
    }
}
