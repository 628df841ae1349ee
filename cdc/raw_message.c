/* cdc/raw_message.c: encoding and decoding raw messages. */
#include "cdc/raw_message.h"

#include "base/row.h"

void raw_message_add_header(header h, buf *out)
{
    row_add_bytes(out, h.name);
    row_add_optional(out, h.value);
}

void raw_message_write(const raw_message *m, buf *out)
{
    row_add_bytes(out, m->topic);
    row_add_int(out, m->partition);
    row_add_optional(out, m->message.key);
    row_add_optional(out, m->message.value);
    for (size_t i = 0; i < m->message.header_count; i++)
        raw_message_add_header(m->message.headers[i], out);
}

raw_message raw_message_read(slice row, buf *headers)
{
    raw_message m = {.topic = row_next_optional(&row)};
    m.partition = (int32_t)row_next(&row).i;
    m.message.key = row_next_optional(&row);
    m.message.value = row_next_optional(&row);
    for (headers->len = 0; row.len;) {
        slice name = row_next_optional(&row);
        BUF_PUSH(headers, header) = (header){name, row_next_optional(&row)};
    }
    m.message.headers = BUF_ITEMS(headers, header);
    m.message.header_count = BUF_COUNT(headers, header);
    return m;
}
