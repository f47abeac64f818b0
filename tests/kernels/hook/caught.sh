#!/bin/sh
# Validation passes with the plain library, and names the flipped bit's place with the hooked one.
# Takes the command, and the folder of the hooked library. Exits with 77 if there is no GPU.
command=$1
validate() { "$command" validate --backend cuda --m 16 --n 64 --k 128 --experts 1 --config kernel=simt 2>&1; }
fail() {
  printf '%s\n%s\n' "$1" "$report"
  exit 1
}

if ! report=$(validate); then
  case $report in
  *"no usable GPU"*) echo "skipped: no GPU" && exit 77 ;;
  *) fail "validation fails without the hook:" ;;
  esac
fi
report=$(LD_LIBRARY_PATH=$2 validate) && fail "validation missed the flipped bit:"
case $report in
*"row 5, column 7"*) echo "the flipped bit was caught" ;;
*) fail "validation named another place:" ;;
esac
