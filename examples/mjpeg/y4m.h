// Reads YUV4MPEG2 video: a line of tags, then for each frame a FRAME line and its planes.
// Follows encoder.sk.
#ifndef MJPEG_Y4M_H
#define MJPEG_Y4M_H

#include "../support.h"

// The encoder counts a frame's bits in 32 bits.
enum { Y4M_LONGEST_SIDE = 65500, Y4M_MOST_PIXELS = 1 << 26, Y4M_LONGEST_LINE = 1024 };

typedef struct {
    FILE *file;
    const char *name;
    FrameFormat format;
    size_t frame_size;
    long frames_read;
} Video;

static void set_chroma_size(Video *video, const char *sampling)
{
    static const struct {
        const char *name;
        int across, down;
    } KNOWN[] = {{"420", 2, 2},      {"420jpeg", 2, 2}, {"420mpeg2", 2, 2},
                 {"420paldv", 2, 2}, {"422", 2, 1},     {"444", 1, 1}};
    FrameFormat *format = &video->format;
    for (size_t i = 0; i < sizeof KNOWN / sizeof KNOWN[0]; i++)
        if (strcmp(sampling, KNOWN[i].name) == 0) {
            format->chroma_width = (format->width + KNOWN[i].across - 1) / KNOWN[i].across;
            format->chroma_height = (format->height + KNOWN[i].down - 1) / KNOWN[i].down;
            return;
        }
    if (strcmp(sampling, "mono") != 0)
        fail("%s: the colour format C%s is not 8-bit 420, 422, 444 or mono", video->name, sampling);
}

static void read_tags(Video *video, char *line)
{
    FrameFormat *format = &video->format;
    const char *sampling = "420";
    for (char *tag = strtok(line, " \r\n"); tag; tag = strtok(NULL, " \r\n")) {
        if (tag[0] == 'W')
            format->width = parse_number(tag + 1, "the video's width", 1, Y4M_LONGEST_SIDE);
        else if (tag[0] == 'H')
            format->height = parse_number(tag + 1, "the video's height", 1, Y4M_LONGEST_SIDE);
        else if (tag[0] == 'C')
            sampling = tag + 1;
        else if (strcmp(tag, "XCOLORRANGE=FULL") == 0)
            format->full_range = true;
    }
    if (format->width == 0 || format->height == 0)
        fail("%s: the header gives no width or no height", video->name);
    if ((long long)format->width * format->height > Y4M_MOST_PIXELS)
        fail("%s: a frame may have at most %d pixels", video->name, Y4M_MOST_PIXELS);
    set_chroma_size(video, sampling);
}

// The path "-" is standard input.
static Video open_video(const char *path)
{
    Video video = {.file = strcmp(path, "-") == 0 ? stdin : fopen(path, "rb"), .name = path};
    if (!video.file)
        fail("cannot read %s: %s", path, strerror(errno));
    char line[Y4M_LONGEST_LINE];
    if (!fgets(line, sizeof line, video.file) || strncmp(line, "YUV4MPEG2 ", 10) != 0)
        fail("%s is not a Y4M video", path);
    if (!strchr(line, '\n'))
        fail("%s: the header is %s", path, feof(video.file) ? "truncated" : "too long");
    read_tags(&video, line + 10);
    video.frame_size = (size_t)video.format.width * video.format.height +
                       2 * (size_t)video.format.chroma_width * video.format.chroma_height;
    return video;
}

// False at the end of the video.
static bool read_frame(Video *video, unsigned char *planes)
{
    char line[Y4M_LONGEST_LINE];
    if (!fgets(line, sizeof line, video->file) && feof(video->file))
        return false;
    long number = ++video->frames_read;
    bool whole = fread(planes, 1, video->frame_size, video->file) == video->frame_size;
    if (ferror(video->file))
        fail("cannot read %s: %s", video->name, strerror(errno));
    if (!whole)
        fail("%s is truncated in frame %ld", video->name, number);
    if (strncmp(line, "FRAME", 5) != 0 || !strchr(line, '\n'))
        fail("%s: frame %ld does not start with a FRAME line", video->name, number);
    return true;
}

#endif
