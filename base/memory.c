/* base/memory.c: reading the memory limit from the kernel's control groups, in both their versions. */
#include "base/memory.h"

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"

#define BUFFER_BYTES (768 * MIB) /* What a backlog takes at their full size. */
#define AMPLE_BYTES (1280 * MIB) /* That, and some page cache. */
#define SHRINK_MAX 16
#define LISTING_BYTES_MAX (64 * KIB)

static const struct {
    const char *controller; /* As /proc/self/cgroup spells it, before the group's path. */
    const char *mount, *file;
} limits[] = {{":memory:", "/sys/fs/cgroup/memory", "memory.limit_in_bytes"},
              {"0::", "/sys/fs/cgroup", "memory.max"},
              {"0::", "/sys/fs/cgroup", "memory.high"}};

static size_t read_limit(const char *path)
{
    buf text = {0};
    errinfo absent;
    size_t bytes = file_read(path, KIB, &text, &absent) ? strtoull(buf_text(&text), NULL, 10) : 0;
    buf_free(&text);
    return bytes ? bytes : SIZE_MAX; /* No limit is spelled "max". */
}

size_t memory_cgroup_limit(const char *root)
{
    buf path = {0}, listing = {0};
    errinfo absent;
    size_t lowest = SIZE_MAX;
    buf_printf(&path, "%s/proc/self/cgroup", root);
    bool listed = file_read(path.ptr, LISTING_BYTES_MAX, &listing, &absent);
    for (size_t i = 0; listed && i < COUNT_OF(limits); i++) {
        const char *group = strstr(buf_text(&listing), limits[i].controller);
        if (!group)
            continue;
        group += strlen(limits[i].controller);
        /* A container may see its own group at the mount point, under the name that it has on the host. */
        for (const char *end = strchrnul(group, '\n'); end; end = memrchr(group, '/', (size_t)(end - group))) {
            path.len = 0;
            buf_printf(&path, "%s%s%.*s/%s", root, limits[i].mount, (int)(end - group), group, limits[i].file);
            size_t bytes = read_limit(path.ptr);
            lowest = SMALLER(lowest, bytes);
        }
    }
    buf_free(&path);
    buf_free(&listing);
    return lowest;
}

static size_t allowed_bytes;

static void find_allowed_bytes(void)
{
    size_t machine = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE), group = memory_cgroup_limit("");
    allowed_bytes = LARGER(SMALLER(machine, group), AMPLE_BYTES / SHRINK_MAX);
}

size_t memory_scaled(size_t ample)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_allowed_bytes);
    return ample * (SMALLER(allowed_bytes, AMPLE_BYTES) / MIB) / (AMPLE_BYTES / MIB);
}

size_t memory_for_cache(void)
{
    size_t buffers = memory_scaled(BUFFER_BYTES);
    return allowed_bytes - buffers;
}
