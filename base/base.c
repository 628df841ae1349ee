/* base/base.c: the two ways in which the process aborts: a broken invariant, and no memory. */
#include "base/base.h"

#include <stdio.h>
#include <stdlib.h>

void check_failed(const char *condition, const char *file, int line)
{
    fprintf(stderr, "cdcjoin: internal error at %s:%d: %s. Committed state is safe; please report this.\n", file, line,
            condition);
    abort();
}

static void *allocated(void *memory)
{
    if (!memory) {
        fputs("cdcjoin: out of memory. Committed state is safe; give the process more memory.\n", stderr);
        abort();
    }
    return memory;
}

void *must_calloc(size_t count, size_t size)
{
    return allocated(calloc(LARGER(count, 1), LARGER(size, 1)));
}

void *must_realloc(void *old, size_t size)
{
    return allocated(realloc(old, LARGER(size, 1)));
}

char *must_strdup(const char *text)
{
    return allocated(strdup(text));
}
