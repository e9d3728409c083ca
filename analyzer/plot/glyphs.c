#include "analyzer/plot/glyphs.h"

#include "analyzer/plot/gnuplot.h"

#include <stdlib.h>

enum { CHARACTERS = 0x110000, WORD_JOINER = 0x2060 /* of lettering.c; it needs no glyph */ };

/* Without fontconfig's word: Latin, Greek, Cyrillic, and the punctuation and arrows of the panels' own text. */
static const char presumed_ranges[] = "a0-2af 391-3a1 3a3-3ce 400-4ff 2010-2027 2070 2074-207e 2190-21ff fffd";

static bool *read_ranges(const char *at)
{
    bool *has = allocate(CHARACTERS, sizeof *has);
    for (char *end;; at = end) {
        unsigned long first = strtoul(at, &end, 16), last = *end == '-' ? strtoul(end + 1, &end, 16) : first;
        if (end == at)
            return has;
        for (unsigned long each = first; each <= last && each < CHARACTERS; each++)
            has[each] = true;
    }
}

/* Gives the length of the character here. */
static int decode(const char *at, uint32_t *character)
{
    unsigned char lead = (unsigned char)*at;
    int length = 1;
    *character = lead < 0x80 ? lead : lead & (lead < 0xe0 ? 0x1fu : lead < 0xf0 ? 0xfu : 0x7u);
    while (((unsigned char)at[length] & 0xc0) == 0x80)
        *character = *character << 6 | ((unsigned char)at[length++] & 0x3fu);
    return length;
}

void replace_missing_glyphs(text *script)
{
    text ranges = {0}, drawable = {0};
    gnuplot_list_characters(&ranges);
    bool *has = read_ranges(ranges.count ? text_of(&ranges) : presumed_ranges), has_told = false;
    has[WORD_JOINER] = true;
    const char *kept = text_of(script);
    for (const char *at = kept; *at;) {
        uint32_t character;
        int length = decode(at, &character);
        if (character >= 0x80 && (character >= CHARACTERS || !has[character])) {
            if (!has_told)
                complain("no font was found for characters such as '%.*s'; an .svg or .html keeps them", length, at);
            has_told = true;
            text_add(&drawable, "%.*s\ufffd", (int)(at - kept), kept);
            kept = at + length;
        }
        at += length;
    }
    text_add(&drawable, "%s", kept);
    text_free(script);
    *script = drawable;
    text_free(&ranges);
    free(has);
}
