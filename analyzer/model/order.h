/* Remembers the latest calls, so that a finding can show the order in which they came. */
#ifndef ANALYZER_ORDER_H
#define ANALYZER_ORDER_H

#include "analyzer/trace/trace.h"
#include "analyzer/util/text.h"

enum { REMEMBERED_CALLS = 128 };

typedef struct {
    gs_call_kind kind;
    int site;
    uint32_t flags;
} ordered_call;

typedef struct {
    ordered_call calls[REMEMBERED_CALLS]; /* a ring */
    uint64_t count;
} call_order;

void order_add(call_order *order, const gs_call *call);

/* Writes the calls of the last `updates` updates, reaching back further for the culprit, which is in capitals:
 * "backward (52) -> CLIP (53) -> unscale_ (54) -> step (55)". */
void order_describe(const call_order *order, process *owner, int updates, const gs_call *culprit, text *out);

/* What a PyTorch user calls it. */
const char *call_name(gs_call_kind kind, uint32_t flags);

#endif
