/* join/stored.c: encoding and decoding stored rows. */
#include "join/stored.h"

void stored_write(const stored_row *row, buf *out)
{
    bool patched = row->incomplete || row->borrowed.len;
    row_add_int(out, 2 * (wide)row->lane + patched);
    row_add_int(out, row->position);
    if (patched) {
        row_add_int(out, row->link);
        row_add_bytes(out, row->borrowed);
        row_add_int(out, row->incomplete);
    }
    buf_add(out, row->fields);
}

stored_row stored_read(slice stored)
{
    wide head = row_next(&stored).i;
    stored_row row = {.lane = (uint32_t)(head >> 1), .position = row_next(&stored).i};
    if (head & 1) {
        row.link = (uint64_t)row_next(&stored).i;
        row.borrowed = row_next(&stored).s;
        row.incomplete = row_next(&stored).i;
    }
    row.fields = stored;
    return row;
}

bool fields_lack(slice fields, const bool *columns)
{
    for (size_t i = 0; fields.len; i++)
        if (row_next_field(&fields).ptr[0] == FIELD_UNAVAILABLE && (!columns || columns[i]))
            return true;
    return false;
}
