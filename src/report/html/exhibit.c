#include "report/html/exhibit.h"

#include "diagnose/lines.h"
#include "diagnose/source.h"
#include "report/html/markup.h"
#include "report/phrasing.h"

enum { LINES_BEFORE = 4, LINES_AFTER = 2, NEARBY_LINES = 9, MAX_INDENT = 20, MAX_LINKS = 9 };

static size_t indent_of(const char *line)
{
    size_t columns = 0;
    for (; *line == ' ' || *line == '\t'; line++) columns += *line == '\t' ? 4 : 1;
    return columns;
}

static bool is_at(const struct location *at, const char *file, uint64_t line)
{
    return at->file && at->line == line && str_is(at->file, file);
}

static void put_line(struct text *out, const struct finding *finding, const char *file, uint64_t line,
                     const char *indent, const char *code)
{
    bool keeps = is_at(&finding->kept_at, file, line), makes = !keeps && is_at(&finding->allocated_at, file, line);
    const char *kind = keeps ? "keeps" : makes ? "makes" : "";
    markup(out, "<div class=\"line %s\"><span>%u</span><i>%s</i><code>%s</code>", kind, line, indent, code);
    if (keeps && finding->remark && !finding->kept_in.at.file) markup(out, "<em>%p</em>", finding->remark);
    if (makes) markup(out, "<em>the memory is made here</em>");
    markup(out, "</div>\n");
}

static bool is_blank(const struct evidence *e, const char *source, uint64_t line)
{
    return !source_line(e->arena, source_find_line(source, line))[0];
}

static void put_lines(struct text *out, const struct evidence *e, const struct finding *finding,
                      const struct location *at, uint64_t first, uint64_t last)
{
    const char *source = lines_source(e, at);
    if (is_blank(e, source, at->line)) {
        put_line(out, finding, at->file, at->line, "", "…");
        return;
    }
    while (first < at->line && is_blank(e, source, first)) first++;
    while (last > at->line && is_blank(e, source, last)) last--;
    size_t margin = SIZE_MAX;
    for (uint64_t line = first; line <= last; line++)
        if (!is_blank(e, source, line)) margin = min_u64(margin, indent_of(source_find_line(source, line)));
    for (uint64_t line = first; line <= last; line++) {
        const char *start = source_find_line(source, line);
        int indent = start ? (int)min_u64(excess(indent_of(start), margin), MAX_INDENT) : 0;
        put_line(out, finding, at->file, line, say(e, "%*s", indent, ""), source_line(e->arena, start));
    }
}

static void put_excerpt(struct text *out, const struct evidence *e, const struct finding *finding,
                        const struct location *at, uint64_t first, uint64_t last)
{
    bool has_function = at->function && at->function[0] && at->function[0] != '<';
    markup(out, "<figure class=\"source\"><figcaption><b>%L</b>%s</figcaption>\n", at,
           has_function ? say(e, " in %s()", at->function) : "");
    put_lines(out, e, finding, at, first, last);
    markup(out, "</figure>\n");
}

static void put_library_line(struct text *out, const struct finding *finding)
{
    const struct library_line *in = &finding->kept_in;
    markup(out, "<figure class=\"source\"><figcaption><b>%L</b> in %s %s</figcaption>\n",
           &(struct location){in->name, in->at.line, "", "", ""}, in->package, in->version);
    markup(out, "<div class=\"line keeps\"><span>%u</span><i></i><code>%s</code>", in->at.line,
           in->at.code[0] ? in->at.code : "…");
    if (finding->remark) markup(out, "<em>%p</em>", finding->remark);
    markup(out, "</div>\n</figure>\n");
}

static void put_sources(struct text *out, const struct evidence *e, const struct finding *finding)
{
    const struct location *kept = &finding->kept_at, *made = &finding->allocated_at;
    bool is_elsewhere = phrasing_is_made_elsewhere(finding);
    bool is_nearby = is_elsewhere && kept->file && str_is(kept->file, made->file) && lines_source(e, kept) &&
                     excess(kept->line, made->line) + excess(made->line, kept->line) <= NEARBY_LINES;
    if (!kept->file && !is_elsewhere) return;
    markup(out, "<div class=\"sources\">\n");
    if (kept->file && !(finding->kept_in.at.file && str_is(kept->file, finding->kept_in.at.file))) {
        uint64_t first = excess(kept->line, LINES_BEFORE), last = kept->line + LINES_AFTER;
        put_excerpt(out, e, finding, kept, is_nearby ? min_u64(first, excess(made->line, 1)) : first,
                    is_nearby ? max_u64(last, made->line) : last);
    }
    if (finding->kept_in.at.file) put_library_line(out, finding);
    if (is_elsewhere && !is_nearby) put_excerpt(out, e, finding, made, excess(made->line, 1), made->line + 1);
    markup(out, "</div>\n");
}

static const char *describe_group(const struct evidence *e, const struct retention *r, uint32_t vertex)
{
    const struct rec_group *group = retention_group(r, vertex);
    if (group->edge == EDGE_GRAPH) return say(e, "%s graph node%s", COUNT(group->own.nodes), plural(group->own.nodes));
    const char *type = retention_type(r, vertex);
    if (group->count > 1) return say(e, "%s × %s", COUNT(group->count), type);
    return group->flags & GROUP_CONTAINER && group->length ? say(e, "%s of %s", type, COUNT(group->length)) : type;
}

static const char *without_arrow(const char *step)
{
    const char *arrow = strstr(step, " → ");
    return arrow && (arrow == step || str_starts(step, " (")) ? arrow + strlen(" → ") : step;
}

/* One box for each group that adds to the path's text: a module's table of children, for one, does not. */
static void put_chain(struct text *out, const struct evidence *e, struct sighting target)
{
    const struct retention *r = target.r;
    const char *whole = paths_full(r, target.vertex), *scope = paths_scope(r, target.vertex);
    struct link {
        uint32_t vertex;
        size_t end;
    } links[MAX_LINKS];
    size_t count = 0;
    for (uint32_t at = target.vertex; at; at = retention_parent(r, at)) {
        const char *path = paths_full(r, at);
        if (!str_starts(whole, path) || (count && strlen(path) >= links[count - 1].end)) continue;
        /* In a long path, the steps after the first run together. */
        count -= count == MAX_LINKS;
        links[count++] = (struct link){at, strlen(path)};
    }
    for (size_t start = 0; count-- > 0; start = links[count].end) {
        const char *step = arena_copy(e->arena, whole + start, links[count].end - start);
        /* A graph's head and the nodes behind it get a box each. */
        bool is_graph = retention_group(r, links[count].vertex)->edge == EDGE_GRAPH;
        const char *name = without_arrow(step), *behind = is_graph ? strstr(name, " → ") : NULL;
        if (behind) markup(out, "<li><code>%s</code></li>", arena_copy(e->arena, name, (size_t)(behind - name)));
        markup(out, "<li><code>%s</code><span>%s%s</span></li>", behind ? without_arrow(behind) : name,
               describe_group(e, r, links[count].vertex), !start && scope ? say(e, ", %s", scope) : "");
    }
}

static void put_holders(struct text *out, const struct study *study, const struct finding *finding)
{
    if (!finding->holder_count) return;
    markup(out, "<figure class=\"holders\"><figcaption>What holds it</figcaption><div class=\"chains\">\n");
    for (size_t i = 0; i < finding->holder_count; i++) {
        struct sighting target = study_find_holder(study, finding, finding->holders[i]);
        markup(out, "<ol class=\"chain\" aria-label=\"%s\">", finding->holders[i]);
        if (target.r)
            put_chain(out, &study->e, target);
        else
            markup(out, "<li><code>%s</code></li>", finding->holders[i]);
        markup(out, "</ol>\n");
    }
    markup(out, "</div><p class=\"payload\"><b>%s</b>%s</p></figure>\n",
           finding->bytes ? BYTES(finding->bytes) : "the graph",
           finding->step ? say(&study->e, " at step %s", COUNT(finding->step)) : "");
}

void exhibit_put(struct text *out, const struct study *study, const struct finding *finding)
{
    markup(out, "<div class=\"exhibit\">\n");
    put_sources(out, &study->e, finding);
    put_holders(out, study, finding);
    markup(out, "</div>\n");
}
