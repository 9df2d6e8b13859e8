#include "report/report_inspection.h"

#include "base/json.h"

enum { SHOWN_HOLDINGS = 15, SHOWN_ROUTES = 12, NAME_COLUMN = 24, PATH_COLUMN = 4 };

static void put_holding(const struct holding *holding, struct terminal *t)
{
    terminal_printf(t, STYLE_PLAIN, "%9s %12s  ", BYTES(holding->bytes), BYTES(holding->freed_bytes));
    terminal_put(t, STYLE_BOLD, holding->name);
    terminal_put(t, STYLE_PLAIN, "  ");
    terminal_wrap(t, STYLE_PLAIN, NAME_COLUMN + 2, holding->description);
    terminal_end_line(t);
    if (!str_is(holding->path, holding->name) && 2 * holding->freed_bytes >= holding->bytes)
        terminal_item(t, STYLE_PLAIN, holding->path, STYLE_FRAME, "%*sin ", NAME_COLUMN + 2, "");
    if (holding->made_at)
        terminal_item(t, STYLE_PLAIN, holding->made_at, STYLE_FRAME, "%*smade at ", NAME_COLUMN + 2, "");
}

static void put_census(const struct inspection *census, struct terminal *t)
{
    terminal_printf(t, STYLE_PLAIN, "%s in tensors", BYTES(census->tensor_bytes));
    bool is_plain = census->devices.count == 1 && str_is(census->devices.at->text, "cpu");
    for (size_t i = 0; i < census->devices.count && !is_plain; i++)
        terminal_printf(t, STYLE_PLAIN, "%s%s on %s%s", i ? ", " : " (", BYTES(census->devices.at[i].bytes),
                        census->devices.at[i].text, i + 1 == census->devices.count ? ")" : "");
    terminal_printf(t, STYLE_PLAIN, ", and %s in other objects, mostly the libraries' own if not listed",
                    BYTES(census->other_bytes));
    terminal_end_line(t);
    if (!census->holdings.count) return;
    terminal_end_line(t);
    terminal_printf(t, STYLE_BOLD, "%9s %12s", "holds", "holds alone");
    terminal_end_line(t);
    for (size_t i = 0; i < min_u64(census->holdings.count, SHOWN_HOLDINGS); i++)
        put_holding(&census->holdings.at[i], t);
    if (census->holdings.count <= SHOWN_HOLDINGS) return;
    terminal_printf(t, STYLE_PLAIN, "%*sand %zu smaller holders", NAME_COLUMN, "",
                    census->holdings.count - SHOWN_HOLDINGS);
    terminal_end_line(t);
}

static void put_routes(const struct route *routes, size_t count, struct terminal *t)
{
    for (size_t i = 0; i < min_u64(count, SHOWN_ROUTES); i++) {
        const struct route *route = &routes[i];
        terminal_printf(t, STYLE_PLAIN, "%*s", PATH_COLUMN, "");
        terminal_wrap(t, STYLE_PLAIN, PATH_COLUMN + 4, route->path);
        if (route->scope) terminal_printf(t, STYLE_FRAME, "  (%s)", route->scope);
        terminal_end_line(t);
    }
    if (count > SHOWN_ROUTES) {
        terminal_printf(t, STYLE_PLAIN, "%*sand %zu more", PATH_COLUMN, "", count - SHOWN_ROUTES);
        terminal_end_line(t);
    }
}

static void put_sizes(const struct sized_text *sizes, size_t count, struct terminal *t)
{
    for (size_t i = 0; i < count; i++)
        terminal_item(t, STYLE_PLAIN, sizes[i].text, STYLE_PLAIN, "%*s%8s  ", PATH_COLUMN, "", BYTES(sizes[i].bytes));
}

static void put_why(const struct inspection *why, struct terminal *t)
{
    size_t certain = 0;
    vec_each (route, &why->routes) certain += route->is_certain;
    if (certain)
        terminal_printf(t, STYLE_PLAIN, "this %s is kept alive by", why->subject_type);
    else
        terminal_printf(t, STYLE_PLAIN, "nothing that caulk can see keeps this %s alive but the call itself",
                        why->subject_type);
    terminal_end_line(t);
    put_routes(why->routes.at, certain, t);
    if (certain < why->routes.count) {
        terminal_paragraph(t, STYLE_PLAIN, "and perhaps by these, which reach a part of the same graph or collection");
        put_routes(why->routes.at + certain, why->routes.count - certain, t);
    }
    terminal_end_line(t);
    terminal_printf(t, STYLE_BOLD, "%s would be freed with it", BYTES(why->freed_bytes));
    terminal_put(t, STYLE_PLAIN, ": ");
    terminal_wrap(t, STYLE_PLAIN, PATH_COLUMN, why->contents);
    terminal_end_line(t);
    put_sizes(why->parts.at, why->parts.count, t);
    if (why->made_at) terminal_item(t, STYLE_PLAIN, why->made_at, STYLE_FRAME, "%*smade at ", PATH_COLUMN, "");
    if (!why->sharers.count) return;
    terminal_printf(t, STYLE_BOLD, "%s that it refers to would stay", BYTES(why->shared_bytes));
    terminal_put(t, STYLE_PLAIN, ", kept by");
    terminal_end_line(t);
    put_sizes(why->sharers.at, why->sharers.count, t);
}

static void put_remark(struct terminal *t, const char *text)
{
    if (!text) return;
    terminal_end_line(t);
    terminal_paragraph(t, STYLE_PLAIN, text);
}

void report_inspection_text(const struct inspection *inspection, struct terminal *t)
{
    terminal_put(t, STYLE_BOLD, "caulk: ");
    (inspection->subject_type ? put_why : put_census)(inspection, t);
    if (inspection->is_partial)
        put_remark(t, "The heap is too large to walk within the time allowed, so only part of it was seen.");
    vec_each (holding, &inspection->holdings) put_remark(t, holding->advice);
    vec_each (advice, &inspection->advice) put_remark(t, *advice);
}

static const char *kind_name(enum keeper_kind kind)
{
    static const char *const names[] = {"variable", "results", "traceback", "shell", "library", "garbage", "native"};
    return names[kind];
}

static void json_sizes(struct json *json, const char *key, const char *name_key, const struct sized_text *sizes,
                       size_t count)
{
    json_open(json, key, '[');
    for (size_t i = 0; i < count; i++) {
        json_open(json, NULL, '{');
        json_string(json, name_key, sizes[i].text);
        json_count(json, "bytes", sizes[i].bytes);
        json_close(json, '}');
    }
    json_close(json, ']');
}

static void json_census(const struct inspection *census, struct json *json)
{
    json_count(json, "tensor_bytes", census->tensor_bytes);
    json_count(json, "other_bytes", census->other_bytes);
    json_sizes(json, "devices", "device", census->devices.at, census->devices.count);
    json_open(json, "holders", '[');
    vec_each (holding, &census->holdings) {
        json_open(json, NULL, '{');
        json_string(json, "name", holding->name);
        json_string(json, "kind", kind_name(holding->kind));
        json_string(json, "description", holding->description);
        json_count(json, "bytes", holding->bytes);
        json_count(json, "freed_bytes", holding->freed_bytes);
        json_string(json, "path", holding->path);
        json_string(json, "made_at", holding->made_at);
        json_string(json, "advice", holding->advice);
        json_close(json, '}');
    }
    json_close(json, ']');
}

static void json_why(const struct inspection *why, struct json *json)
{
    json_string(json, "type", why->subject_type);
    json_open(json, "routes", '[');
    vec_each (route, &why->routes) {
        json_open(json, NULL, '{');
        json_string(json, "path", route->path);
        json_string(json, "scope", route->scope);
        json_string(json, "kind", kind_name(route->kind));
        json_bool(json, "certain", route->is_certain);
        json_close(json, '}');
    }
    json_close(json, ']');
    json_count(json, "freed_bytes", why->freed_bytes);
    json_string(json, "made_at", why->made_at);
    json_sizes(json, "parts", "path", why->parts.at, why->parts.count);
    json_count(json, "shared_bytes", why->shared_bytes);
    json_sizes(json, "shared_with", "name", why->sharers.at, why->sharers.count);
    json_open(json, "advice", '[');
    vec_each (advice, &why->advice) json_string(json, NULL, *advice);
    json_close(json, ']');
}

void report_inspection_json(const struct inspection *inspection, struct text *out)
{
    struct json json = {.out = out};
    json_open(&json, NULL, '{');
    (inspection->subject_type ? json_why : json_census)(inspection, &json);
    json_bool(&json, "partial", inspection->is_partial);
    json_close(&json, '}');
}
