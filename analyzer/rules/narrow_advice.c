#include "analyzer/rules/narrow_advice.h"

#include "analyzer/engine/analysis.h"

#include <limits.h>
#include <stdio.h>

const char *narrow_type_of(const gs_call *call)
{
    return call->flags & GS_IN_BF16 ? "bf16" : "fp16";
}

word spell_share(double share)
{
    word result;
    snprintf(result.s, sizeof result.s, share < 0.1 ? "%.2g%%" : "%.0f%%", 100 * share);
    return result;
}

int id_in(double operand)
{
    return operand > 0 && operand < INT_MAX ? (int)operand : 0;
}

finding *raise_at_op(context *now, const gs_call *call)
{
    place where = {process_site(now->process, call->site), process_layer(now->process, call->module),
                   process_text(now->process, call->detail), false};
    for (size_t i = 0; where.site && i < now->analysis->findings.count; i++) {
        const finding *each = now->analysis->findings.items[i];
        if (each->rule == now->rule && same_site(each->place.site, where.site) &&
            same_site(each->place.site->within, where.site->within))
            return raise_at(now, &each->place);
    }
    return raise_at(now, &where);
}
