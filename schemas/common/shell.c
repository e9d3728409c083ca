#include "schemas/common/shell.h"

#include <stdlib.h>
#include <string.h>

char *shell_quote(const char *word)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+./:@,=";
    static const char own_quote[] = "'\\''";
    if (*word && !word[strspn(word, plain)])
        return strdup(word);
    char *quoted = malloc(strlen(word) * strlen(own_quote) + sizeof "''"), *end = quoted;
    if (!quoted)
        return NULL;
    for (*end++ = '\''; *word; word++) {
        if (*word == '\'')
            end = stpcpy(end, own_quote);
        else
            *end++ = *word;
    }
    stpcpy(end, "'");
    return quoted;
}
