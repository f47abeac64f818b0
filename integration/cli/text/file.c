#include "text/file.h"

#include <errno.h>
#include <iconv.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_FILE_BYTES = 16 << 20 };

/* Line ends, no-break spaces, and invisible marks. Nothing grows. */
static const char *const PLAIN_FORMS[][2] = {{"\r\n", "\n"},  {"\r", "\n"},   {"\u00a0", " "},
                                             {"\u202f", " "}, {"\u200b", ""}, {"\ufeff", ""},
                                             {"\x1a", ""}};

static void replace_all(char *text, const char *from, const char *to) {
  char *out = text;
  for (const char *found; (found = strstr(text, from)); text += strlen(from)) {
    while (text < found)
      *out++ = *text++;
    out = mempcpy(out, to, strlen(to));
  }
  memmove(out, text, strlen(text) + 1);
}

static iconv_t open_decoder(const char *encoding) {
  iconv_t decoder = iconv_open("UTF-8", encoding);
  if ((intptr_t)decoder == -1)
    die("the C library's iconv cannot read %s: %s", encoding, strerror(errno));
  return decoder;
}

char *decode_text(const char *source, const unsigned char *bytes, size_t size,
                  struct failure *failure) {
  const bool wide =
      size >= 2 && (memcmp(bytes, "\xff\xfe", 2) == 0 || memcmp(bytes, "\xfe\xff", 2) == 0);
  iconv_t unicode = open_decoder(wide ? "UTF-16" : "UTF-8"), latin1 = open_decoder("ISO-8859-1");
  size_t room = 2 * size; /* Latin-1 grows the most. */
  char *in = (char *)bytes, *text = allocate_array((int64_t)room + 1, 1), *out = text;
  /* A byte that is not Unicode is Latin-1, as Windows spreadsheets write it. */
  for (; iconv(unicode, &in, &size, &out, &room) == (size_t)-1; size--)
    iconv(latin1, &in, &(size_t){1}, &out, &room);
  iconv_close(unicode);
  iconv_close(latin1);
  if (strlen(text) < (size_t)(out - text)) {
    describe_failure(failure, "%s is not text; save the sheet as CSV, or name a config.json",
                     source);
    free(text);
    return NULL;
  }
  for (int i = 0; i < LENGTH_OF(PLAIN_FORMS); i++)
    replace_all(text, PLAIN_FORMS[i][0], PLAIN_FORMS[i][1]);
  return text;
}

const char *file_label(const char *path) {
  return strcmp(path, "-") == 0 ? "standard input" : path;
}

char *read_text(const char *path, struct failure *failure) {
  FILE *file = strcmp(path, "-") == 0 ? stdin : fopen(path, "rb");
  if (!file) {
    describe_failure(failure, "cannot open %s: %s", path, strerror(errno));
    return NULL;
  }
  unsigned char *bytes = allocate_array(MAX_FILE_BYTES + 1, 1);
  const size_t size = fread(bytes, 1, MAX_FILE_BYTES + 1, file);
  char *text = NULL;
  if (ferror(file))
    describe_failure(failure, "cannot read %s: %s", file_label(path), strerror(errno));
  else if (size > MAX_FILE_BYTES)
    describe_failure(failure, "%s is too large: the most is %d MB", file_label(path),
                     MAX_FILE_BYTES >> 20);
  else
    text = decode_text(file_label(path), bytes, size, failure);
  fclose(file);
  free(bytes);
  return text;
}
