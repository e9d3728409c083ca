#include "analyzer/tensorboard/events.h"

#include "analyzer/util/event_fields.h"

#include <pb_encode.h>
#include <stdlib.h>
#include <string.h>

static bool append(pb_ostream_t *stream, const pb_byte_t *bytes, size_t count)
{
    byte_list *to = stream->state;
    LIST_RESERVE(*to, to->count + count);
    memcpy(to->items + to->count, bytes, count);
    to->count += count;
    return true;
}

/* It grows as needed, so no encoding into it fails. */
static pb_ostream_t stream_into(byte_list *message)
{
    return (pb_ostream_t){.callback = append, .state = message, .max_size = SIZE_MAX};
}

static void put_whole(byte_list *message, uint32_t field, uint64_t value)
{
    pb_ostream_t stream = stream_into(message);
    pb_encode_tag(&stream, PB_WT_VARINT, field);
    pb_encode_varint(&stream, value);
}

static void put_float(byte_list *message, uint32_t field, float value)
{
    pb_ostream_t stream = stream_into(message);
    pb_encode_tag(&stream, PB_WT_32BIT, field);
    pb_encode_fixed32(&stream, &value);
}

static void put_double(byte_list *message, uint32_t field, double value)
{
    pb_ostream_t stream = stream_into(message);
    pb_encode_tag(&stream, PB_WT_64BIT, field);
    pb_encode_fixed64(&stream, &value);
}

static void put_bytes(byte_list *message, uint32_t field, const void *bytes, size_t count)
{
    pb_ostream_t stream = stream_into(message);
    pb_encode_tag(&stream, PB_WT_STRING, field);
    pb_encode_string(&stream, bytes, count);
}

static void put_string(byte_list *message, uint32_t field, const char *string)
{
    put_bytes(message, field, string, strlen(string));
}

/* Empties the inner message. */
static void put_message(byte_list *message, uint32_t field, byte_list *inner)
{
    put_bytes(message, field, inner->items, inner->count);
    inner->count = 0;
}

static void end_event(event_encoder *to)
{
    tfrecord_add(&to->records, to->message.items, to->message.count);
    to->message.count = 0;
}

void events_begin(event_encoder *to, double wall_time)
{
    put_double(&to->message, EVENT_WALL_TIME, wall_time);
    put_string(&to->message, EVENT_FILE_VERSION, "brain.Event:2");
    end_event(to);
}

void events_add_scalar(event_encoder *to, const char *tag, double value)
{
    put_string(&to->message, VALUE_TAG, tag);
    put_float(&to->message, VALUE_SIMPLE, (float)value);
    put_message(&to->summary, SUMMARY_VALUE, &to->message);
}

void events_add_text(event_encoder *to, const char *tag, const char *markdown)
{
    byte_list tensor = {0}, plugin = {0}, metadata = {0};
    put_whole(&tensor, TENSOR_TYPE, TYPE_STRING);
    put_string(&tensor, TENSOR_SHAPE, ""); /* no dimensions: a single string */
    put_string(&tensor, TENSOR_STRINGS, markdown);
    put_string(&plugin, PLUGIN_NAME, "text");
    put_message(&metadata, METADATA_PLUGIN, &plugin);
    put_string(&to->message, VALUE_TAG, tag);
    put_message(&to->message, VALUE_TENSOR, &tensor);
    put_message(&to->message, VALUE_METADATA, &metadata);
    put_message(&to->summary, SUMMARY_VALUE, &to->message);
    free(tensor.items);
    free(plugin.items);
    free(metadata.items);
}

void events_end_summary(event_encoder *to, event_time when)
{
    put_double(&to->message, EVENT_WALL_TIME, when.wall_time);
    put_whole(&to->message, EVENT_STEP, (uint64_t)when.step);
    put_message(&to->message, EVENT_SUMMARY, &to->summary);
    end_event(to);
}

void events_free(event_encoder *unused)
{
    free(unused->records.items);
    free(unused->summary.items);
    free(unused->message.items);
}
