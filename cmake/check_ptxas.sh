#!/bin/sh
# Runs an nvcc command, and fails it if ptxas spilled registers, serialised wgmma or ignored
# setmaxnreg. All three leave a kernel correct but slow, so no test would notice.
report=$("$@" -Xptxas --verbose 2>&1)
status=$?
faults='[1-9][0-9]* bytes (spill|stack frame)|Potential Performance Loss|setmaxnreg ignored'
if [ "$status" -ne 0 ]; then
  printf '%s\n' "$report" >&2
  exit "$status"
fi
if printf '%s\n' "$report" | grep -E -B1 "$faults" >&2; then
  echo "error: a tuned kernel spills registers or has its wgmma serialised (see above)" >&2
  # Without its object file, the next build cannot take this one for a success.
  while [ "$#" -gt 1 ]; do
    [ "$1" = -o ] && rm -f "$2"
    shift
  done
  exit 1
fi
