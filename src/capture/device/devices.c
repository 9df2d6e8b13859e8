#include "capture/device/devices.h"

#include "base/util.h"
#include "capture/core/lock.h"
#include "capture/core/tuning.h"
#include "capture/device/counters.h"
#include "capture/device/nvml.h"

enum { CUDA = 1 };

/* Under the lock. NULL for the CPU, and once the table is full. */
static struct device_entry *entry_of(struct devices *devices, unsigned device)
{
    for (unsigned i = 0; i < devices->count; i++)
        if (devices->at[i].reported.device == device) return &devices->at[i];
    if (!device || devices->is_cut_off || devices->count == MAX_DEVICES) return NULL;
    devices->at[devices->count] = (struct device_entry){.reported.device = device};
    return &devices->at[devices->count++];
}

static void set_usage(struct rec_device *record, uint64_t allocated, uint64_t reserved)
{
    record->allocated = allocated;
    record->reserved = reserved;
    record->peak_allocated = max_u64(record->peak_allocated, allocated);
    record->peak_reserved = max_u64(record->peak_reserved, reserved);
}

void devices_note_usage(struct devices *devices, unsigned device, uint64_t allocated, uint64_t reserved)
{
    struct device_entry *entry = entry_of(devices, device);
    if (entry) set_usage(&entry->reported, allocated, reserved);
}

void devices_note_failure(struct devices *devices, unsigned device, uint64_t requested, uint64_t allocated,
                          uint64_t reserved)
{
    struct device_entry *entry = entry_of(devices, device);
    if (!entry) return;
    struct rec_device *record = &entry->reported;
    set_usage(record, allocated, reserved);
    entry->has_refused = true;
    record->failures++;
    record->hidden_failures++;
    record->failed_request = requested;
    record->failed_allocated = allocated;
    record->failed_reserved = reserved;
}

uint64_t devices_note_error(struct devices *devices, unsigned device)
{
    struct device_entry *entry = entry_of(devices, device);
    if (!entry) return 0;
    struct rec_device *record = &entry->reported;
    if (!entry->has_refused) devices_note_failure(devices, device, 0, record->allocated, record->reserved);
    entry->has_refused = false;
    record->hidden_failures--;
    return record->failed_request;
}

void devices_note_unreported(struct devices *devices, unsigned device, uint64_t bytes)
{
    lock_take();
    struct device_entry *entry = entry_of(devices, device);
    lock_release();
    if (entry) entry->unreported += bytes;
}

static void stand_in_for_reports(struct device_entry *entry, struct rec_device *record)
{
    entry->peak_unreported = max_u64(entry->peak_unreported, record->unreported);
    struct counters counters =
        record->device / 256 == CUDA ? counters_of_cuda(record->device % 256) : (struct counters){0};
    record->source = counters.peak_allocated ? SOURCE_COUNTERS : SOURCE_CENSUSES;
    if (!counters.peak_allocated) counters = (struct counters){record->unreported, 0, entry->peak_unreported, 0};
    record->allocated = counters.allocated;
    record->reserved = counters.reserved;
    record->peak_allocated = counters.peak_allocated;
    record->peak_reserved = counters.peak_reserved;
}

static void ask_driver(struct devices *devices, const struct recorder *recorder, struct device_entry *entry,
                       struct rec_device *record)
{
    bool is_first_failure = record->failures && !entry->published_failures;
    if (entry->has_asked_driver && !is_first_failure &&
        !budget_allows(DRIVER_READINGS, devices->driver_spent_us, record->time_us))
        return;
    uint64_t start_us = recorder_elapsed_us(recorder);
    struct driver_memory driver = nvml_read(record->device % 256);
    /* The first call starts NVML, which can take a second and says nothing of what the next will cost. */
    if (entry->has_asked_driver) devices->driver_spent_us += recorder_elapsed_us(recorder) - start_us;
    entry->has_asked_driver = true;

    /* Less than the allocator holds is another process that has our id on the host. */
    if (driver.process >= record->allocated) record->driver_process = driver.process;
    record->driver_used = driver.used;
    record->driver_total = driver.total;
    record->card = driver.card;
    double fraction = counters_fraction(record->device % 256);
    if (fraction < 1) record->allowed = (uint64_t)(fraction * (double)driver.total);
    entry->room = rec_device_room(record);
}

void devices_publish(struct devices *devices, struct recorder *recorder, uint64_t tick)
{
    devices->outside = 0;
    for (unsigned i = 0;; i++) {
        struct device_entry *entry = &devices->at[i];
        lock_take();
        struct rec_device record = i < devices->count ? entry->reported : (struct rec_device){0};
        lock_release();
        if (!record.device) return;

        record.tick = tick;
        record.time_us = recorder_elapsed_us(recorder);
        record.unreported = entry->unreported;
        entry->unreported = 0;
        bool is_in_use = !record.failures || record.unreported || entry->peak_unreported;
        if (!record.peak_allocated && !record.failed_request && is_in_use) stand_in_for_reports(entry, &record);
        if (record.device / 256 == CUDA) {
            ask_driver(devices, recorder, entry, &record);
            if (!i) record.pinned_host = counters_pinned_host();
        }
        devices->outside += excess(record.driver_process, record.reserved);
        entry->published_failures = record.failures;
        entry->published_peak = record.peak_allocated;
        writer_device(&recorder->writer, &record);
    }
}

void devices_publish_news(struct devices *devices, struct recorder *recorder, uint64_t tick)
{
    bool has_news = false;
    lock_take();
    for (const struct device_entry *entry = devices->at; entry < devices->at + devices->count; entry++)
        has_news |= entry->reported.peak_allocated > entry->published_peak ||
                    entry->reported.failures > entry->published_failures;
    lock_release();
    if (has_news) devices_publish(devices, recorder, tick);
}

bool devices_publish_sample(struct devices *devices, struct recorder *recorder, uint64_t tick)
{
    /* A silent allocator's figures come from a census. */
    bool is_due = devices->count && devices->at->reported.device / 256 == CUDA && !devices->at->peak_unreported &&
                  budget_allows(OUTSIDE_READINGS, devices->driver_spent_us, recorder_elapsed_us(recorder));
    if (is_due) devices_publish(devices, recorder, tick);
    return is_due;
}

uint64_t devices_outside(const struct devices *devices)
{
    uint64_t bytes = 0;
    for (const struct device_entry *entry = devices->at; entry < devices->at + devices->count; entry++) {
        unsigned index = entry->reported.device % 256;
        if (entry->reported.device / 256 == CUDA)
            bytes += excess(nvml_read(index).process, counters_of_cuda(index).reserved);
    }
    return bytes;
}

uint64_t devices_pinned(const struct devices *devices)
{
    return devices->count ? counters_pinned_host() : 0;
}

uint64_t devices_room(struct devices *devices, unsigned device)
{
    uint64_t room = 0;
    lock_take();
    for (unsigned i = 0; i < devices->count; i++)
        if (devices->at[i].reported.device == device) room = devices->at[i].room;
    lock_release();
    return room;
}
