#include "report/report_devices.h"

#include <inttypes.h>

#include "base/units.h"
#include "base/util.h"

enum { INDENT = 7, MAX_SHOWN = 8 };

static bool spans_processes(const struct diagnosis *diagnosis)
{
    vec_each (device, &diagnosis->devices)
        if (device->pid != diagnosis->devices.at->pid) return true;
    return false;
}

static const char *describe_driver(struct arena *arena, const struct device_memory *device)
{
    if (device->driver_process)
        return arena_printf(arena, ", %s of %s by the driver", BYTES(device->driver_process),
                            BYTES(device->driver_total));
    if (device->driver_used)
        return arena_printf(arena, ", %s of %s by the driver for all processes", BYTES(device->driver_used),
                            BYTES(device->driver_total));
    return device->driver_total ? arena_printf(arena, ", of %s", BYTES(device->driver_total)) : "";
}

static const char *describe(struct arena *arena, const struct device_memory *device)
{
    const char *driver = describe_driver(arena, device);
    if (device->is_unreported && !device->is_counted)
        return arena_printf(arena, "%s in the tensors found%s", BYTES(device->allocated), driver);
    return arena_printf(arena, "%s allocated (peak %s), %s reserved%s", BYTES(device->allocated),
                        BYTES(device->peak_allocated), BYTES(device->reserved), driver);
}

void report_devices_text(const struct diagnosis *diagnosis, struct terminal *t)
{
    struct arena arena = {0};
    for (size_t i = 0; i < min_u64(diagnosis->devices.count, MAX_SHOWN); i++) {
        const struct device_memory *device = &diagnosis->devices.at[i];
        terminal_printf(t, STYLE_PLAIN, "%*s%s", INDENT, "", device->name);
        if (spans_processes(diagnosis)) terminal_printf(t, STYLE_PLAIN, " in process %" PRIu64, device->pid);
        terminal_put(t, STYLE_PLAIN, ": ");
        terminal_wrap(t, STYLE_PLAIN, INDENT, describe(&arena, device));
        terminal_end_line(t);
    }
    if (diagnosis->devices.count > MAX_SHOWN) {
        terminal_printf(t, STYLE_PLAIN, "%*sand %zu more; --json has them all", INDENT, "",
                        diagnosis->devices.count - MAX_SHOWN);
        terminal_end_line(t);
    }
    arena_free(&arena);
}

void report_devices_json(const struct diagnosis *diagnosis, struct json *json)
{
    json_open(json, "devices", '[');
    vec_each (device, &diagnosis->devices) {
        bool has_totals = !device->is_unreported || device->is_counted;
        json_open(json, NULL, '{');
        json_string(json, "device", device->name);
        json_count(json, "pid", device->pid);
        json_string(json, "source", !device->is_unreported ? "reports" : device->is_counted ? "counters" : "censuses");
        json_count(json, "allocated", device->allocated);
        json_count(json, "peak_allocated", device->peak_allocated);
        json_count_if(json, "reserved", has_totals, device->reserved);
        json_count_if(json, "peak_reserved", has_totals, device->peak_reserved);
        json_count_if(json, "driver_process", device->driver_process, device->driver_process);
        json_count_if(json, "driver_used", device->driver_used, device->driver_used);
        json_count_if(json, "driver_total", device->driver_total, device->driver_total);
        json_count_if(json, "failures", !device->is_unreported, device->failures);
        json_count_if(json, "pinned_host", device->pinned_host, device->pinned_host);
        json_close(json, '}');
    }
    json_close(json, ']');
}
