#include "moe/files.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum { NEW_FILE_MODE = 0666, SUFFIX_BYTES = 24 };

static bool read_open_file(int file, mg_text *text, mg_reason *why) {
  struct stat facts;
  if (fstat(file, &facts) || !S_ISREG(facts.st_mode))
    return mg_refuse(why, "it is not a regular file");
  if (facts.st_size > MG_MAX_FILE_BYTES)
    return mg_refuse(why, "it has %lld bytes; at most %d are allowed", (long long)facts.st_size,
                     MG_MAX_FILE_BYTES);
  const size_t length = (size_t)facts.st_size;
  char *data = calloc(length + 1, 1);
  if (!data || read(file, data, length) != facts.st_size) {
    free(data);
    return mg_refuse(why, "it could not be read whole");
  }
  *text = (mg_text){data, length};
  return true;
}

bool mg_read_file(const char *path, mg_text *text, mg_reason *why) {
  const int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* A FIFO must not block. */
  if (file < 0)
    return mg_refuse(why, "cannot open it: %s", strerror(errno));
  const bool complete = read_open_file(file, text, why);
  close(file);
  return complete;
}

static bool write_all(int file, const mg_text *text) {
  for (size_t done = 0; done < text->length;) {
    const ssize_t written = write(file, text->data + done, text->length - done);
    if (written < 0 && errno != EINTR)
      return false;
    done += written < 0 ? 0 : (size_t)written;
  }
  return fsync(file) == 0;
}

/* Under the first name that no file has. */
static int create_draft(const char *path, char name[PATH_MAX + SUFFIX_BYTES]) {
  for (unsigned number = 0;; number++) {
    (void)snprintf(name, PATH_MAX + SUFFIX_BYTES, "%s.draft%u", path, number);
    const int file = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, NEW_FILE_MODE);
    if (file >= 0 || errno != EEXIST)
      return file;
  }
}

static bool replace_file(const char *path, const mg_text *text, mg_reason *why) {
  if (text->length > MG_MAX_FILE_BYTES)
    return mg_refuse(why, "it would grow past %d bytes", MG_MAX_FILE_BYTES);
  char draft[PATH_MAX + SUFFIX_BYTES];
  const int file = create_draft(path, draft);
  if (file < 0)
    return mg_refuse(why, "cannot create its draft: %s", strerror(errno));
  struct stat old;
  const bool replaced = (stat(path, &old) || !fchmod(file, old.st_mode & ACCESSPERMS)) &&
                        write_all(file, text) && !rename(draft, path);
  if (!replaced) {
    mg_say(why, "cannot write it: %s", strerror(errno));
    unlink(draft);
  }
  close(file);
  return replaced;
}

static bool update_locked(const char *path, mg_update update, const void *context, mg_reason *why) {
  mg_text current = {0};
  mg_text updated = {0};
  const bool is_new = access(path, F_OK) && errno == ENOENT;
  const bool done = (is_new || mg_read_file(path, &current, why)) &&
                    update(&current, context, &updated, why) && replace_file(path, &updated, why);
  free(current.data);
  free(updated.data);
  return done;
}

static int lock_exclusively(int file) {
  int failed = 0;
  do
    failed = flock(file, LOCK_EX);
  while (failed && errno == EINTR);
  return failed;
}

bool mg_update_file(const char *path, mg_update update, const void *context, mg_reason *why) {
  char target[PATH_MAX]; /* Behind symbolic links, which a rename would replace. */
  if (!realpath(path, target) && snprintf(target, sizeof target, "%s", path) >= PATH_MAX)
    return mg_refuse(why, "its path is too long");
  char lock_path[PATH_MAX + SUFFIX_BYTES];
  (void)snprintf(lock_path, sizeof lock_path, "%s.lock", target);
  const int lock = open(lock_path, O_RDWR | O_CREAT | O_CLOEXEC, NEW_FILE_MODE);
  if (lock < 0)
    return mg_refuse(why, "cannot write beside it: %s", strerror(errno));
  const bool done = lock_exclusively(lock) ? mg_refuse(why, "cannot lock it: %s", strerror(errno))
                                           : update_locked(target, update, context, why);
  close(lock);
  return done;
}
