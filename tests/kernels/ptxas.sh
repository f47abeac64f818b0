#!/bin/sh
# The build's check of ptxas passes a good kernel, and fails one that spills or serialises wgmma.
# Usage: ptxas.sh NVCC GENERATED_INCLUDE_DIR
set -eu
root=$(cd "$(dirname "$0")/../.." && pwd)
object=$(mktemp)
trap 'rm -f "$object" "$object.log"' EXIT
nvcc=$1
generated=$2

compile() {
  "$root/cmake/check_ptxas.sh" "$nvcc" -std=c++17 -I"$root" -I"$generated" "$@" \
    -gencode=arch=compute_90a,code=sm_90a -cubin "$root/tests/kernels/ptxas_sample.cu" \
    -o "$object" 2>"$object.log"
}

expect_refusal() {
  if compile "$1" || [ -e "$object" ] || ! grep -q "$2" "$object.log"; then
    echo "$1 was not refused for \"$2\":"
    cat "$object.log"
    exit 1
  fi
}

compile || { cat "$object.log" && exit 1; }
expect_refusal -DSPILL 'bytes spill'
expect_refusal -DSERIALISE 'serialized'
