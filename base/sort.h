/* base/sort.h: a stable radix sort for keys (base/key.h), none of which is a proper prefix of another. */
#pragma once
#include "base/buf.h"

/* Each of the `count` items is `stride` bytes and starts with its key, a slice. Gives their indexes in key order,
 * held in `work`. */
const uint32_t *sort_by_key(const void *items, size_t stride, size_t count, buf *work);
