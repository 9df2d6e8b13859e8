/* csv.c: a table as RFC 4180 has it. Every cell is written with a comma after it, which end_row takes back. */
#include <inttypes.h>

#include "base/map.h"
#include "base/text.h"
#include "base/util.h"
#include "report/export/export.h"
#include "report/export/labels.h"

/* A spreadsheet runs a cell that starts with one of these, quoted or not. Some read the full-width forms alike. */
static bool looks_like_formula(const char *string)
{
    static const char *const starts[] = {"=", "+", "-", "@", "\t", "\r", "\n", "\uff1d", "\uff0b", "\uff0d", "\uff20"};
    string += strspn(string, " ");
    for (size_t i = 0; i < COUNT_OF(starts); i++)
        if (str_starts(string, starts[i])) return true;
    return false;
}

/* The table may go to a terminal, which would obey these. */
static bool is_control(uint32_t c)
{
    return char_is_control(c) && c != '\t' && c != '\r' && c != '\n';
}

/* For text that caulk did not choose. */
static void put_text(struct text *out, const char *string)
{
    text_put(out, looks_like_formula(string) ? "\"'" : "\"");
    while (*string) {
        uint32_t c = utf8_take(&string);
        if (c == '"') text_put(out, "\"");
        text_put_utf8(out, is_control(c) ? CHAR_REPLACEMENT : c);
    }
    text_put(out, "\",");
}

static void put_number(struct text *out, uint64_t number)
{
    text_printf(out, "%" PRIu64 ",", number);
}

/* An empty cell leaves a gap in a chart, where 0 would draw a fall. */
static void put_if(struct text *out, bool is_known, uint64_t number)
{
    if (is_known)
        put_number(out, number);
    else
        text_put(out, ",");
}

static void put_seconds(struct text *out, uint64_t time_us)
{
    text_printf(out, "%" PRIu64 ".%06" PRIu64 ",", time_us / 1000000, time_us % 1000000);
}

static void end_row(struct text *out)
{
    text_cut(out, out->count - 1);
    text_put(out, "\r\n");
}

/* The sum of each device's latest reading. */
struct device_totals {
    size_t taken;      /* records so far */
    struct map latest; /* 1 + a record's index, by device */
    uint64_t allocated, reserved;
};

static void read_devices_until(struct device_totals *totals, const struct trace *trace, uint64_t tick)
{
    while (totals->taken < trace->devices.count && trace->devices.at[totals->taken].tick <= tick) {
        static const struct rec_device none;
        const struct rec_device *now = &trace->devices.at[totals->taken++];
        uint64_t *latest = map_ensure(&totals->latest, hash_mix(0, now->device));
        const struct rec_device *before = *latest ? &trace->devices.at[*latest - 1] : &none;
        totals->allocated += now->allocated - before->allocated;
        totals->reserved += now->reserved - before->reserved;
        *latest = totals->taken;
    }
}

static void put_samples(struct text *out, const struct trace *trace)
{
    if (!out->count)
        text_put(out, "host,pid,role,rank,worker,clock,step,seconds,unix_time,tensor_floor_bytes,tensor_peak_bytes,"
                      "graph_nodes,in_use_bytes,resident_bytes,malloc_used_bytes,malloc_free_bytes,python_bytes,"
                      "device_allocated_bytes,device_reserved_bytes,command\r\n");
    const struct rec_process *process = &trace->process;
    struct arena arena = {0};
    struct device_totals devices = {0};
    vec_each (sample, &trace->samples) {
        put_text(out, trace_string(trace, process->host));
        text_printf(out, "%" PRIu64 ",%s,", process->pid, process_role(&trace->process));
        put_if(out, process->rank, process->rank - 1);
        put_if(out, process->worker, process->worker - 1);
        text_printf(out, "%s,%" PRIu64 ",", label_clock(&arena, sample->clock), sample->step);
        put_seconds(out, sample->time_us);
        put_seconds(out, process->started_us + sample->time_us);
        put_number(out, sample->tensor_low);
        put_number(out, sample->tensor_peak);
        put_number(out, sample->nodes_low);
        put_if(out, rec_sample_in_use(sample), rec_sample_in_use(sample));
        put_if(out, sample->resident, sample->resident);
        put_if(out, sample->malloc_used, sample->malloc_used);
        put_if(out, sample->malloc_used, sample->malloc_free);
        put_if(out, sample->python_used, sample->python_used);
        read_devices_until(&devices, trace, sample->tick);
        put_if(out, devices.taken, devices.allocated);
        /* Where only censuses count a device's tensors, its reserve is unknown. */
        put_if(out, devices.reserved || (devices.taken && !devices.allocated), devices.reserved);
        put_text(out, trace_string(trace, process->command));
        end_row(out);
    }
    map_free(&devices.latest);
    arena_free(&arena);
}

static void put_events(struct text *out, const struct trace *trace)
{
    const struct snapshot *snapshot = trace->snapshot;
    if (!out->count) text_put(out, "device,event,action,bytes,in_use_bytes,reserved_bytes,file,line,function\r\n");
    vec_each (event, &snapshot->events) {
        const struct rec_site *site = trace_site(trace, event->site);
        text_printf(out, "%" PRIu64 ",%td,%s,", snapshot->device - SNAPSHOT_FIRST_DEVICE, event - snapshot->events.at,
                    action_name(event->action));
        put_number(out, event->bytes);
        put_number(out, event->in_use);
        put_number(out, event->reserved);
        if (site->file) {
            put_text(out, trace_string(trace, site->file));
            put_number(out, site->line);
            put_text(out, trace_string(trace, site->function));
        } else {
            text_put(out, ",,,");
        }
        end_row(out);
    }
}

static void add_trace(void *out, const struct trace *trace, const struct rec_end *launcher)
{
    (void)launcher;
    (trace->snapshot ? put_events : put_samples)(out, trace);
}

int export_csv(const struct traces *traces, struct text *out, struct err *err)
{
    return export_visit(traces, add_trace, out, err);
}
