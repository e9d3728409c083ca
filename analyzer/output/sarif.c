/* The report as SARIF 2.1.0, for code review. GitHub's code scanning wants of every result a file from the repository's
 * root, a line, and a fingerprint by which it knows the result again. */
#include "analyzer/output/output.h"
#include "analyzer/output/repository.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Where a result is shown. */
typedef struct {
    const finding *found;
    const site *site; /* its own or its cause's; may be NULL */
    char *path;
    int line;
    uint64_t identity;
} anchor;

typedef LIST(anchor) anchor_list;

/* In a SARIF message, brackets make links and braces placeholders. */
static void add_message(cJSON *object, const char *name, const char *words)
{
    text message = {0};
    for (const char *at = words; *at; at++)
        text_add(&message, strchr("[]\\", *at) ? "\\%c" : strchr("{}", *at) ? "%c%c" : "%c", *at, *at);
    json_add_string(cJSON_AddObjectToObject(object, name), "text", text_of(&message));
    text_free(&message);
}

static cJSON *add_to_array(cJSON *array)
{
    cJSON *object = cJSON_CreateObject();
    cJSON_AddItemToArray(array, object);
    return object;
}

static void add_uri(cJSON *object, const char *path, const char *ending)
{
    text uri = {0};
    text_add(&uri, "%s", *path == '/' ? "file://" : "");
    for (const unsigned char *at = (const unsigned char *)path; *at; at++)
        text_add(&uri, (*at < 0x80 && isalnum(*at)) || strchr("/-._~", *at) ? "%c" : "%%%02X", *at);
    text_add(&uri, "%s", ending);
    json_add_string(object, "uri", text_of(&uri));
    text_free(&uri);
}

/* Not so "Cell In[5]" or "<string>". */
static bool is_in_a_file(const site *at)
{
    return at && *at->file && *at->file != '<' && strncmp(at->file, "Cell In[", strlen("Cell In[")) != 0;
}

static const site *site_of(const finding *found)
{
    while (!found->place.site && found->cause)
        found = found->cause;
    return found->place.site;
}

/* For a result that has no line in a file: the script or the imported log, and failing that the trace. */
static const char *stand_in_for(const analysis *of, const finding *found)
{
    struct stat status;
    const char *script = found->process->script;
    return script && stat(script, &status) == 0 && S_ISREG(status.st_mode) ? script : of->attempt->path;
}

/* FNV-1a. It must never change, or every alert would be closed and opened again. */
static uint64_t hash_of(const char *const *words, size_t count)
{
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    for (size_t i = 0; i < count; i++) {
        const char *each = words[i] ? words[i] : "";
        for (size_t at = 0, length = strlen(each); at <= length; at++)
            hash = (hash ^ (unsigned char)each[at]) * UINT64_C(0x100000001b3);
    }
    return hash;
}

/* The identity leaves out what changes from run to run: steps, the numbers of lines and cells, and folders above the
 * repository. */
static anchor anchor_of(const analysis *of, const finding *found, const char *root)
{
    const site *at = site_of(found);
    const layer *in = found->place.layer;
    bool has_file = is_in_a_file(at);
    char *path = repository_path(root, has_file ? at->file : stand_in_for(of, found));
    const char *file = !has_file ? NULL : *path == '/' ? base_name(path) : path, *source = at ? at->source : NULL;
    const char *words[] = {found->rule->id, file, source, in ? in->model : NULL, in ? in->name : NULL, found->place.op};
    return (anchor){found, at, path, has_file && at->line > 0 ? at->line : 1, hash_of(words, COUNT_OF(words))};
}

static void add_location(cJSON *result, const anchor *at)
{
    cJSON *location = add_to_array(cJSON_AddArrayToObject(result, "locations"));
    cJSON *physical = cJSON_AddObjectToObject(location, "physicalLocation");
    cJSON *artifact = cJSON_AddObjectToObject(physical, "artifactLocation");
    add_uri(artifact, at->path, "");
    if (*at->path != '/')
        json_add_string(artifact, "uriBaseId", "SRCROOT");
    json_add_number(cJSON_AddObjectToObject(physical, "region"), "startLine", at->line);
    const layer *in = at->found->place.layer;
    if (in && *in->name)
        json_add_string(add_to_array(cJSON_AddArrayToObject(location, "logicalLocations")), "fullyQualifiedName",
                        in->name);
}

/* Results on lines that read alike are numbered down the file. GitHub looks at no other key. */
static void add_fingerprint(cJSON *result, const anchor_list *all, const anchor *own)
{
    int number = 1;
    for (const anchor *each = all->items; each < all->items + all->count; each++)
        number += each->identity == own->identity && (each->line != own->line ? each->line < own->line : each < own);
    text print = {0};
    text_add(&print, "%016llx:%d", (unsigned long long)own->identity, number);
    json_add_string(cJSON_AddObjectToObject(result, "partialFingerprints"), "primaryLocationLineHash", text_of(&print));
    text_free(&print);
}

static void add_result(cJSON *results, const analysis *of, const anchor_list *all, const anchor *at)
{
    const finding *found = at->found;
    description words;
    text plain = {0};
    describe(of, found, &words);
    if (at->site && !is_in_a_file(at->site))
        text_add(&plain, "%s, line %d: ", at->site->file, at->site->line);
    description_message(found, &words, &plain);
    text_add(&plain, " Do: ");
    description_fix(&words, &plain);

    cJSON *result = add_to_array(results);
    json_add_string(result, "ruleId", found->rule->id);
    json_add_string(result, "level", severity_names[found->severity]);
    add_message(result, "message", text_of(&plain));
    add_location(result, at);
    add_fingerprint(result, all, at);
    json_add_number(result, "occurrenceCount", (double)found->count);
    text_free(&plain);
    description_free(&words);
}

static void add_results(cJSON *run, const analysis *of, const char *root)
{
    anchor_list anchors = {0};
    for (size_t i = 0; i < of->findings.count; i++) {
        if (of->findings.items[i]->shown)
            *LIST_PUSH(anchors) = anchor_of(of, of->findings.items[i], root);
    }
    cJSON *results = cJSON_AddArrayToObject(run, "results");
    for (size_t i = 0; i < anchors.count; i++) {
        add_result(results, of, &anchors, &anchors.items[i]);
        free(anchors.items[i].path);
    }
    free(anchors.items);
}

/* The repository around the current folder, else that of the findings' code, else the current folder. May be NULL. */
static char *find_root(const analysis *of)
{
    char *root = repository_around(".");
    for (size_t i = 0; !root && i < of->findings.count; i++) {
        const site *at = of->findings.items[i]->place.site;
        root = is_in_a_file(at) ? repository_around(at->file) : NULL;
    }
    return root ? root : getcwd(NULL, 0);
}

static void add_tool(cJSON *run)
{
    cJSON *driver = cJSON_AddObjectToObject(cJSON_AddObjectToObject(run, "tool"), "driver");
    json_add_string(driver, "name", "gsanalyze");
    json_add_string(driver, "version", GS_VERSION);
    cJSON *list = cJSON_AddArrayToObject(driver, "rules");
    for (size_t i = 0; i < rule_count; i++) {
        cJSON *entry = add_to_array(list);
        json_add_string(entry, "id", rules[i]->id);
        add_message(entry, "shortDescription", rules[i]->summary);
        add_message(entry, "fullDescription", rules[i]->harm);
        add_message(entry, "help", rules[i]->fix);
        json_add_string(cJSON_AddObjectToObject(entry, "defaultConfiguration"), "level",
                        severity_names[rules[i]->severity]);
    }
}

static void add_coverage(cJSON *run, const analysis *of)
{
    cJSON *invocation = add_to_array(cJSON_AddArrayToObject(run, "invocations"));
    cJSON_AddTrueToObject(invocation, "executionSuccessful");
    cJSON *notes = cJSON_AddArrayToObject(invocation, "toolExecutionNotifications");
    sentences coverage = verdict_coverage(of);
    for (size_t i = 0; i < coverage.count; i++) {
        cJSON *note = add_to_array(notes);
        json_add_string(note, "level", "note");
        add_message(note, "message", text_of(&coverage.items[i]));
    }
    sentences_free(&coverage);
}

void write_sarif_report(const analysis *of, FILE *out)
{
    char *root = find_root(of);
    cJSON *log = cJSON_CreateObject();
    json_add_string(log, "$schema",
                    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json");
    json_add_string(log, "version", "2.1.0");
    cJSON *run = add_to_array(cJSON_AddArrayToObject(log, "runs"));
    add_tool(run);
    add_coverage(run, of);
    json_add_verdict(cJSON_AddObjectToObject(run, "properties"), of);
    if (root && root[1])
        add_uri(cJSON_AddObjectToObject(cJSON_AddObjectToObject(run, "originalUriBaseIds"), "SRCROOT"), root, "/");
    add_results(run, of, root);
    free(root);
    json_write(log, false, out);
}
