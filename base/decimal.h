/* base/decimal.h: exact decimal arithmetic. A decimal is an unscaled integer and a scale: 150 at scale 2 is 1.50.
 * Results are rounded half up (away from zero); a function is false if its result has more than 38 digits. */
#pragma once
#include "base/type.h"
#include "base/value.h"

typedef struct {
    wide unscaled;
    int scale;
} decimal;

wide decimal_power(int exponent); /* Of ten, for 0..38. */

static inline bool decimal_fits(wide unscaled, int precision)
{
    wide limit = decimal_power(precision);
    return unscaled < limit && unscaled > -limit;
}

/* Whether `i` is in the range of an integer or DECIMAL type. */
static inline bool decimal_fits_type(wide i, const type *t)
{
    if (t->kind == TYPE_DECIMAL)
        return decimal_fits(i, t->precision);
    wide limit = (wide)1 << ((8 << (t->kind - TYPE_TINYINT)) - 1);
    return i >= -limit && i < limit;
}

/* The scales may be any two whose difference is an int, negative ones too. */
MUST_USE bool decimal_rescale(decimal d, int scale, wide *out);

/* Scales are 0..38, and divisors are not zero. A remainder has the sign of `a`. */
MUST_USE bool decimal_add(decimal a, decimal b, int scale, wide *out);
MUST_USE bool decimal_multiply(decimal a, decimal b, int scale, wide *out);
MUST_USE bool decimal_divide(decimal a, decimal b, int scale, wide *out);
MUST_USE bool decimal_remainder(decimal a, decimal b, int scale, wide *out);

typedef enum { DECIMAL_EXACT, DECIMAL_ROUNDED, DECIMAL_TOO_LARGE, DECIMAL_MALFORMED } decimal_reading;

/* Reads -12.50, +.5 or 1E+2, of any length, at `scale`. */
decimal_reading decimal_read(slice text, int scale, wide *out);

/* The quick way, for -12.50 and the like in at most 18 bytes. It keeps the text's own scale. */
MUST_USE bool decimal_read_short(slice text, decimal *out);

/* The decimal with the fewest digits that reads back as the finite `f`: as a float if `single`. */
decimal decimal_shortest(double f, bool single);

/* The nearest double. */
double decimal_to_double(decimal d);
