/* service/kafka/history.h: whether reading a table's topics from their start would give the whole table. */
#pragma once
#include "service/kafka/scan.h"

/* As `check_history` in service/source.h. */
MUST_USE bool kafka_check_history(const kafka_scan *scan, const kafka_properties *properties, errinfo *err);
