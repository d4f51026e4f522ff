#!/bin/sh
# source_tree.sh TREE BUILD GENERATED...: copies the sources into TREE. The generated scanner and
# parser go in as ordinary sources, in place of the rules that make them, so that it builds without
# re2c and Bison.
set -eu
tree=$1 build=$2
shift 2
mkdir -p "$tree"
if test -e .git; then
    git ls-files -z
else
    find . \( -path "./$build" -o -path ./build -o -path ./dist -o -path "./$tree" \
        -o -name __pycache__ \) -prune -o -type f -print0
fi | tar --null -T - -cf - | tar -xf - -C "$tree"
for file; do
    folder=$(dirname "${file#"$build"/generated/}")
    cp "$file" "$tree/$folder/"
    rm -f "$tree/$folder/build.mk"
done
