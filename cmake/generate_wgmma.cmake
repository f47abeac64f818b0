# Writes the wgmma wrappers for each N to OUTPUT. PTX wants every accumulator register spelled out.
set(text "// Made by cmake/generate_wgmma.cmake.\n")

# Sets `result` to one instruction on the `n` rows of b from `first_row` on.
function(instruction result types constraint first_row n a_in_registers)
  math(EXPR count "${n} / 2")
  set(registers "")
  set(outputs "")
  foreach(i RANGE 1 ${count})
    math(EXPR number "${i} - 1")
    math(EXPR index "${first_row} / 2 + ${number}")
    list(APPEND registers "%${number}")
    list(APPEND outputs "\"+${constraint}\"(d[${index}])")
  endforeach()
  list(JOIN registers ", " registers)
  list(JOIN outputs ", " outputs)
  foreach(i RANGE 5)
    math(EXPR in${i} "${count} + ${i}")
  endforeach()
  set(a "%${in2}")
  set(a_inputs "\"l\"(a)")
  if(a_in_registers)
    set(a "{%${in2}, %${in3}, %${in4}, %${in5}}")
    set(a_inputs "\"r\"(a[0]), \"r\"(a[1]), \"r\"(a[2]), \"r\"(a[3])")
  endif()
  set(signs "")
  set(k 32)
  if(types MATCHES "16$")
    set(signs ", 1, 1, 0")
    set(k 16)
  elseif(constraint STREQUAL "f")
    set(signs ", 1, 1")
  endif()
  math(EXPR b_units "${first_row} * 128 / 16")
  set(${result} "  asm volatile(\"{ .reg .pred p; setp.ne.b32 p, %${in0}, 0;\"
               \"wgmma.mma_async.sync.aligned.m64n${n}k${k}.${types}\"
               \" {${registers}}, ${a}, %${in1}, p${signs}; }\"
               : ${outputs}
               : \"r\"(accumulate), \"l\"(b + ${b_units}), ${a_inputs});
" PARENT_SCOPE)
endfunction()

foreach(n RANGE 8 160 8)
  math(EXPR count "${n} / 2")
  set(tail "uint64_t b, int accumulate) {\n")
  instruction(body f32.e4m3.e4m3 f 0 ${n} FALSE)
  string(APPEND text "MG_DEVICE void wgmma(float (&d)[${count}], uint64_t a, ${tail}${body}}\n")
  instruction(body f32.e4m3.e4m3 f 0 ${n} TRUE)
  string(APPEND text
         "MG_DEVICE void wgmma(float (&d)[${count}], const uint32_t (&a)[4], ${tail}${body}}\n")
  foreach(type bf16 f16)
    string(REGEX REPLACE "^f" "fp" name ${type})
    instruction(body f32.${type}.${type} f 0 ${n} TRUE)
    string(APPEND text "MG_DEVICE void wgmma_${name}(float (&d)[${count}], "
                       "const uint32_t (&a)[4], ${tail}${body}}\n")
  endforeach()

  # Above 32, INT8's N comes in steps of 16. A second instruction takes the 8 that may be left.
  math(EXPR bulk "${n} / 16 * 16")
  set(rest "")
  if(n GREATER 32 AND n GREATER bulk)
    instruction(rest s32.s8.s8 r ${bulk} 8 FALSE)
  else()
    set(bulk ${n})
  endif()
  instruction(body s32.s8.s8 r 0 ${bulk} FALSE)
  string(APPEND text
         "MG_DEVICE void wgmma(int32_t (&d)[${count}], uint64_t a, ${tail}${body}${rest}}\n")
endforeach()
file(WRITE "${OUTPUT}" "${text}")
