# Writes one wgmma wrapper for each N to OUTPUT. PTX wants every accumulator register spelled out.
set(text "// Made by cmake/generate_wgmma.cmake.\n")
foreach(n RANGE 8 128 8)
  math(EXPR count "${n} / 2")
  math(EXPR last "${count} - 1")
  math(EXPR b "${count} + 1")
  math(EXPR accumulate "${count} + 2")
  set(registers "")
  set(operands "")
  foreach(i RANGE ${last})
    list(APPEND registers "%${i}")
    list(APPEND operands "\"+f\"(d[${i}])")
  endforeach()
  list(JOIN registers ", " registers)
  list(JOIN operands ", " operands)
  string(APPEND text "
MG_DEVICE void wgmma_e4m3(float (&d)[${count}], uint64_t a, uint64_t b, int accumulate) {
  asm volatile(\"{ .reg .pred p; setp.ne.b32 p, %${accumulate}, 0;\"
               \"wgmma.mma_async.sync.aligned.m64n${n}k32.f32.e4m3.e4m3\"
               \" {${registers}}, %${count}, %${b}, p, 1, 1; }\"
               : ${operands}
               : \"l\"(a), \"l\"(b), \"r\"(accumulate));
}
")
endforeach()
file(WRITE "${OUTPUT}" "${text}")
