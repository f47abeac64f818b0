#!/bin/sh
# Installs a build into a temporary prefix, and uses it from there as another project would.
#
# Usage: installed.sh BUILD_DIR
# CMAKE, CC and CXX may name the tools.
set -eu

build=$1
cmake=${CMAKE:-cmake}
cc=${CC:-cc}
cxx=${CXX:-c++}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
prefix=$scratch/prefix

fail() {
  echo "installed.sh: $1" >&2
  exit 1
}

pkg() {
  PKG_CONFIG_PATH=$(dirname "$(find "$prefix" -name moegemm.pc)") pkg-config "$@" moegemm
}

# pkg-config prints several flags, which have to be split into words.
# shellcheck disable=SC2046
compile() {
  "$@" -Wall -Wextra -pedantic -Werror $(pkg --cflags)
}

host_builds_with_cmake() {
  "$cmake" -S host -B host-build -DCMAKE_PREFIX_PATH="$prefix" -DCMAKE_C_COMPILER="$cc"
  "$cmake" --build host-build
  host-build/host
}

host_builds_with_pkg_config() {
  compile "$cc" -std=c11 host/host.c -o host-by-pkg-config -ldl
  ./host-by-pkg-config "$library"
}

# shellcheck disable=SC2046
header_serves_c99_and_cxx() {
  printf '%s\n' '#include <moegemm.h>' \
    'int main(void) { return !moegemm_get_api(MOEGEMM_API_MAJOR); }' >linked.c
  cp linked.c linked.cpp
  compile "$cc" -std=c99 linked.c -o linked-c $(pkg --libs)
  compile "$cxx" -std=c++11 linked.cpp -o linked-cxx $(pkg --libs)
  LD_LIBRARY_PATH=$libdir ./linked-c
  LD_LIBRARY_PATH=$libdir ./linked-cxx
}

library_exports_one_symbol() {
  # Type A marks a symbol version, which is no export.
  exported=$(nm -D --defined-only "$library" | awk '$2 != "A" { sub(/@.*/, "", $3); print $3 }')
  [ "$exported" = moegemm_get_api ] || fail "the library exports: $exported"
}

nothing_needs_cuda_to_load() {
  if readelf -d "$library" "$prefix/bin/moegemm" | grep 'NEEDED.*libcu'; then
    fail "a CUDA library is linked dynamically"
  fi
}

command_finds_its_library() {
  "$prefix/bin/moegemm" validate --backend cpu --only v4pro-w13-few
}

"$cmake" --install "$build" --prefix "$prefix"
cp -R "$(dirname "$0")/../../integration/host" "$scratch/host"
cd "$scratch"
unset LD_LIBRARY_PATH
libdir=$(pkg --variable=libdir)
library=$libdir/libmoegemm.so

host_builds_with_cmake
host_builds_with_pkg_config
header_serves_c99_and_cxx
library_exports_one_symbol
nothing_needs_cuda_to_load
command_finds_its_library
