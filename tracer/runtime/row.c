#include "tracer/runtime/row.h"

#include "tracer/runtime/wire.h"

#include <math.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "numbers are copied to the wire as they lie in memory");

static void add_tagged(gs_bytes *row, gs_wire_tag tag, const void *payload, size_t size)
{
    unsigned char value[9] = {(unsigned char)tag};
    memcpy(value + 1, payload, size);
    gs_bytes_add(row, value, 1 + size);
}

static void add_sized(gs_bytes *row, gs_wire_tag tag, const void *data, size_t size)
{
    uint32_t length = (uint32_t)size;
    add_tagged(row, tag, &length, sizeof length);
    gs_bytes_add(row, data, size);
}

void gs_row_begin(gs_bytes *row, int values)
{
    unsigned char count = (unsigned char)values;
    gs_bytes_add(row, &count, 1);
}

void gs_row_null(gs_bytes *row)
{
    add_tagged(row, GS_TAG_NULL, "", 0);
}

void gs_row_integer(gs_bytes *row, int64_t value)
{
    add_tagged(row, GS_TAG_INTEGER, &value, sizeof value);
}

void gs_row_blob(gs_bytes *row, const void *data, size_t size)
{
    add_sized(row, GS_TAG_BLOB, data, size);
}

void gs_row_optional(gs_bytes *row, int64_t value, int64_t none)
{
    if (value == none)
        gs_row_null(row);
    else
        gs_row_integer(row, value);
}

void gs_row_real(gs_bytes *row, double value)
{
    if (isfinite(value))
        add_tagged(row, GS_TAG_REAL, &value, sizeof value);
    else
        gs_row_null(row);
}

void gs_row_text(gs_bytes *row, const char *text)
{
    if (!text) {
        gs_row_null(row);
        return;
    }
    size_t length = strnlen(text, GS_WIRE_MAX_TEXT);
    while (length > 0 && ((unsigned char)text[length] & 0xc0) == 0x80)
        length--;
    add_sized(row, GS_TAG_TEXT, text, length);
}
