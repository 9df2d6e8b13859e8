/* The table and each entry's `reported` are guarded by the lock, and the rest by the GIL. Entries never move. */
#include "capture/device/devices.h"

#include "base/util.h"
#include "capture/core/lock.h"
#include "capture/device/counters.h"
#include "capture/device/nvml.h"

enum { MAX_DEVICES = 64, CUDA = 1, DRIVER_BASE_US = 250000 };
#define DRIVER_SHARE 0.005

static struct entry {
    struct rec_device reported;
    uint64_t unreported; /* by the census in progress */
    uint64_t peak_unreported, published_failures, room;
    bool has_asked_driver;
} entries[MAX_DEVICES];
static unsigned entry_count;
static struct budget driver_budget;
/* A child forked from a process that used a device can use none. The tensors that it sees there are its parent's. */
static bool is_cut_off;

/* Under the lock. NULL for the CPU, and once the table is full. */
static struct entry *entry_of(unsigned device)
{
    for (unsigned i = 0; i < entry_count; i++)
        if (entries[i].reported.device == device) return &entries[i];
    if (!device || is_cut_off || entry_count == MAX_DEVICES) return NULL;
    entries[entry_count] = (struct entry){.reported.device = device};
    return &entries[entry_count++];
}

static void set_usage(struct rec_device *record, uint64_t allocated, uint64_t reserved)
{
    record->allocated = allocated;
    record->reserved = reserved;
    record->peak_allocated = max_u64(record->peak_allocated, allocated);
    record->peak_reserved = max_u64(record->peak_reserved, reserved);
}

void devices_note_usage(unsigned device, uint64_t allocated, uint64_t reserved)
{
    struct entry *entry = entry_of(device);
    if (entry) set_usage(&entry->reported, allocated, reserved);
}

void devices_note_failure(unsigned device, uint64_t requested, uint64_t allocated, uint64_t reserved)
{
    struct entry *entry = entry_of(device);
    if (!entry) return;
    struct rec_device *record = &entry->reported;
    set_usage(record, allocated, reserved);
    record->failures++;
    record->failed_request = requested;
    record->failed_allocated = allocated;
    record->failed_reserved = reserved;
}

void devices_note_unreported(unsigned device, uint64_t bytes)
{
    lock_take();
    struct entry *entry = entry_of(device);
    lock_release();
    if (entry) entry->unreported += bytes;
}

static void stand_in_for_reports(struct entry *entry, struct rec_device *record)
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

static void ask_driver(struct entry *entry, struct rec_device *record)
{
    bool is_first_failure = record->failures && !entry->published_failures;
    if (entry->has_asked_driver && !is_first_failure && !budget_allows(&driver_budget, DRIVER_BASE_US, DRIVER_SHARE))
        return;
    uint64_t start_us = watch_elapsed_us();
    struct driver_memory driver = nvml_read(record->device % 256);
    /* The first call starts NVML, which can take a second and says nothing of what the next will cost. */
    if (entry->has_asked_driver) driver_budget.spent_us += watch_elapsed_us() - start_us;
    entry->has_asked_driver = true;

    /* Less than the allocator holds is another process that has our id on the host. */
    if (driver.process >= record->allocated) record->driver_process = driver.process;
    record->driver_used = driver.used;
    record->driver_total = driver.total;
    entry->room = rec_device_room(record);
}

void devices_publish(uint64_t tick)
{
    for (unsigned i = 0;; i++) {
        struct entry *entry = &entries[i];
        lock_take();
        struct rec_device record = i < entry_count ? entry->reported : (struct rec_device){0};
        lock_release();
        if (!record.device) return;

        record.tick = tick;
        record.time_us = watch_elapsed_us();
        record.unreported = entry->unreported;
        entry->unreported = 0;
        if (!record.peak_allocated && !record.failures) stand_in_for_reports(entry, &record);
        if (record.device / 256 == CUDA) {
            ask_driver(entry, &record);
            if (!i) record.pinned_host = counters_pinned_host();
        }
        entry->published_failures = record.failures;
        writer_device(&watch.writer, &record);
    }
}

uint64_t devices_room(unsigned device)
{
    uint64_t room = 0;
    lock_take();
    for (unsigned i = 0; i < entry_count; i++)
        if (entries[i].reported.device == device) room = entries[i].room;
    lock_release();
    return room;
}

void devices_forget(void)
{
    is_cut_off = is_cut_off || entry_count;
    entry_count = 0;
}
