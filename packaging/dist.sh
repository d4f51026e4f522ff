#!/bin/sh
# dist.sh NAME BUILD GENERATED...: writes BUILD/NAME.tar.gz. The generated scanner and parser go in
# as ordinary sources, in place of the rules that make them, so it builds without re2c and Bison.
set -eu
name=$1 build=$2
shift 2
tree=$build/dist/$name
rm -rf "$build/dist"
mkdir -p "$tree"
if test -e .git; then
    git ls-files -z
else
    find . \( -path "./$build" -o -path ./build -o -name __pycache__ \) -prune -o -type f -print0
fi | tar --null -T - -cf - | tar -xf - -C "$tree"
for file; do
    folder=$(dirname "${file#"$build"/generated/}")
    cp "$file" "$tree/$folder/"
    rm -f "$tree/$folder/build.mk"
done
tar -C "$build/dist" --sort=name --owner=0 --group=0 -czf "$build/dist/$name.tar.gz" "$name"
mv "$build/dist/$name.tar.gz" "$build/"
rm -rf "$build/dist"
echo "Wrote $build/$name.tar.gz"
