/* Text files, as editors and spreadsheets save them. */
#ifndef CLI_TEXT_FILE_H
#define CLI_TEXT_FILE_H

#include "text/console.h"

/* Turns UTF-8, UTF-16 (with a byte order mark) or Latin-1 into a UTF-8 string with "\n" line ends,
 * plain spaces and no byte order mark. The caller frees it. NULL if the bytes are not text. */
char *decode_text(const char *source, const unsigned char *bytes, size_t size,
                  struct failure *failure);

/* That, of a file of at most 16 MB. The path "-" is standard input. NULL on failure. */
char *read_text(const char *path, struct failure *failure);
const char *file_label(const char *path);

#endif
