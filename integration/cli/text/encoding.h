#ifndef CLI_TEXT_ENCODING_H
#define CLI_TEXT_ENCODING_H

#include <stddef.h>

/* Turns a file in UTF-8, UTF-16 (with a byte order mark) or Latin-1 into a UTF-8 string with "\n"
 * line ends, plain spaces and no byte order mark. The caller frees it. NULL if it is not text. */
char *decode_text(const unsigned char *bytes, size_t size);

#endif
