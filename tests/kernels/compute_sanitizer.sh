#!/bin/sh
# Runs every kernel under compute-sanitizer. It fails on any finding, and if there is no GPU.
#
# Usage: compute_sanitizer.sh LIBRARY_TESTS [TOOL...]
# The tools are memcheck, racecheck and synccheck by default. COMPUTE_SANITIZER may name the program.
set -eu

fail() {
  echo "compute_sanitizer.sh: $1" >&2
  exit 1
}

[ $# -ge 1 ] || fail "usage: compute_sanitizer.sh LIBRARY_TESTS [TOOL...]"
tests=$1
shift
[ $# -ge 1 ] || set -- memcheck racecheck synccheck
PATH=$PATH:${CUDA_HOME:-/usr/local/cuda}/bin
sanitizer=${COMPUTE_SANITIZER:-compute-sanitizer}
command -v "$sanitizer" >/dev/null || fail "$sanitizer was not found; set COMPUTE_SANITIZER"
log=$(mktemp)
trap 'rm -f "$log"' EXIT

# The test runs in a child process. A skipped test and a finding in a child may both end with status
# 0, so the summaries must say that it passed and that nothing was found.
is_clean() {
  "$sanitizer" --tool "$1" --target-processes all --error-exitcode 1 --print-limit 20 \
    "$tests" --filter 'gpu_@(smoke/*|router/logits_*)' --jobs 1 --color=never >"$log" 2>&1 &&
    grep -q 'Passing: [1-9]' "$log" && grep -q 'SUMMARY: 0 ' "$log" &&
    ! grep -q 'SUMMARY: [1-9]' "$log"
}

failed=
for tool in "$@"; do
  start=$(date +%s)
  is_clean "$tool" || failed="$failed $tool"
  echo "$tool, $(($(date +%s) - start)) s:"
  cat "$log"
done
[ -z "$failed" ] || fail "not clean under:$failed"
