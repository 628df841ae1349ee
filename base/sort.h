/* base/sort.h: a stable radix sort for keys (base/key.h), none of which is a proper prefix of another. */
#pragma once
#include "base/buf.h"

/* The eight bytes of a key from `depth` on, padded with zeros, as a number that sorts as they do. */
static inline uint64_t slice_word(slice key, size_t depth)
{
    uint64_t word = 0;
    if (depth + sizeof word <= key.len) {
        memcpy(&word, key.ptr + depth, sizeof word);
        return __builtin_bswap64(word);
    }
    for (size_t i = depth; i < key.len; i++)
        word |= (uint64_t)(uint8_t)key.ptr[i] << (56 - 8 * (i - depth));
    return word;
}

/* Each of the `count` items is `stride` bytes and starts with its key, a slice. Gives their indexes in key order,
 * held in `work`. */
const uint32_t *sort_by_key(const void *items, size_t stride, size_t count, buf *work);

/* For a loop over `order` that is at `i`: starts loading the items that it will reach shortly, their keys, and what
 * lies right after those. */
static inline void sort_prefetch(const void *items, size_t stride, const uint32_t *order, size_t i, size_t count)
{
    if (i + 3 * PREFETCH_STEP >= count)
        return;
    prefetch_bytes((slice){(const char *)items + order[i + 3 * PREFETCH_STEP] * stride, stride});
    const slice *key = (const void *)((const char *)items + order[i + 2 * PREFETCH_STEP] * stride);
    prefetch(key->ptr);
    prefetch(key->ptr + 64);
}
