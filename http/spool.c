/* http/spool.c: the queue. The file is read and written outside the lock; only the writer opens or closes it. */
#include "http/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define MEMORY_BYTES_MAX (512 * KIB)
#define FREE_STEP_BYTES (32 * MIB)

void spool_init(spool *s, spool_space *space)
{
    *s = (spool){.space = space, .lock = PTHREAD_MUTEX_INITIALIZER, .file = -1};
}

static void close_file(spool *s)
{
    if (s->file < 0)
        return;
    close(s->file);
    atomic_fetch_sub(&s->space->bytes, s->file_written - s->file_freed);
    s->file = -1;
    s->file_freed = s->file_read = s->file_written = 0;
}

void spool_clear(spool *s)
{
    close_file(s);
    buf_free(&s->memory);
    s->memory_read = 0;
}

static bool file_failed(const spool *s, errinfo *err)
{
    return fail(err, ERR_RETRY, "Check the state's disk, and try again.", "could not spool a reply in \"%s\": %s",
                s->space->dir, strerror(errno));
}

static bool open_file(spool *s, errinfo *err)
{
    buf path = {0};
    buf_printf(&path, "%s/reply-XXXXXX", s->space->dir);
    buf_text(&path);
    s->file = mkostemp(path.ptr, O_CLOEXEC);
    bool ok = (s->file >= 0 && unlink(path.ptr) == 0) || file_failed(s, err);
    buf_free(&path);
    return ok;
}

/* Gives back the disk under what has been read, so that the cap is on a client's lag and not on the reply's size. */
static void free_read_part(spool *s, size_t read)
{
    size_t len = read - s->file_freed;
    if (len >= FREE_STEP_BYTES &&
        fallocate(s->file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)s->file_freed, (off_t)len) == 0) {
        s->file_freed = read;
        atomic_fetch_sub(&s->space->bytes, len);
    }
}

static bool write_file(spool *s, slice bytes, errinfo *err)
{
    struct statvfs disk;
    if (s->file < 0 && !open_file(s, err))
        return false;
    if (fstatvfs(s->file, &disk) != 0)
        return file_failed(s, err);
    if (atomic_load(&s->space->bytes) + bytes.len > SMALLER(SPOOL_BYTES_MAX, disk.f_bavail * disk.f_frsize))
        return fail(err, ERR_RETRY, "Read faster, ask for fewer rows, or page with a cursor.",
                    "replies that clients have not yet read fill the space allowed for them");
    while (bytes.len) {
        ssize_t written = write(s->file, bytes.ptr, bytes.len);
        if (written < 0)
            return file_failed(s, err);
        bytes = slice_from(bytes, (size_t)written);
        atomic_fetch_add(&s->space->bytes, (size_t)written);
        pthread_mutex_lock(&s->lock);
        s->file_written += (size_t)written;
        pthread_mutex_unlock(&s->lock);
    }
    return true;
}

bool spool_write(spool *s, slice bytes, errinfo *err)
{
    pthread_mutex_lock(&s->lock);
    size_t file_read = s->file_read, unread = s->memory.len - s->memory_read;
    bool in_memory = file_read == s->file_written && unread < MEMORY_BYTES_MAX;
    if (in_memory) {
        close_file(s);
        if (s->memory_read > unread) {
            memcpy(s->memory.ptr, s->memory.ptr + s->memory_read, unread);
            s->memory.len = unread;
            s->memory_read = 0;
        }
        buf_add(&s->memory, bytes);
    }
    pthread_mutex_unlock(&s->lock);
    if (in_memory)
        return true;
    free_read_part(s, file_read);
    return write_file(s, bytes, err);
}

ssize_t spool_read(spool *s, char *out, size_t size)
{
    pthread_mutex_lock(&s->lock);
    size_t from_memory = SMALLER(size, s->memory.len - s->memory_read);
    size_t offset = s->file_read, from_file = SMALLER(size, s->file_written - offset);
    if (from_memory)
        memcpy(out, s->memory.ptr + s->memory_read, from_memory);
    s->memory_read += from_memory;
    pthread_mutex_unlock(&s->lock);
    if (from_memory || !from_file)
        return (ssize_t)from_memory;

    ssize_t got = pread(s->file, out, from_file, (off_t)offset);
    if (got <= 0)
        return -1;
    pthread_mutex_lock(&s->lock);
    s->file_read += (size_t)got;
    pthread_mutex_unlock(&s->lock);
    return got;
}

size_t spool_unread(spool *s)
{
    pthread_mutex_lock(&s->lock);
    size_t unread = s->memory.len - s->memory_read + s->file_written - s->file_read;
    pthread_mutex_unlock(&s->lock);
    return unread;
}
