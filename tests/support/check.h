/* tests/support/check.h: cmocka, with what it needs first. Its `fail` takes the place of ours. */
#pragma once
#include <setjmp.h>
#include <stdarg.h>

#include "base/error.h"

#undef fail
#include <cmocka.h>
