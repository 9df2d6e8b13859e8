#include "diagnose/libraries.h"

#include "diagnose/source.h"

struct library_line libraries_line(const struct evidence *e, uint64_t site)
{
    const struct rec_site *s = trace_site(e->trace, site);
    vec_each (excerpt, &e->trace->excerpts) {
        if (!s->package_file || excerpt->file != s->package_file) continue;
        return (struct library_line){evidence_line(e, s->package_file, s->package_line, s->package_function),
                                     say(e, "%s", trace_string(e->trace, excerpt->package)),
                                     say(e, "%s", trace_string(e->trace, excerpt->version)),
                                     say(e, "%s", trace_string(e->trace, excerpt->name))};
    }
    return (struct library_line){0};
}

struct library_line libraries_line_with(const struct evidence *e, uint64_t site, const char *keyword)
{
    struct library_line line = libraries_line(e, site);
    if (!line.at.file || !source_find_word(line.at.statement, keyword)) return (struct library_line){0};
    bool is_passed_on =
        trace_site(e->trace, site)->file && source_find_word(evidence_location(e, site).statement, keyword);
    return is_passed_on ? (struct library_line){0} : line;
}
