#include "analyzer/plot/html.h"

#include "analyzer/plot/panels.h"

#include <string.h>

static const char head[] = "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
                           "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
                           "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src "
                           "'unsafe-inline'; img-src data:\">\n"
                           "<link rel=\"icon\" href=\"data:,\">\n"; /* or a browser asks the server for one */

static const char style[] =
    "body { margin: 0 auto; max-width: 1280px; background: var(--paper); color: var(--ink); font: 15px/1.5 sans-serif; "
    "}\n"
    "header, article { margin: 14px 2.2%; overflow-wrap: anywhere; }\n"
    "h1 { margin: 24px 0 4px; font-size: 22px; }\n"
    "h2 { margin: 0 0 6px; font-size: 16px; color: var(--accent); }\n"
    "p { margin: 6px 0; }\n"
    "pre { margin: 0; padding-left: 9ch; text-indent: -9ch; white-space: pre-wrap; font-size: 13px; }\n"
    "header p { color: var(--muted); }\n"
    "article { padding: 12px 16px 8px; border-left: 4px solid var(--accent); border-radius: 4px; background: "
    "var(--card); }\n"
    "h2 small { font-size: 15px; font-weight: normal; color: var(--ink); }\n"
    "main { overflow-x: auto; }\n"
    ".plots { position: relative; min-width: 900px; }\n"
    "figure { margin: 0; }\n"
    "figure svg { display: block; }\n"
    ".strip, .strip i { position: absolute; }\n"
    ".strip { left: 0; width: 100%; pointer-events: none; }\n"
    ".strip i { height: 100%; pointer-events: auto; }\n"
    ".strip i:hover { background: #8884; }\n"
    ".strip i:hover::after { content: attr(data-says); position: absolute; z-index: 1; left: 100%; top: 0; "
    "margin: 0 6px; padding: 3px 8px; border: 1px solid var(--muted); border-radius: 4px; background: var(--card); "
    "font: 13px/1.35 sans-serif; white-space: pre; pointer-events: none; }\n"
    ".strip i.far:hover::after { left: auto; right: 100%; }\n"
    "figure.dark { display: none; }\n"
    "@media (prefers-color-scheme: dark) { figure.light { display: none; } figure.dark { display: block; } }\n";

/* For an element's content or a quoted attribute. Control characters are spelt out. */
static void add_escaped(text *to, const char *untrusted)
{
    text safe = {0};
    text_add_safely(&safe, untrusted);
    for (const char *at = text_of(&safe); *at; at++)
        text_add(to, strchr("&<>\"'", *at) ? "&#%d;" : "%c", *at);
    text_free(&safe);
}

static void add_element(text *to, const char *opening, const char *untrusted, const char *closing)
{
    if (!*untrusted)
        return;
    text_add(to, "%s", opening);
    add_escaped(to, untrusted);
    text_add(to, "%s", closing);
}

static void add_colours(text *to, theme of)
{
    text_add(to, ":root { color-scheme: %s;", theme_names[of]);
    for (size_t i = 0; i < colour_count; i++)
        text_add(to, " --%s: %s;", colours[i].name, colours[i].values[of]);
    text_add(to, " }\n");
}

static void add_lines(text *to, const char *lines)
{
    text line = {0};
    for (const char *at = lines; *at;) {
        size_t length = strcspn(at, "\n");
        line.count = 0;
        text_add(&line, "%.*s", (int)length, at);
        add_element(to, "<pre>", text_of(&line), "</pre>\n");
        at += length + (at[length] != '\0');
    }
    text_free(&line);
}

/* The first line is advice, and any others are code. */
static void add_fix(text *to, const char *fix)
{
    text advice = {0};
    text_add(&advice, "%.*s", (int)strcspn(fix, "\n"), fix);
    add_element(to, "<p><b>Do:</b> ", text_of(&advice), "</p>\n");
    add_lines(to, fix + advice.count);
    text_free(&advice);
}

static void add_finding(text *to, const finding_row *found)
{
    text_add(to, "<article style=\"--accent: var(--%s)\">\n<h2>", severity_colour(found->severity));
    add_escaped(to, found->id);
    text_add(to, " <small>");
    add_escaped(to, found->severity);
    add_element(to, ", caused by ", found->caused_by, "");
    add_element(to, ": ", found->headline, "");
    text_add(to, "</small></h2>\n");
    add_lines(to, *found->evidence ? found->evidence : found->message);
    add_fix(to, found->fix);
    text_add(to, "</article>\n");
}

/* Without the XML declaration, and without the title that a browser would show under the pointer. */
static void add_picture(text *to, const text *picture, theme of)
{
    const char *svg = strstr(text_of(picture), "<svg"), *title = svg ? strstr(svg, "<title>") : NULL;
    const char *rest = title ? strstr(title, "</title>") : NULL;
    text_add(to, "<figure class=\"%s\" aria-label=\"Dashboard\">\n", theme_names[of]);
    if (rest)
        text_add(to, "%.*s%s", (int)(title - svg), svg, rest + strlen("</title>"));
    else
        text_add(to, "%s", svg ? svg : "");
    text_add(to, "</figure>\n");
}

/* Positions are shares of the picture, which scales with the window. */
static void add_strip(text *to, const hover_strip *strip, int picture_height)
{
    enum { FAR_RIGHT = PAGE_WIDTH * 3 / 4 }; /* beyond it, the words open to the left */
    text_add(to, "<div class=\"strip\" style=\"top:%.3f%%;height:%.3f%%\">\n", 100.0 * strip->top / picture_height,
             100.0 * strip->height / picture_height);
    text line = {0};
    for (const hover_cell *cell = strip->cells.items; cell < strip->cells.items + strip->cells.count; cell++) {
        text_add(to, "<i%s style=\"left:%.3f%%;width:%.3f%%\" data-says=\"",
                 cell->right > FAR_RIGHT ? " class=\"far\"" : "", 100 * cell->left / PAGE_WIDTH,
                 100 * (cell->right - cell->left) / PAGE_WIDTH);
        for (const char *at = text_of(&cell->words); *at;) {
            line.count = 0;
            text_add(&line, "%.*s", (int)strcspn(at, "\n"), at);
            at += line.count;
            add_element(to, "", text_of(&line), *at ? "&#10;" : "");
            at += *at != '\0';
        }
        text_add(to, "\"></i>\n");
    }
    text_add(to, "</div>\n");
    text_free(&line);
}

void html_page(const run_data *data, const page *drawn, const text pictures[THEMES], text *out)
{
    text_add(out, "%s", head);
    add_element(out, "<title>", run_heading(data), "</title>\n");
    text_add(out, "<style>\n");
    add_colours(out, THEME_LIGHT);
    text_add(out, "@media (prefers-color-scheme: dark) { ");
    add_colours(out, THEME_DARK);
    text_add(out, "}\n%s</style>\n</head>\n<body>\n<header>\n", style);
    add_element(out, "<h1>", run_heading(data), "</h1>\n");
    text remark = {0};
    add_run_facts(&remark, data, true);
    add_element(out, "<p class=\"facts\">", text_of(&remark), "</p>\n");
    text_free(&remark);
    add_finding_totals(&remark, data);
    text_add(&remark, " %s", routine_overflows(data));
    add_element(out, "<p>", text_of(&remark), "</p>\n");
    text_free(&remark);
    text_add(out, "</header>\n");
    for (size_t i = 0; i < data->findings.rows.count; i++)
        add_finding(out, data->findings.rows.items[i]);
    text_add(out, "<main><div class=\"plots\">\n");
    for (theme each = 0; each < THEMES; each++)
        add_picture(out, &pictures[each], each);
    for (size_t i = 0; i < drawn->strips.count; i++)
        add_strip(out, &drawn->strips.items[i], page_height(drawn));
    text_add(out, "</div></main>\n</body>\n</html>\n");
}
