#include "analyzer/csv/lines.h"

#include <errno.h>
#include <iconv.h>
#include <stdlib.h>
#include <string.h>

enum {
    CHUNK = 1 << 16,
    ROOM = LONGEST_LINE + 2 * CHUNK /* a chunk of UTF-16 grows by half */
};

struct line_reader {
    FILE *file;
    char *name;
    const char *encoding; /* as iconv names it; NULL for UTF-8 */
    char *buffer;         /* NUL-terminated at `end` */
    size_t start, end;
    int64_t lines_ended;
    bool after_cr, at_end;
};

static FILE *copy_of_pipe(FILE *pipe)
{
    FILE *copy = tmpfile();
    char chunk[BUFSIZ];
    for (size_t length; copy && !ferror(copy) && (length = fread(chunk, 1, sizeof chunk, pipe)) > 0;)
        fwrite(chunk, 1, length, copy);
    bool failed = !copy || ferror(pipe) || fflush(copy) != 0 || ferror(copy);
    int cause = errno;
    fclose(pipe);
    if (failed && copy)
        fclose(copy);
    errno = cause;
    return failed ? NULL : copy;
}

line_reader *lines_open(const char *path)
{
    bool is_stdin = strcmp(path, "-") == 0;
    FILE *file = is_stdin ? stdin : fopen(path, "rbe");
    if (file && fseek(file, 0, SEEK_SET) != 0)
        file = copy_of_pipe(file);
    if (!file) {
        complain("cannot read %s: %s", path, strerror(errno));
        return NULL;
    }
    return lines_of_file(file, is_stdin ? "stdin" : path);
}

line_reader *lines_of_file(FILE *seekable, const char *name)
{
    line_reader *reader = allocate(1, sizeof *reader);
    *reader = (line_reader){.file = seekable, .name = copy_string(name), .buffer = allocate(ROOM + 1, 1)};
    lines_rewind(reader);
    return reader;
}

void lines_close(line_reader *reader)
{
    if (!reader)
        return;
    fclose(reader->file);
    free(reader->name);
    free(reader->buffer);
    free(reader);
}

const char *lines_name(const line_reader *reader)
{
    return reader->name;
}

FILE *lines_file(const line_reader *reader)
{
    return reader->file;
}

/* Without a mark, UTF-16 shows as ASCII with every other byte zero. */
void lines_rewind(line_reader *reader)
{
    unsigned char head[4] = {1, 1, 1, 1};
    fseek(reader->file, 0, SEEK_SET);
    bool is_empty = fread(head, 1, sizeof head, reader->file) == 0;
    bool little = memcmp(head, "\xff\xfe", 2) == 0, big = memcmp(head, "\xfe\xff", 2) == 0;
    long mark = is_empty ? 0 : little || big ? 2 : memcmp(head, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    little |= head[0] && !head[1] && head[2] && !head[3];
    big |= !head[0] && head[1] && !head[2] && head[3];
    fseek(reader->file, mark, SEEK_SET);
    *reader = (line_reader){.file = reader->file, .name = reader->name, .buffer = reader->buffer};
    reader->encoding = little ? "UTF-16LE" : big ? "UTF-16BE" : NULL;
    reader->buffer[0] = '\0';
}

/* Converts the next chunk to UTF-8. A lone surrogate becomes U+FFFD. A character that the chunk's end cuts is read
 * again with the next chunk, and one that the file's end cuts is dropped. */
static bool read_utf16(line_reader *reader, char *into, size_t *length)
{
    iconv_t converter = iconv_open("UTF-8", reader->encoding);
    if ((intptr_t)converter == -1)
        return complain("cannot read %s: this system's iconv lacks %s", reader->name, reader->encoding);
    char chunk[CHUNK], *in = chunk, *out = into;
    size_t left = fread(chunk, 1, sizeof chunk, reader->file), room = 2 * sizeof chunk;
    while (iconv(converter, &in, &left, &out, &room) == (size_t)-1 && errno == EILSEQ) {
        out = stpcpy(out, "\xef\xbf\xbd");
        room -= 3;
        in += 2;
        left -= 2;
    }
    iconv_close(converter);
    if (left > 0 && !feof(reader->file))
        fseek(reader->file, -(long)left, SEEK_CUR);
    *length = (size_t)(out - into);
    return true;
}

static bool fill(line_reader *reader)
{
    reader->end -= reader->start;
    memmove(reader->buffer, reader->buffer + reader->start, reader->end);
    reader->start = 0;
    char *fresh = reader->buffer + reader->end;
    size_t length = 0;
    if (!reader->encoding)
        length = fread(fresh, 1, CHUNK, reader->file);
    else if (!read_utf16(reader, fresh, &length))
        return false;
    for (char *nul = memchr(fresh, 0, length); nul && nul < fresh + length; nul++)
        if (!*nul)
            *nul = ' ';
    reader->end += length;
    reader->buffer[reader->end] = '\0';
    reader->at_end = feof(reader->file);
    return !ferror(reader->file) || complain("cannot read %s: %s", reader->name, strerror(errno));
}

int lines_next(line_reader *reader, text_line *next)
{
    for (;;) {
        if (reader->after_cr && reader->start < reader->end) {
            reader->start += reader->buffer[reader->start] == '\n';
            reader->after_cr = false;
        }
        char *start = reader->buffer + reader->start;
        size_t length = strcspn(start, "\r\n");
        bool ended = start[length] != '\0', too_long = length > LONGEST_LINE;
        if (ended || too_long || (reader->at_end && length > 0)) {
            *next = (text_line){start, length, reader->lines_ended + 1, too_long, .unended = !ended && reader->at_end};
            reader->lines_ended += ended;
            reader->after_cr = start[length] == '\r';
            next->redrawn = reader->after_cr && start[length + 1] != '\n';
            reader->start += length + ended;
            start[length] = '\0';
            return 1;
        }
        if (reader->at_end)
            return 0;
        if (!fill(reader))
            return -1;
    }
}
