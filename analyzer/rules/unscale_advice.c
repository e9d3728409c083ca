#include "analyzer/rules/unscale_advice.h"

void advise_unscale_first(description *out, const finding *found, const char *verb, const char *unscale)
{
    const site *at = found->place.site;
    if (at && at->block_line && at->block_line != at->line)
        text_add(&out->fix, "%s %s before line %d, where the work on the gradients begins.", verb, unscale,
                 at->block_line);
    else
        text_add(&out->fix, "%s %s before %s%s.", verb, unscale, spell_line(found, found->culprit.site).s,
                 found->culprit.kind == GS_CALL_EDIT && !(at && at->block_line)
                     ? ", outside any loop over the parameters"
                     : "");
    if (observer_of(out, found)->loop.optimizer_count > 1)
        text_add(&out->fix, " Each optimizer whose gradients are touched there needs its own.");
}
