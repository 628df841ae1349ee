/* base/histogram.h: durations counted in buckets that double. The owner does any locking. */
#pragma once
#include "base/base.h"

#define HISTOGRAM_BUCKETS 20

typedef struct {
    uint64_t buckets[HISTOGRAM_BUCKETS]; /* Not cumulative; the last one has no upper bound. */
    uint64_t count, sum_us;
} histogram;

static inline int64_t histogram_bound_us(size_t bucket)
{
    return (int64_t)125 << bucket;
}

static inline void histogram_add(histogram *h, int64_t duration_us)
{
    size_t bucket = 0;
    while (bucket + 1 < HISTOGRAM_BUCKETS && duration_us > histogram_bound_us(bucket))
        bucket++;
    h->buckets[bucket]++;
    h->count++;
    h->sum_us += (uint64_t)duration_us;
}

static inline void histogram_merge(histogram *into, const histogram *from)
{
    for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++)
        into->buckets[i] += from->buckets[i];
    into->count += from->count;
    into->sum_us += from->sum_us;
}
