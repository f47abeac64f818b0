#!/bin/sh
# Under a driver of CUDA 11.8, the command names that version and the toolkit's.
# Usage: old_driver.sh COMMAND CC TOOLKIT_VERSION
set -eu
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT

echo 'int cuDriverGetVersion(int *version) { *version = 11080; return 0; }' |
  "$2" -shared -fPIC -x c - -o "$folder/libcuda.so.1"
report=$(LD_LIBRARY_PATH=$folder "$1" info --backend cuda 2>&1) && exit 1
echo "$report"
echo "$report" | grep -qF "supports CUDA 11.8, but this library was built with CUDA $3"
