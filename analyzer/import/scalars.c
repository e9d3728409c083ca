#include "analyzer/import/scalars.h"

#include "analyzer/util/event_fields.h"

#include <pb_decode.h>

typedef struct {
    scalar read;
    uint64_t type;
    int numbers; /* more than one make no scalar */
} summary_value;

/* Is given a stream of one field's bytes alone. What it leaves unread is passed over. */
typedef bool field_reader(pb_istream_t *field, uint32_t number, void *into);

static bool read_fields(pb_istream_t *message, field_reader *read, void *into)
{
    pb_wire_type_t type;
    uint32_t number;
    bool is_at_end = false;
    while (pb_decode_tag(message, &type, &number, &is_at_end)) {
        pb_istream_t field;
        if (type == PB_WT_STRING) {
            if (!pb_make_string_substream(message, &field) || !read(&field, number, into) ||
                !pb_close_string_substream(message, &field))
                return false;
        } else {
            pb_istream_t start = *message;
            if (!pb_skip_field(message, type))
                return false;
            field = start;
            field.bytes_left -= message->bytes_left;
            if (!read(&field, number, into))
                return false;
        }
    }
    return is_at_end;
}

static bool read_number(pb_istream_t *field, uint64_t type, summary_value *into)
{
    bool is_double = type == TYPE_DOUBLE && field->bytes_left == sizeof(double);
    bool is_float = type == TYPE_FLOAT && field->bytes_left == sizeof(float);
    into->numbers += is_double || is_float ? 1 : 2;
    if (is_double)
        return pb_decode_fixed64(field, &into->read.value);
    float single = 0;
    bool was_read = !is_float || pb_decode_fixed32(field, &single);
    into->read.value = single;
    return was_read;
}

static bool read_tensor(pb_istream_t *field, uint32_t number, void *into)
{
    summary_value *value = into;
    if (number == TENSOR_TYPE)
        return pb_decode_varint(field, &value->type);
    bool holds_numbers = number == TENSOR_CONTENT || number == TENSOR_FLOATS || number == TENSOR_DOUBLES;
    return !holds_numbers || read_number(field, value->type, value);
}

static bool read_value(pb_istream_t *field, uint32_t number, void *into)
{
    summary_value *value = into;
    if (number == VALUE_TAG && field->bytes_left <= LONGEST_TAG)
        return pb_read(field, (pb_byte_t *)value->read.tag, field->bytes_left);
    if (number == VALUE_SIMPLE)
        return read_number(field, TYPE_FLOAT, value);
    return number != VALUE_TENSOR || read_fields(field, read_tensor, value);
}

static bool read_summary(pb_istream_t *field, uint32_t number, void *into)
{
    summary_value value = {0};
    if (number == SUMMARY_VALUE && !read_fields(field, read_value, &value))
        return false;
    if (value.numbers == 1 && *value.read.tag)
        *LIST_PUSH(((scalar_event *)into)->scalars) = value.read;
    return true;
}

static bool read_event(pb_istream_t *field, uint32_t number, void *into)
{
    if (number == EVENT_STEP)
        return pb_decode_varint(field, (uint64_t *)&((scalar_event *)into)->step);
    return number != EVENT_SUMMARY || read_fields(field, read_summary, into);
}

bool decode_scalars(const uint8_t *message, size_t size, scalar_event *into)
{
    pb_istream_t stream = pb_istream_from_buffer(message, size);
    into->step = 0;
    into->scalars.count = 0;
    return read_fields(&stream, read_event, into);
}
