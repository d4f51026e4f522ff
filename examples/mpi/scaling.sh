#!/bin/sh
# scaling.sh SMOOTHER [SIZE [STEPS]]: strong scaling on the CPU, one thread for each rank.
set -eu
ranks=1
while [ "$ranks" -le "$(nproc)" ]; do
    SK_BACKEND=cpu SK_THREADS=1 mpirun --oversubscribe -n "$ranks" "$1" "${2:-4096}" "${3:-100}" 2>&1 | paste -s
    ranks=$((2 * ranks))
done
