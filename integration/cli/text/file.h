/* Text files, as editors and spreadsheets save them. */
#ifndef CLI_TEXT_FILE_H
#define CLI_TEXT_FILE_H

#include "text/console.h"

/* Turns UTF-8, UTF-16 (with a byte order mark) or Latin-1 into a UTF-8 string with "\n" line ends,
 * plain spaces and no byte order mark. The caller frees it. NULL if the bytes are not text. */
char *decode_text(const unsigned char *bytes, size_t size);

/* Passes a file's bytes to the caller, who frees them even on failure. "-" is standard input. */
bool read_file(const char *path, unsigned char **bytes, size_t *size, struct failure *failure);
const char *file_label(const char *path);

#endif
