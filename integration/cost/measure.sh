#!/usr/bin/env bash
# Times every candidate of the cases that the cost model is fitted to and judged by. It needs the
# GPU to itself.
#
# Usage: measure.sh MOEGEMM FOLDER, as in: measure.sh build/moegemm integration/cost/timings/h100
set -euo pipefail
command=${1:?the moegemm command} folder=${2:?a folder that is named for the card}
cases=$(dirname "$0")/../peers/cases
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
mkdir -p "$folder"

# Takes a case file's name, a name for the format, and options.
measure() {
  "$command" tune --all --backend cuda --format tsv --cache "$scratch/$1-$2" \
    --cases "$cases/$1.tsv" "${@:3}" | xz >"$scratch/timings"
  mv "$scratch/timings" "$folder/$1-$2.tsv.xz"
}

for suite in blind fitting; do
  measure $suite fp8
  measure $suite mxfp4 --weights mxfp4
done
measure fitting-layers fp8
measure fitting-layers ungated --only 'drawn-?,drawn-1?' --like nemotron
measure fitting int8 --only 'fit-*' --weights int8
measure fitting g64 --only 'fit-*' --input-group 64 --weight-block 64x64
measure fitting g32 --only 'fit-*' --input-group 32 --weight-block 32x32
