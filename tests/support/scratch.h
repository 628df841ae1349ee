/* tests/support/scratch.h: temporary directories and seeded randomness for tests. */
#pragma once
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"

/* In memory where the system allows, since tests sync thousands of commits. Remove it with scratch_remove. */
static inline char *scratch_dir(void)
{
    char *dir =
        must_strdup(access("/dev/shm", W_OK) == 0 ? "/dev/shm/cdcjoin-test-XXXXXX" : "/tmp/cdcjoin-test-XXXXXX");
    CHECK(mkdtemp(dir));
    return dir;
}

static inline void scratch_remove(char *dir)
{
    file_remove_tree(dir);
    free(dir);
}

typedef struct {
    unsigned short state[3];
} dice;

static inline dice dice_new(unsigned seed)
{
    return (dice){{0x330E, (unsigned short)seed, (unsigned short)(seed >> 16)}};
}

/* From 0 to sides - 1. */
static inline int roll(dice *d, int sides)
{
    return (int)(erand48(d->state) * sides);
}
