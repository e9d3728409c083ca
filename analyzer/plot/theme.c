#include "analyzer/plot/theme.h"

const char *const theme_names[THEMES] = {"light", "dark"};

const colour colours[] = {
    {"paper", {"#ffffff", "#14181d"}}, {"card", {"#f3f5f7", "#20262e"}},  {"rule", {"#e1e5e9", "#2e3640"}},
    {"ink", {"#1b2229", "#e8ecf0"}},   {"muted", {"#5d6874", "#9da8b4"}}, {"blue", {"#0072b2", "#56b4e9"}},
    {"sky", {"#7cc4ee", "#1f6f9f"}},   {"green", {"#00805e", "#2fc49a"}}, {"amber", {"#e69f00", "#f0b429"}},
    {"brown", {"#946300", "#f0b429"}}, {"red", {"#c94f00", "#ff7f45"}},   {"purple", {"#b85c90", "#dd92bd"}},
    {"heat0", {"#f1f6fa", "#1b232d"}}, {"heat1", {"#dbe9f4", "#1f3143"}}, {"heat2", {"#bbd7ec", "#22435f"}},
    {"heat3", {"#90bde0", "#285b83"}}, {"heat4", {"#5c9dcf", "#3479ac"}}, {"heat5", {"#2f78b5", "#5a9fd1"}},
    {"heat6", {"#15518d", "#96c6ea"}}, {"heat7", {"#0a2a55", "#e0f0fc"}},
};

const size_t colour_count = COUNT_OF(colours);

const char *colour_value(const char *name, theme in)
{
    size_t i = 0;
    while (i + 1 < colour_count && !same_string(colours[i].name, name))
        i++;
    return colours[i].values[in];
}
