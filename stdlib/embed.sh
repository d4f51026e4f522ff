#!/bin/sh
# Prints the C file behind stdlib/embedded.h for the given files under stdlib/. Texts become byte
# arrays, which need no escaping and have no length limit, unlike string literals.
set -eu

echo '// Written by stdlib/embed.sh.'
echo '#include "stdlib/embedded.h"'
echo '#include <string.h>'

number=0
for file in "$@"; do
    number=$((number + 1))
    echo "static const unsigned char text_$number[] = {"
    od -An -v -tu1 "$file" | sed 's/[0-9][0-9]*/&,/g; s/ //g'
    echo '0};'
done

echo 'const char *library_file_text(const char *name, size_t *length)'
echo '{'
number=0
for file in "$@"; do
    number=$((number + 1))
    echo "    if (strcmp(name, \"${file#stdlib/}\") == 0) {"
    echo "        *length = sizeof text_$number - 1;"
    echo "        return (const char *)text_$number;"
    echo '    }'
done
echo '    return NULL;'
echo '}'

echo 'const char *const library_file_names[] = {'
for file in "$@"; do
    echo "    \"${file#stdlib/}\","
done
echo '    NULL};'
