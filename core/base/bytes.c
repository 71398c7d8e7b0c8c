#include "base/bytes.h"

#include "base/error.h"

void *dm_buffer_extend(DmBuffer *buffer, size_t bytes)
{
    if (!buffer->data || bytes > buffer->capacity - buffer->length) {
        size_t capacity = DM_MAX(buffer->length * 2, buffer->length + bytes) + 256;
        char *larger = dm_alloc(buffer->arena, capacity);
        if (buffer->data)
            memcpy(larger, buffer->data, buffer->length);
        buffer->data = larger;
        buffer->capacity = capacity;
    }
    buffer->length += bytes;
    return buffer->data + buffer->length - bytes;
}

void dm_put_bytes(DmBuffer *buffer, const void *source, size_t bytes)
{
    if (bytes > 0)
        memcpy(dm_buffer_extend(buffer, bytes), source, bytes);
}

void dm_put_u32(DmBuffer *buffer, uint32_t value)
{
    dm_put_bytes(buffer, &value, sizeof value);
}

void dm_put_u64(DmBuffer *buffer, uint64_t value)
{
    dm_put_bytes(buffer, &value, sizeof value);
}

void dm_put_text(DmBuffer *buffer, const char *text)
{
    size_t bytes = text ? strlen(text) + 1 : 0;
    dm_put_u32(buffer, (uint32_t) bytes);
    dm_put_bytes(buffer, text, bytes);
}

void dm_reader_refuse(const DmReader *reader, const char *why)
{
    dm_raise(DM_DATA_CORRUPTED, "%s is damaged: %s", reader->subject, why);
}

const void *dm_get_bytes(DmReader *reader, size_t bytes)
{
    if (bytes > reader->left_bytes)
        dm_reader_refuse(reader, "it ends too soon");
    const char *start = reader->next;
    reader->next += bytes;
    reader->left_bytes -= bytes;
    return start;
}

uint32_t dm_get_u32(DmReader *reader)
{
    uint32_t value;
    memcpy(&value, dm_get_bytes(reader, sizeof value), sizeof value);
    return value;
}

uint64_t dm_get_u64(DmReader *reader)
{
    uint64_t value;
    memcpy(&value, dm_get_bytes(reader, sizeof value), sizeof value);
    return value;
}

const char *dm_get_text(DmReader *reader)
{
    uint32_t bytes = dm_get_u32(reader);
    if (bytes == 0)
        return NULL;
    const char *text = dm_get_bytes(reader, bytes);
    if (text[bytes - 1] != '\0')
        dm_reader_refuse(reader, "a text has no end");
    return text;
}
