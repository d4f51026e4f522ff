#!/usr/bin/env bash
# Checks the given files, or all of them. Formatters, clang-tidy and ruff see all code; compiler
# warnings and mypy see the source, not the tests. Needs `make` first, for the generated headers.
set -u
cd "$(dirname "$0")/.."
PATH=$PWD/build/tools/bin:$PATH
flags=(-std=c11 -D_GNU_SOURCE -I. "-I${BUILD:-build}/generated" -Iruntime/include)
flags+=(-DHAVE_PNG -DHAVE_JPEG -DHAVE_TIFF -fopenmp)
flags+=(-isystem "$(python3 -c 'import sysconfig; print(sysconfig.get_path("include"))')")
status=0

mapfile -t files < <(git ls-files --cached --others --exclude-standard -- "$@" |
    grep -Ev '^tests/(golden|lit)/.*\.[ch]$')

# check PATTERN EXCEPT BATCH COMMAND...: runs the command on the matching files, a batch at a time.
check() {
    local chosen
    chosen=$(printf '%s\n' "${files[@]}" | grep -E "$1" | grep -Ev "$2") || return 0
    xargs -d '\n' -n "$3" -P "$(nproc)" "${@:4}" <<<"$chosen" || status=1
}

# These include a header that skc writes, or one of another project, so they are built by tests.
needs_more=$(printf '%s\n' "${files[@]}" | grep -E '\.c$' |
    xargs -r -d '\n' grep -lE '#include *[<"](.*\.(sk|br)\.h|mpi\.h|cuda\.h|.*ispc.*\.h)' | paste -sd '|')
needs_more="^(${needs_more:-none})$"

in_sk=$(git grep -lE '^(kernel|reduce|pipeline) ' -- '*.h' | paste -sd '|')

check '\.(c|h|cu|cpp)$' "^(${in_sk:-none})$" 100 clang-format --dry-run -Werror
check '\.c$' "^tests/|$needs_more" 20 gcc -fsyntax-only -Wall -Wextra -Werror "${flags[@]}"
check '\.c$' "^tests/|$needs_more" 20 clang -fsyntax-only -Wall -Wextra -Werror "${flags[@]}"
check '\.c$' "$needs_more" 4 sh -c "exec clang-tidy --quiet \"\$@\" -- ${flags[*]} -fno-caret-diagnostics" -
check '\.py$' '^$' 1000 ruff format --quiet --diff
check '\.py$' '^$' 1000 ruff check --quiet
for folder in $(printf '%s\n' "${files[@]}" | grep '\.py$' | xargs -r dirname | sort -u); do
    MYPYPATH=${folder%/*} check "^$folder/[^/]*\.py$" '^tests/' 1000 mypy --no-error-summary
done
exit $status
