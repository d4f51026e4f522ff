#include "driver/json.h"

void print_json_string(Text *out, const char *before, const char *string)
{
    text_format(out, "%s%s", before, string ? "\"" : "null");
    for (const char *c = string; c && *c; c++)
        if (*c == '"' || *c == '\\' || (unsigned char)*c < ' ')
            text_format(out, "\\u%04x", *c);
        else
            text_append(out, c, 1);
    text_put(out, string ? "\"" : "");
}
