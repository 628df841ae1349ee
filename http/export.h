/* http/export.h: a read's rows as one NDJSON or CSV stream. */
#pragma once
#include "http/params.h"

/* A worker's step. The request's `work` is its read_params. */
request_step export_rows;
