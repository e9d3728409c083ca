/* Errors and memory for a program that has nothing to save: out of memory, it says so and exits. */
#ifndef ANALYZER_BASE_H
#define ANALYZER_BASE_H

#include "schemas/common/message.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { EXIT_CLEAN = 0, EXIT_FINDINGS = 1, EXIT_UNUSABLE = 2 };

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))
#define PRINTF_LIKE(position) __attribute__((format(printf, position, (position) + 1)))

void *allocate(size_t count, size_t size); /* zeroed */
char *copy_string(const char *string);     /* NULL for NULL */

/* Makes room for `wanted` items; new room is zeroed. */
void *grow(void *items, size_t *capacity, size_t wanted, size_t size);

#define LIST(type)              \
    struct {                    \
        type *items;            \
        size_t count, capacity; \
    }

#define LIST_RESERVE(list, wanted) ((list).items = grow((list).items, &(list).capacity, (wanted), sizeof *(list).items))

/* The address of a new last item. */
#define LIST_PUSH(list) (LIST_RESERVE(list, (list).count + 1), &(list).items[(list).count++])

enum { CACHE_LINE = 64 };

/* Asks the processor to bring memory into its cache. NULL is harmless. */
static inline void prefetch(const void *memory, size_t bytes)
{
    if (!memory || bytes == 0)
        return;
    for (size_t at = 0; at < bytes; at += CACHE_LINE)
        __builtin_prefetch((const char *)memory + at);
    __builtin_prefetch((const char *)memory + bytes - 1);
    __asm__ volatile(""); /* or gcc drops the call of a function that only prefetches */
}

/* NULL equals only NULL, and NaN only NaN. */
bool same_string(const char *a, const char *b);
bool same_number(double a, double b);

#endif
