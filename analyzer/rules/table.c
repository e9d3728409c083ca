/* Every rule, in the order of the manual. A new one is a file in this folder and a row here. */
#include "analyzer/engine/rule.h"
#include "tracer/support/suggest.h"

#include <string.h>

#define RULES(ROW)     \
    ROW(death_spiral)  \
    ROW(scale_ratchet) \
    ROW(excess_skips)  \
    ROW(scale_runaway)

#define DECLARE(name) extern const rule name;
#define ADDRESS(name) &(name),
RULES(DECLARE)

const rule *const rules[] = {RULES(ADDRESS)};
const size_t rule_count = COUNT_OF(rules);

const rule *rule_named(const char *id, bool complains)
{
    suggestion search = {.typed = id};
    for (size_t i = 0; i < rule_count; i++) {
        if (strcmp(rules[i]->id, id) == 0)
            return rules[i];
        suggest_offer(&search, rules[i]->id);
    }
    if (complains)
        suggest_complain("gsanalyze", "finding", &search);
    return NULL;
}
