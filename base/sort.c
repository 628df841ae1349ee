/* base/sort.c: sorts eight bytes of each key at a time, so that the passes never follow a pointer. */
#include "base/sort.h"

#define INSERTION_SORT_MAX 24
#define DIGIT_BITS 11
#define WORD_BYTES sizeof(uint64_t)

typedef struct {
    uint64_t word; /* The key's bytes at the depth being sorted, big-endian. */
    uint32_t index;
} __attribute__((packed, aligned(4))) ranked;

typedef struct {
    const char *items;
    size_t stride;
} keys;

static slice key_at(keys k, size_t index)
{
    return *(const slice *)(const void *)(k.items + index * k.stride);
}

static void insertion_sort(keys k, ranked *items, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        ranked moving = items[i];
        size_t j = i;
        for (; j > 0 && slice_compare(key_at(k, items[j - 1].index), key_at(k, moving.index)) > 0; j--)
            items[j] = items[j - 1];
        items[j] = moving;
    }
}

/* Least significant digit first, over only the bits in which some words differ. */
static void sort_words(ranked *items, ranked *spare, size_t count, uint64_t varying)
{
    int bits = count < 4096 ? 7 : DIGIT_BITS;
    uint64_t mask = ((uint64_t)1 << bits) - 1;
    ranked *from = items, *to = spare;
    while (varying) {
        int shift = __builtin_ctzll(varying);
        varying &= ~(mask << shift);
        uint32_t starts[1 << DIGIT_BITS];
        memset(starts, 0, (mask + 1) * sizeof *starts);
        for (size_t i = 0; i < count; i++)
            starts[from[i].word >> shift & mask]++;
        for (uint32_t digit = 0, total = 0; digit <= mask; digit++) {
            total += starts[digit];
            starts[digit] = total - starts[digit];
        }
        for (size_t i = 0; i < count; i++)
            to[starts[from[i].word >> shift & mask]++] = from[i];
        ranked *sorted = to;
        to = from;
        from = sorted;
    }
    if (from != items)
        memcpy(items, from, count * sizeof *items);
}

static void sort_from(keys k, ranked *items, ranked *spare, size_t count, size_t depth)
{
    if (count <= INSERTION_SORT_MAX) {
        insertion_sort(k, items, count);
        return;
    }
    uint64_t varying = 0;
    bool longer = false, sorted = true;
    for (size_t i = 0; i < count; i++) {
        if (i + 2 * PREFETCH_STEP < count) {
            prefetch(k.items + items[i + 2 * PREFETCH_STEP].index * k.stride);
            prefetch(key_at(k, items[i + PREFETCH_STEP].index).ptr);
        }
        slice key = key_at(k, items[i].index);
        items[i].word = slice_word(key, depth);
        varying |= items[i].word ^ items[0].word;
        longer |= key.len > depth + WORD_BYTES;
        sorted &= i == 0 || items[i - 1].word <= items[i].word;
    }
    if (!sorted)
        sort_words(items, spare, count, varying);
    for (size_t start = 0, end; longer && start < count; start = end) {
        for (end = start + 1; end < count && items[end].word == items[start].word;)
            end++;
        sort_from(k, items + start, spare, end - start, depth + WORD_BYTES);
    }
}

const uint32_t *sort_by_key(const void *items, size_t stride, size_t count, buf *work)
{
    CHECK(count <= UINT32_MAX);
    work->len = 0;
    ranked *ranks = (ranked *)(void *)buf_reserve(work, 2 * count * sizeof(ranked)), *spare = ranks + count;
    for (size_t i = 0; i < count; i++)
        ranks[i].index = (uint32_t)i;
    sort_from((keys){items, stride}, ranks, spare, count, 0);
    uint32_t *order = (uint32_t *)(void *)spare;
    for (size_t i = 0; i < count; i++)
        order[i] = ranks[i].index;
    return order;
}
