/* base/arena.c: blocks that double up to a cap, so that small arenas stay small. */
#include "base/arena.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#define BLOCK_BYTES_MIN (2 * KIB)
#define BLOCK_BYTES_MAX (256 * KIB)

struct arena_block {
    arena_block *older;
    size_t size;
    char data[];
};

void *arena_alloc_slow(arena *a, size_t size)
{
    arena_block *block = a->spare;
    if (block && block->size >= size) {
        a->spare = block->older;
    } else {
        size_t usual = SMALLER(LARGER(a->bytes, BLOCK_BYTES_MIN), BLOCK_BYTES_MAX);
        block = must_realloc(NULL, sizeof *block + LARGER(size, usual));
        block->size = LARGER(size, usual);
    }
    block->older = a->used;
    a->used = block;
    a->bytes += block->size;
    a->next = block->data + size;
    a->end = block->data + block->size;
    return block->data;
}

void *arena_grow(arena *a, const void *items, size_t count, size_t size)
{
    bool full = (count & (count - 1)) == 0; /* Capacity is the next power of two. */
    if (!full)
        return (void *)items;
    void *larger = arena_alloc(a, LARGER(count * 2, 1) * size);
    return count ? memcpy(larger, items, count * size) : larger;
}

char *arena_text(arena *a, slice s)
{
    char *text = arena_alloc(a, s.len + 1);
    if (s.len)
        memcpy(text, s.ptr, s.len);
    text[s.len] = '\0';
    return text;
}

char *arena_printf(arena *a, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, args) + 1;
    va_end(args);
    char *text = arena_alloc(a, size);
    va_start(args, format);
    vsnprintf(text, size, format, args);
    va_end(args);
    return text;
}

static void free_blocks(arena_block *block)
{
    while (block) {
        arena_block *older = block->older;
        free(block);
        block = older;
    }
}

void arena_reset(arena *a)
{
    /* Spare blocks that this round did not need go, so that one large round does not hold memory for ever. */
    free_blocks(a->spare);
    arena_block *spare = NULL;
    for (arena_block *block = a->used, *older; block; block = older) {
        older = block->older;
        if (block->size > BLOCK_BYTES_MAX) {
            free(block);
        } else {
            block->older = spare;
            spare = block;
        }
    }
    *a = (arena){.spare = spare};
}

void arena_free(arena *a)
{
    free_blocks(a->used);
    free_blocks(a->spare);
    *a = (arena){0};
}
