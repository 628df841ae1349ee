/* cdc/row_seek.h: reading a row's columns in any order, in one pass where they ascend. */
#pragma once
#include "base/row.h"

/* Start with `*rest` as the whole row and `*next` as 0. */
static inline value row_seek(slice row, slice *rest, size_t *next, size_t column)
{
    if (column < *next) {
        *rest = row;
        *next = 0;
    }
    for (; *next < column; ++*next)
        row_next_field(rest);
    ++*next;
    return row_next(rest);
}
