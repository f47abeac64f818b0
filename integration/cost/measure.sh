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

tune() { "$command" tune --all --backend cuda --format tsv --cache "$(mktemp -up "$scratch")" "$@"; }

# Takes a name for the timings, and a command that prints them.
keep() {
  "${@:2}" | xz -9e >"$scratch/timings"
  mv "$scratch/timings" "$folder/$1.tsv.xz"
}

measure() { keep "$1" tune "${@:2}"; }

for suite in blind fitting; do
  measure $suite-fp8 --cases "$cases/$suite.tsv"
  measure $suite-mxfp4 --cases "$cases/$suite.tsv" --weights mxfp4
done

named=(--cases "$cases/fitting.tsv" --only 'fit-*')
measure fitting-int8 "${named[@]}" --weights int8
measure fitting-g64 "${named[@]}" --input-group 64 --weight-block 64x64
measure fitting-g32 "${named[@]}" --input-group 32 --weight-block 32x32

layers=(--cases "$cases/fitting-layers.tsv")
measure fitting-layers-fp8 "${layers[@]}"
measure fitting-layers-ungated "${layers[@]}" --like nemotron --only 'drawn-[0-35-9],drawn-1?'
measure fitting-layers-mxfp4 "${layers[@]}" --weights mxfp4 \
  --only drawn-3,drawn-17,drawn-25,drawn-50,glmtp4-2,gptoss-768,granite-1536,olmoe-1 \
  --only qwen235btp4-12,v2lite-1
measure blind-nemotron --model nemotron --weight-block expert --tokens 1024,8192

dequantizing() {
  tune "${layers[@]}" --compute bf16 --weights "$1" \
    --only 'drawn-[24],drawn-[1-5][02468],granite-1?*,k2tp8-*,qwen235btp4-12'
  tune "${layers[@]}" --compute bf16 --weights "$1" --routing skewed \
    --only 'drawn-[1379],drawn-[1-4][1379],drawn-51,qwen235btp4-1536,olmoe-256' | tail -n +2
}
for weights in int4 nvfp4 mxfp4 mxfp8; do
  keep "fitting-bf16-$weights" dequantizing "$weights"
done

# Only the plan of each, with its router: these times decide between strategies.
decode() {
  "$command" bench --backend cuda --format tsv --no-cublaslt --no-stages --tokens 1,2,4,8,16 \
    --router softmax --precision quantized --model "$@"
}
decoding() {
  decode qwen30b
  decode v3 --tp 8 | tail -n +2
  decode v4flash --tp 4 --weights mxfp4 | tail -n +2
  decode v4flash --weights mxfp4 | tail -n +2
}
keep fitting-decode decoding
