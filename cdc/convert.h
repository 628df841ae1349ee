/* cdc/convert.h: from a value as a record spells it to the declared SQL type, the same for every format. */
#pragma once
#include "cdc/codec.h"
#include "cdc/placeholder.h"

/* How a string with no schema spells a number. */
typedef enum { DECIMALS_BASE64, DECIMALS_STRING, DECIMALS_UNKNOWN } decimal_encoding;

/* How a column's numbers have been spelled since the start, which tells a word from base64 that looks like one. */
typedef enum { SHOWN_NOTHING, SHOWN_NUMBER, SHOWN_BASE64 } shown_spelling;

typedef struct {
    const char *prefix; /* Of the options that messages name. */
    int64_t time_unit;  /* In nanoseconds; 0 leaves it to the declared precision. */
    decimal_encoding decimals;
    shown_spelling *shown; /* Of the column in hand. Needed only with DECIMALS_UNKNOWN. */
    bool hex_bytes;
    bool from_debezium; /* The records may hold placeholders and base64 decimals. */
    placeholder placeholder;
    buf nested; /* The arrays, maps and rows being built, outermost first. */
} converter;

/* Takes the options of the value's format. Those of a key's format then change a copy. */
MUST_USE bool converter_open(converter *c, const format *f, const converter *of_value, arena *a, errinfo *err);
void converter_close(converter *c);

/* An absent datum is NULL. The result may point into the datum or `a`. Fails with an ERR_INPUT. */
MUST_USE bool convert(converter *c, const datum *d, const wire_type *wire, const type *t, arena *a, value *out,
                      errinfo *err);

/* The parts of `convert`, for a datum that is not missing. */
MUST_USE bool convert_number(const converter *c, const datum *d, const wire_type *wire, const type *t, arena *a,
                             value *out, errinfo *err);
MUST_USE bool convert_time(const converter *c, const datum *d, const wire_type *wire, const type *t, arena *a,
                           value *out, errinfo *err);
MUST_USE bool convert_bytes(const converter *c, const datum *d, const wire_type *wire, arena *a, slice *out,
                            errinfo *err);
bool convert_mismatch(const datum *d, const type *t, arena *a, errinfo *err); /* Always false. */

/* Whether a string with no schema is base64. */
bool spells_base64(slice text, arena *a);

/* The other way, for formats that write times as counts and decimals as bytes. A DATE ignores `unit`. */
MUST_USE bool time_to_count(const type *t, wide time, int64_t unit, int64_t limit, int64_t *out, errinfo *err);
slice decimal_to_bytes(wide unscaled, char room[sizeof(wide)]);
