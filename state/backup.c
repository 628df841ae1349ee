/* state/backup.c: copying a state while a job commits to it.
 *
 * The notes go first, then the database, then the outbox, so that each points only at what the later ones hold. The
 * pin keeps the outbox's segments meanwhile, and opening the copy cuts off those of later commits. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "state/internal.h"

bool state_is_pinned(state *s)
{
    if (flock(s->pin_fd, LOCK_EX | LOCK_NB) != 0)
        return errno == EWOULDBLOCK;
    flock(s->pin_fd, LOCK_UN);
    return false;
}

static bool copy_contents(int from, int to)
{
    ssize_t copied;
    do
        copied = sendfile(to, from, NULL, 64 * MIB);
    while (copied > 0);
    return copied == 0 && fsync(to) == 0;
}

static bool copy_file(const char *from_path, const char *to_path, errinfo *err)
{
    int from = open(from_path, O_RDONLY | O_CLOEXEC);
    if (from < 0) /* A segment of a commit that was given up. */
        return errno == ENOENT || fail_file(err, "read", from_path);
    int to = open(to_path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    bool ok = (to >= 0 && copy_contents(from, to)) || fail_file(err, "write", to_path);
    close(from);
    if (to >= 0)
        close(to);
    return ok;
}

static bool copy_files(const char *from, const char *pattern, const char *to, arena *a, errinfo *err)
{
    struct dirent **files;
    int count = scandir(from, &files, NULL, alphasort);
    if (count < 0)
        return fail_file(err, "list", from);
    bool ok = file_make_dirs(to, 0700, err);
    for (int i = 0; i < count; i++) {
        const char *name = files[i]->d_name;
        if (ok && fnmatch(pattern, name, FNM_PERIOD) == 0)
            ok = copy_file(arena_printf(a, "%s/%s", from, name), arena_printf(a, "%s/%s", to, name), err);
        free(files[i]);
    }
    free(files);
    return ok && file_sync_dir(to, err);
}

static bool copy_database(state *s, const char *dir, errinfo *err)
{
    const char *path = arena_printf(&s->arena, "%s/data.mdb", dir);
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return fail_file(err, "create", path);
    int code = mdb_env_copyfd2(s->env, fd, MDB_CP_COMPACT);
    if (code > 0)
        errno = code;
    if (code < 0)
        state_error(s, code, err);
    bool ok = code >= 0 && ((code == 0 && fsync(fd) == 0) || fail_file(err, "write", path));
    close(fd);
    return ok;
}

static bool copy_state(state *s, const char *to, errinfo *err)
{
    arena *a = &s->arena;
    bool ok = (flock(s->pin_fd, LOCK_SH) == 0 || fail_file(err, "lock", s->dir)) &&
              copy_files(s->dir, "*.note", to, a, err) && copy_database(s, to, err) &&
              copy_files(arena_printf(a, "%s/outbox", s->dir), "*", arena_printf(a, "%s/outbox", to), a, err);
    flock(s->pin_fd, LOCK_UN);
    state *copy = ok ? state_open(to, STATE_EXISTING, err) : NULL;
    state_close(copy);
    return copy && file_sync_dir(to, err);
}

bool state_backup(state *s, const char *destination, errinfo *err)
{
    slice name = slice_of(destination);
    while (name.len > 1 && name.ptr[name.len - 1] == '/')
        name.len--;
    const char *path = arena_text(&s->arena, name);
    if (access(path, F_OK) == 0)
        return fail(err, ERR_USAGE, "Name a directory that does not exist yet.", "\"%s\" exists already", path);
    char *partial = arena_printf(&s->arena, "%s.partial-XXXXXX", path);
    if (!mkdtemp(partial))
        return fail_file(err, "create", path);
    if (copy_state(s, partial, err) && (rename(partial, path) == 0 || fail_file(err, "create", path)))
        return file_sync_dir(arena_printf(&s->arena, "%s/..", path), err);
    file_remove_tree(partial);
    return false;
}
