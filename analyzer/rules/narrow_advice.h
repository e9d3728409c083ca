/* Words that the rules about 16-bit precision share. */
#ifndef ANALYZER_NARROW_ADVICE_H
#define ANALYZER_NARROW_ADVICE_H

#include "analyzer/engine/rule.h"

/* "fp16" or "bf16", by the call's flags. */
const char *narrow_type_of(const gs_call *call);

/* "96%", "0.3%" */
word spell_share(double share);

/* The id of a site or a text that a call has among its numbers; 0 if it is none. */
int id_in(double operand);

/* At the call's line and layer, and the op that its detail names. Sibling layers are one finding, at the first. */
finding *raise_at_op(context *now, const gs_call *call);

#endif
