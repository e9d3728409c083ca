#include "analyzer/rules/fp32_advice.h"

#include <ctype.h>
#include <string.h>

enum { MOST_NAMES = 8 }; /* with more, little would be left in fp16 */

typedef struct {
    text names[MOST_NAMES];
    int count;
    bool is_normalised, is_too_long;
    bool has_known_end; /* the trace shows which layers follow the first */
} stretch;

static bool normalises(const layer *each)
{
    return each->type && strstr(each->type, "Norm");
}

static bool contains(const layer *outer, const layer *inner)
{
    size_t length = strlen(outer->name);
    return length == 0 || (strncmp(outer->name, inner->name, length) == 0 && inner->name[length] == '.');
}

/* As a Python string, with a star for each number that is followed by a dot. */
static void add_pattern(text *to, const char *name)
{
    text_add(to, "\"");
    while (*name) {
        size_t digits = strspn(name, "0123456789");
        if (digits > 0 && name[digits] == '.')
            text_add(to, "*");
        else if (digits > 0)
            text_add(to, "%.*s", (int)digits, name);
        else
            text_add(to, *name == '"' || *name == '\\' || iscntrl((unsigned char)*name) ? "\\x%02x" : "%c", *name);
        name += digits > 0 ? digits : 1;
    }
    text_add(to, "\"");
}

static void add_name(stretch *to, const layer *added)
{
    text pattern = {0};
    add_pattern(&pattern, added->name);
    bool is_new = true;
    for (int i = 0; i < to->count; i++)
        is_new &= !same_string(text_of(&to->names[i]), text_of(&pattern));
    to->is_too_long |= is_new && to->count == MOST_NAMES;
    if (is_new && !to->is_too_long)
        to->names[to->count++] = pattern;
    else
        text_free(&pattern);
}

/* Adds to `found`. A module's output follows those of its children, so a layer that contains the one before it is no
 * leaf. */
static stretch stretch_from(const observer *run, const layer *first, stretch found)
{
    bool was_normalised = found.is_normalised;
    found.is_normalised = normalises(first);
    size_t i = 0;
    while (i < run->outputs.count && !same_layer(run->outputs.items[i], first))
        i++;
    add_name(&found, first);
    found.has_known_end = i < run->outputs.count;
    while (++i < run->outputs.count && !found.is_normalised) {
        const layer *each = run->outputs.items[i], *before = run->outputs.items[i - 1];
        if (each == before || !same_string(each->model, first->model) || contains(each, before))
            continue;
        found.is_normalised = normalises(each);
        if (!found.is_normalised)
            add_name(&found, each);
    }
    found.is_normalised |= was_normalised;
    return found;
}

static void give_wrapper(description *out, const finding *found, const stretch *of)
{
    const char *device = same_string(found->process->backend, "cpu") ? "cpu" : "cuda";
    give_code(out, "import re");
    give_code(out, "stored = next((each.dtype for each in model.parameters()), torch.float32)");
    give_code(out, "def in_fp32(layer, cast_back=False):  # remove any autocast in the layer's own forward");
    give_code(out, "    wide = lambda x: x.float() if torch.is_tensor(x) and x.is_floating_point() else x");
    give_code(out, "    class Wide(type(layer)):");
    give_code(out, "        def forward(self, *args, **kwargs):");
    give_code(out, "            dtype = torch.half if torch.is_autocast_enabled(\"%s\") else stored", device);
    give_code(out, "            with torch.autocast(\"%s\", enabled=False):", device);
    give_code(out,
              "                output = super().forward(*map(wide, args), **{k: wide(v) for k, v in kwargs.items()})");
    give_code(out, "            is_real = torch.is_tensor(output) and output.is_floating_point()");
    give_code(out, "            return output.to(dtype) if cast_back and is_real else output");
    give_code(out, "    Wide.__name__ = type(layer).__name__");
    give_code(out, "    layer.float().__class__ = Wide");
    text *names = give_code(out, "kinds = [");
    for (int i = 0; i < of->count; i++)
        text_add(names, "%s%s", i ? ", " : "", text_of(&of->names[i]));
    text_add(names, "]");
    give_code(out,
              "chosen = [name for name, _ in model.named_modules() if re.sub(r\"\\d+\\.\", \"*.\", name) in kinds]");
    give_code(out, "assert chosen, \"`model` is not the module that these names are of\"");
    give_code(out, "for name, layer in model.named_modules():");
    if (of->is_normalised) {
        give_code(out, "    is_norm = \"Norm\" in type(layer).__name__ and not list(layer.children())");
        give_code(out, "    if is_norm and not any(name.startswith(outer + \".\") for outer in chosen):");
        give_code(out, "        in_fp32(layer, cast_back=True)");
    }
    give_code(out, "    %s name in chosen:", of->is_normalised ? "elif" : "if");
    give_code(out, "        in_fp32(layer)");
}

void advise_fp32(description *out, const finding *found, const layer *earlier)
{
    const observer *run = observer_of(out, found);
    bool has_earlier = earlier && *earlier->name && same_string(earlier->model, found->place.layer->model);
    stretch wide = has_earlier ? stretch_from(run, earlier, (stretch){0}) : (stretch){0};
    wide = stretch_from(run, found->place.layer, wide);
    text_add(&out->fix, "fp16 ends at 65,504. Bring this layer's input or weights into range, or train in bf16.");
    if (is_in_c(found) || wide.is_too_long || library_manages(run->loop.library)) {
        text_add(&out->fix, " To stay in fp16, compute in fp32 from this layer up to the next normalisation.");
    } else {
        text_add(&out->fix,
                 " To stay in fp16, run this on the %s, as `model`, before it is wrapped or trained. It runs ",
                 found->place.layer->model);
        if (wide.has_known_end)
            text_add(&out->fix, "the layers from here to %s in fp32, but no op outside them. ",
                     wide.is_normalised ? "the next normalisation" : "the model's end");
        else
            text_add(&out->fix, "this layer in fp32: add those that follow it, up to the next normalisation. ");
        text_add(&out->fix, "If the overflow moves on, as to an attention's product or along a residual stream, add "
                            "that layer to the list.");
        give_wrapper(out, found, &wide);
    }
    for (int i = 0; i < wide.count; i++)
        text_free(&wide.names[i]);
}

bool advise_one_layer_in_fp32(description *out, const finding *found)
{
    const layer *own = found->origin->layer;
    if (!own || library_manages(observer_of(out, found)->loop.library))
        return false;
    stretch wide = {0};
    add_name(&wide, own);
    text_add(&out->fix, "Compute that layer in fp32: run this on the %s, as `model`, before it is wrapped or trained.",
             own->model);
    give_wrapper(out, found, &wide);
    text_free(&wide.names[0]);
    return true;
}
