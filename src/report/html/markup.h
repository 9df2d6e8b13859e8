/* markup.h: writes HTML. Users' text enters the page only through these, and so stays text. */
#ifndef CAULK_HTML_MARKUP_H
#define CAULK_HTML_MARKUP_H

#include "base/json.h"
#include "base/text.h"

/* The format is HTML, with directives of its own:
 *   %s  text, escaped
 *   %p  prose: the same, with what stands between backticks set as code, and sizes kept on one line
 *   %P  prose that starts with a capital
 *   %u  a uint64_t
 *   %L  a struct location *, as "train.py:31" */
void markup(struct text *out, const char *format, ...);
/* A JSON string, in the form that %s would show it. */
void markup_json_string(struct json *json, const char *key, const char *string);
/* JSON as the content of a script element, which nothing in it can end. */
void markup_json(struct text *out, const struct text *json);

#endif
