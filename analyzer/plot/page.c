#include "analyzer/plot/page.h"

#include "analyzer/plot/lettering.h"

#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

enum {
    PANEL_GAP = 10,
    TITLE_HEIGHT = 38,
    STEP_NUMBERS_HEIGHT = 22,
    KEY_SAMPLE = 20,
    KEY_TEXT = MARGIN + 28,
    KEY_WIDTH = 160
};

static const double BOLD_WIDENING = 1.13;

const type_style plain_type = {.size = BODY_TYPE, .colour = "ink"}, muted_type = {.size = BODY_TYPE, .colour = "muted"},
                 small_type = {.size = SMALL_TYPE, .colour = "muted"};

void page_command(page *on, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    text_add_va(&on->commands, format, arguments);
    va_end(arguments);
    text_add(&on->commands, "\n");
}

void panel_clause(page *on, const char *format, ...)
{
    text_add(&on->clauses, "%s", on->clauses.count ? ", \\\n     " : "");
    va_list arguments;
    va_start(arguments, format);
    text_add_va(&on->clauses, format, arguments);
    va_end(arguments);
}

double page_x(const page *on, int64_t step)
{
    double share = (double)(step - on->steps.first) / (double)(on->steps.last + 1 - on->steps.first);
    return PLOT_LEFT + fmin(fmax(share, 0), 1) * (PLOT_RIGHT - PLOT_LEFT);
}

int page_height(const page *finished)
{
    return finished->y + MARGIN - PANEL_GAP;
}

static double em_of(type_style style)
{
    return style.size * (style.bold ? BOLD_WIDENING : 1);
}

double width_of(type_style style, const char *words)
{
    return ems_of(words) * em_of(style);
}

void page_label(page *on, int x, int y, int width, type_style style, const char *words)
{
    if (!*words)
        return;
    text_add(&on->commands, "set label ");
    add_gnuplot_string(&on->commands, words, width / em_of(style));
    page_command(on, " at screen X(%d), Y(%d) %s font %s(%d) tc rgb %s front", x, y,
                 style.to_the_left ? "right" : "left", style.bold ? "bold" : "plain", style.size, style.colour);
}

void page_paragraph(page *on, int x, int most_lines, type_style style, const char *words)
{
    text line = {0};
    for (const char *at = words; *at && most_lines-- > 0; at += strspn(at, " ")) {
        size_t length = line_length(at, (PAGE_RIGHT - x) / em_of(style) - 2);
        line.count = 0;
        text_add(&line, "%.*s%s", (int)length, at, most_lines == 0 && at[length] ? " \u2026" : "");
        page_label(on, x, on->y + LINE_HEIGHT / 2, PAGE_RIGHT - x, style, text_of(&line));
        on->y += LINE_HEIGHT;
        at += length;
    }
    text_free(&line);
}

void page_box(page *on, int x, int y, int width, int height, const char *fill, const char *outline)
{
    page_command(on,
                 "set object rect from screen X(%d), Y(%d) to screen X(%d), Y(%d) noclip back fc rgb %s fs solid "
                 "border rgb %s lw %d",
                 x, y + height, x + width, y, fill, outline ? outline : fill, outline ? 2 : 1);
}

void panel_begin(page *on, const char *title, const char *remark)
{
    on->y += PANEL_GAP;
    page_command(on, "\n# %s", title);
    page_command(on, "set arrow from screen X(%d), Y(%d) to screen X(%d), Y(%d) nohead lc rgb rule", MARGIN, on->y,
                 PAGE_RIGHT, on->y);
    int middle = on->y + TITLE_HEIGHT / 2 + 1;
    page_label(on, MARGIN, middle, PLOT_LEFT - MARGIN, (type_style){.size = TITLE_TYPE, .colour = "ink", .bold = true},
               title);
    page_label(on, PLOT_LEFT, middle, PAGE_RIGHT - PLOT_LEFT, muted_type, remark);
    on->y += TITLE_HEIGHT;
    on->title_end = on->y;
    on->key_y = on->y + LINE_HEIGHT / 2;
}

void panel_end(page *on)
{
    /* Labels appear only with a plot, so a panel of words alone plots a line that is out of sight. */
    if (on->clauses.count == 0)
        page_command(on, "unset xtics; unset grid; set yrange [0:1]");
    page_command(on, "plot %s", on->clauses.count ? text_of(&on->clauses) : "-1");
    page_command(on, "unset label; unset arrow; unset object; unset ytics; unset y2tics");
    on->clauses.count = 0;
    if (on->y == on->title_end)
        on->y -= PANEL_GAP;
}

void panel_without_data(page *on, const char *title, const char *remark)
{
    panel_begin(on, title, remark);
    panel_end(on);
}

double round_interval(double span, int most)
{
    double least = span / most, unit = pow(10, floor(log10(least)));
    return unit * (least <= unit ? 1 : least <= 2 * unit ? 2 : least <= 5 * unit ? 5 : 10);
}

static void number_steps(page *on)
{
    int64_t interval = (int64_t)fmax(1, round_interval((double)(on->steps.last - on->steps.first + 1), 10));
    const char *separator = "";
    text_add(&on->commands, "set xtics scale 0 offset 0, 0.2 font small tc rgb muted nomirror (");
    for (int64_t step = (on->steps.first + interval - 1) / interval * interval; step <= on->steps.last;
         step += interval) {
        word number = spell_count(step, "step");
        text_add(&on->commands, "%s\"%s%.*s\" %lld", separator, *separator ? "" : "step ", (int)strcspn(number.s, " "),
                 number.s, (long long)step);
        separator = ", ";
    }
    page_command(on, ")\nset grid xtics ytics back lt 1 lc rgb rule");
}

void panel_frame(page *on, int height, bool numbered)
{
    page_command(on, "set tmargin at screen Y(%d); set bmargin at screen Y(%d)", on->y, on->y + height);
    on->frame_top = on->y;
    on->frame_height = height;
    if (numbered)
        number_steps(on);
    else
        page_command(on, "unset xtics; unset grid");
    on->y += height + (numbered ? STEP_NUMBERS_HEIGHT : 0);
}

void data_begin(page *on, const char *name, const char *columns)
{
    text_add(&on->data, "$%s << END\n# %s\n", name, columns);
}

void data_end(page *on)
{
    text_add(&on->data, "END\n");
}

static void key_words(page *on, const char *words)
{
    page_label(on, KEY_TEXT, on->key_y, KEY_WIDTH, plain_type, words);
    on->key_y += LINE_HEIGHT;
}

void key_line(page *on, const char *style, const char *words)
{
    page_command(on, "set arrow from screen X(%d), Y(%d) to screen X(%d), Y(%d) nohead %s", MARGIN, on->key_y,
                 MARGIN + KEY_SAMPLE, on->key_y, style);
    key_words(on, words);
}

void key_mark(page *on, const char *style, const char *words)
{
    page_command(on, "set label \"\" at screen X(%d), Y(%d) point %s ps mark front", MARGIN + KEY_SAMPLE / 2, on->key_y,
                 style);
    key_words(on, words);
}

/* Cairo counts type in points at 96 to the inch, and SVG in pixels; their marks differ in size too. */
static void add_terminal(text *to, picture_format format, theme colouring)
{
    bool is_png = format == PICTURE_PNG;
    text_add(to, "face = \"%s\"; mark = %s\n", is_png ? "DejaVu Sans" : "sans-serif", is_png ? "1.2" : "0.8");
    text_add(to,
             "plain(size) = sprintf(\"%%s,%%d\", face, size)\nbold(size) = sprintf(\"%%s Bold,%%d\", face, size)\n");
    text_add(to, "small = plain(%d)\n", SMALL_TYPE);
    text_add(to,
             "set encoding utf8\nset terminal %s size width, height %s noenhanced font plain(%d) background \"%s\"\n",
             is_png ? "pngcairo" : "svg", is_png ? "fontscale 0.75" : "dynamic", BODY_TYPE,
             colour_value("paper", colouring));
}

void page_script(const page *finished, picture_format format, theme colouring, text *out)
{
    text_add(out,
             "# A gstrace dashboard. Settings come first, then the data, then the panels. To draw it:\n"
             "#     gnuplot THIS_FILE > dashboard.%s\n\n",
             format == PICTURE_PNG ? "png" : "svg");
    for (size_t i = 0; i < colour_count; i++)
        text_add(out, "%s = \"%s\"\n", colours[i].name, colours[i].values[colouring]);
    text_add(out,
             "faint(colour) = \"#90\" . colour[2:]\n\n# Positions are pixels from the top left.\n"
             "width = %d; height = %d\nX(x) = x / real(width); Y(y) = 1 - y / real(height)\n",
             PAGE_WIDTH, page_height(finished));
    add_terminal(out, format, colouring);
    text_add(out,
             "set lmargin at screen X(%d); set rmargin at screen X(%d)\nset xrange [%.1f:%.1f]\n"
             "unset key; unset border; unset ytics; set clip two\n\n",
             PLOT_LEFT, PLOT_RIGHT, (double)finished->steps.first - 0.5, (double)finished->steps.last + 0.5);
    text_add(out, "%s\nset multiplot\n%s\nunset multiplot\n", text_of(&finished->data), text_of(&finished->commands));
}

void page_free(page *unused)
{
    text_free(&unused->data);
    text_free(&unused->commands);
    text_free(&unused->clauses);
    for (size_t i = 0; i < unused->strips.count; i++) {
        hover_strip *strip = &unused->strips.items[i];
        for (size_t j = 0; j < strip->cells.count; j++)
            text_free(&strip->cells.items[j].words);
        free(strip->cells.items);
    }
    free(unused->strips.items);
}
