/* A gnuplot script in the making: a page that panels fill from top to bottom. Positions are pixels from the top left.
 * Colours are the names of theme.h. Users' text may only go through the functions that take `words`. */
#ifndef ANALYZER_PAGE_H
#define ANALYZER_PAGE_H

#include "analyzer/plot/run.h"
#include "analyzer/plot/theme.h"

/* Titles, keys and names of rows stand between MARGIN and PLOT_LEFT. */
enum { PAGE_WIDTH = 1280, MARGIN = 28, PLOT_LEFT = 276, PLOT_RIGHT = 1196, PAGE_RIGHT = PAGE_WIDTH - MARGIN };
enum { NAME_WIDTH = PLOT_LEFT - MARGIN - 8 };

enum { SMALL_TYPE = 11, BODY_TYPE = 12, TITLE_TYPE = 15, HEADING_TYPE = 20, LINE_HEIGHT = 18 };

/* What a stretch of a panel says under the pointer. */
typedef struct {
    double left, right;
    text words;
} hover_cell;

typedef struct {
    int top, height;
    LIST(hover_cell) cells;
} hover_strip;

/* Starts as {.steps = ...}. */
typedef struct {
    step_range steps;
    text data, commands;
    text clauses; /* of the panel's plot command */
    int y;        /* where the next thing goes */
    int title_end, key_y;
    int frame_top, frame_height; /* of the last plot */
    LIST(hover_strip) strips;
    bool with_words; /* the heading and the advice; an HTML page has them above the picture */
} page;

typedef struct {
    int size;
    const char *colour;
    bool bold, to_the_left; /* the latter ends the words at x */
} type_style;

extern const type_style plain_type, muted_type, small_type;

void page_command(page *on, const char *format, ...) PRINTF_LIKE(2);

/* Where a step begins, within the plots' width. */
double page_x(const page *on, int64_t step);
int page_height(const page *finished);

double width_of(type_style style, const char *words);

/* One line centred on `y`, cut to `width`. */
void page_label(page *on, int x, int y, int width, type_style style, const char *words);

/* Wrapped between `x` and the right margin, at the page's `y`, which moves down. */
void page_paragraph(page *on, int x, int most_lines, type_style style, const char *words);

void page_box(page *on, int x, int y, int width, int height, const char *fill, const char *outline);

/* A panel begins with a title and a remark beside it, and ends with its clauses being plotted. */
void panel_begin(page *on, const char *title, const char *remark);
void panel_end(page *on);

/* A whole panel that has only a remark to make. */
void panel_without_data(page *on, const char *title, const char *remark);

/* Sets aside the next `height` pixels for a plot over the steps, with the step numbers below if `numbered`. */
void panel_frame(page *on, int height, bool numbered);

void panel_clause(page *on, const char *format, ...) PRINTF_LIKE(2);

/* Rows go into `data` between the two. */
void data_begin(page *on, const char *name, const char *columns);
void data_end(page *on);

/* The next line of the panel's key. The styles are gnuplot's, such as "lc rgb blue lw 2" and "pt 7 lc rgb red". */
void key_line(page *on, const char *style, const char *words);
void key_mark(page *on, const char *style, const char *words);

typedef enum { PICTURE_PNG, PICTURE_SVG } picture_format;

/* The whole script, which writes the picture to the standard output. */
void page_script(const page *finished, picture_format format, theme colouring, text *out);
void page_free(page *unused);

/* A round interval that divides the span into at most `most` parts. */
double round_interval(double span, int most);

#endif
