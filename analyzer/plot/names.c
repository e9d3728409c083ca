#include "analyzer/plot/names.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* Why a part of a name is worth keeping, least first. */
typedef enum { SAYS_NOTHING, APART_IN_RUN, IS_INDEX_OR_LAST, APART_IN_PANEL, LEFT_OUT } worth;

typedef struct {
    const char *start;
    size_t length;
    worth worth;
} name_part;

typedef LIST(name_part) name_parts;

enum { MOST_PARTS = 64 }; /* the last takes all the rest */

static name_parts split(const char *name)
{
    name_parts parts = {0};
    for (const char *at = name;; at++) {
        size_t length = parts.count + 1 < MOST_PARTS ? strcspn(at, ".") : strlen(at);
        bool tells_place = isdigit((unsigned char)*at) || !at[length];
        *LIST_PUSH(parts) = (name_part){at, length, tells_place ? IS_INDEX_OR_LAST : SAYS_NOTHING};
        at += length;
        if (!*at)
            return parts;
    }
}

/* Raises the worth of the first part in which the names differ. A layer differs from its parent in its last. */
static void tell_apart(name_parts *parts, const char *other, worth why)
{
    for (size_t i = 0; i < parts->count; i++) {
        name_part *part = &parts->items[i];
        size_t length = strcspn(other, ".");
        if (length == 0)
            part = &parts->items[parts->count - 1];
        if (length == 0 || length != part->length || strncmp(other, part->start, length) != 0) {
            part->worth = why > part->worth ? why : part->worth;
            return;
        }
        other += length + (other[length] == '.');
    }
}

static void join(text *to, const name_parts *parts)
{
    to->count = 0;
    for (size_t i = 0; i < parts->count; i++) {
        const name_part *part = &parts->items[i];
        bool follows_a_gap = i > 0 && part[-1].worth == LEFT_OUT;
        if (part->worth != LEFT_OUT)
            text_add(to, "%s%.*s", i > 0 && !follows_a_gap ? "." : "", (int)part->length, part->start);
        else if (!follows_a_gap)
            text_add(to, "\u2026");
    }
}

/* The leftmost of the least worth, or NULL if all that are left must stay. */
static name_part *least_needed(name_parts *parts)
{
    name_part *least = NULL;
    size_t left = 0;
    for (size_t i = 0; i < parts->count; i++) {
        name_part *each = &parts->items[i];
        left += each->worth != LEFT_OUT;
        if (each->worth < APART_IN_PANEL && (!least || each->worth < least->worth))
            least = each;
    }
    return left > 1 ? least : NULL;
}

bool add_short_name(text *to, const char *name, const name_room *room)
{
    if (width_of(plain_type, name) <= room->width) {
        text_add(to, "%s", name);
        return true;
    }
    name_parts parts = split(name);
    for (size_t i = 0; i < room->data->layers.list.count; i++)
        tell_apart(&parts, room->data->layers.list.items[i]->name, APART_IN_RUN);
    for (size_t i = 0; i < room->shown_count; i++) {
        if (room->shown[i])
            tell_apart(&parts, room->shown[i]->name, APART_IN_PANEL);
    }
    text shortened = {0};
    bool is_telling = true;
    join(&shortened, &parts);
    for (name_part *part; width_of(plain_type, text_of(&shortened)) > room->width && (part = least_needed(&parts));) {
        is_telling &= part->worth == SAYS_NOTHING;
        part->worth = LEFT_OUT;
        join(&shortened, &parts);
    }
    is_telling &= width_of(plain_type, text_of(&shortened)) <= room->width;
    text_add(to, "%s", text_of(&shortened));
    text_free(&shortened);
    free(parts.items);
    return is_telling;
}

bool add_layer_label(text *to, const layer_history *named, const name_room *room)
{
    bool has_other_models = false;
    for (size_t i = 0; i < room->data->layers.list.count; i++) {
        const char *model = room->data->layers.list.items[i]->model;
        has_other_models |= *model && strcmp(model, named->model) != 0;
    }
    if (!*named->name)
        return add_short_name(to, *named->model ? named->model : "outside any layer", room);
    name_room rest = *room;
    if (has_other_models && *named->model) {
        text_add(to, "%s: ", named->model);
        rest.width -= width_of(plain_type, named->model) + width_of(plain_type, ": ");
    }
    return add_short_name(to, named->name, &rest);
}
