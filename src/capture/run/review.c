#include "capture/run/review.h"

#include <fcntl.h>

#include "base/err.h"
#include "base/file.h"
#include "base/units.h"
#include "capture/run/census.h"
#include "capture/run/settings.h"
#include "capture/system/identity.h"
#include "capture/system/totals.h"

void review_flush(struct capture *capture)
{
    struct writer *writer = &capture->recorder.writer;
    devices_publish_news(&capture->devices, &capture->recorder, capture->ledger.blocks.tick);
    passes_publish(&capture->passes, writer);
    spans_publish(&capture->spans, writer);
    sites_publish(&capture->sites, &capture->published, writer);
    recorder_flush(&capture->recorder);
    capture->flushed_us = capture->recorder.flushed_us;
}

void review_flush_interim(struct capture *capture, const struct clock *clock)
{
    struct rec_sample sample = clock->window;
    totals_read_sizes(&sample);
    devices_publish_news(&capture->devices, &capture->recorder, capture->ledger.blocks.tick);
    writer_interim(&capture->recorder.writer, &sample);
    sites_publish(&capture->sites, &capture->published, &capture->recorder.writer);
    recorder_flush(&capture->recorder);
}

/* A launcher warns far earlier where it knows the leak, and a job with one is warned once. */
static bool is_first_to_warn(const struct capture *capture)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/" WARNED_FILE, text_str(&capture->recorder.folder));
    return !identity_launcher() || file_write(path, O_CREAT | O_EXCL, 0600, "", 0, &(struct err){0}) != -EEXIST;
}

static void warn_of_the_end(const char *what, struct fill fill, struct forecast forecast)
{
    char line[256];
    int size =
        snprintf(line, sizeof line,
                 "caulk: %s is at %s of %s and growing; it is full near step %s, in %s. `caulk report` says why.\n",
                 what, units_bytes((double)fill.used).s, units_bytes((double)fill.limit).s,
                 units_count(forecast.step).s, units_seconds(forecast.seconds).s);
    (void)!write(STDERR_FILENO, line, (size_t)size);
}

static void review_gauge(struct capture *capture, struct gauge *gauge, struct fill fill, uint64_t tensors,
                         const struct rec_sample *sample)
{
    if (!fill.limit) return;
    lock_take();
    pressure_review(&capture->pressure, gauge, fill, tensors, sample != NULL);
    struct fill left = fill;
    /* The resident size keeps a step's height, and a device's tensors do not. */
    if (sample && gauge != &capture->pressure.host)
        left.limit = excess(fill.limit, min_u64(excess(sample->tensor_peak, sample->tensor_low),
                                                excess(capture->pressure.highest, fill.used)));
    struct forecast forecast = sample ? pressure_forecast(gauge, left, sample) : (struct forecast){0};
    lock_release();
    if (forecast.step && is_first_to_warn(capture))
        warn_of_the_end(gauge == &capture->pressure.host ? "memory" : "the GPU's memory", fill, forecast);
}

void review_limit(struct capture *capture, const struct rec_sample *sample)
{
    lock_take();
    const struct peak *peak = &capture->ledger.peak;
    uint64_t device = peak->course.device, on_device = peak->live, on_host = peak->usages->live;
    lock_release();
    struct fill host = {sample ? sample->resident : totals_resident(), totals_limit()};
    review_gauge(capture, &capture->pressure.host, host, on_host, sample);
    struct fill card = {on_device, devices_room(&capture->devices, (unsigned)device)};
    review_gauge(capture, &capture->pressure.accelerator, card, on_device, sample);
}

/* Whether the step's peak so far is well above all that the trace has taken apart. Needs the lock. */
static bool is_undescribed(const struct capture *capture)
{
    const struct rec_anatomy *course = &capture->ledger.peak.course;
    uint64_t described = capture->schedule.described_peak;
    return course->bytes > (course->device ? described + described / STALE_PEAK_PART + JUMP
                                           : schedule_record_bytes(&capture->schedule));
}

bool review_midway(struct capture *capture, struct rec_census head, bool is_urgent)
{
    lock_take();
    head.clock = capture->clocks.current;
    head.step = capture->clocks.at[head.clock].step;
    bool is_record = is_undescribed(capture);
    lock_release();
    if (!is_urgent && !schedule_affords_midway(&capture->schedule, head.step, recorder_elapsed_us(&capture->recorder)))
        return false;
    bool is_about_peak = head.kind == CENSUS_PEAK || head.kind == CENSUS_OUT_OF_MEMORY;
    struct census_job job = {head, .with_anatomy = is_about_peak || (head.kind == CENSUS_RELEASE && is_record)};
    return census_take(capture, &job, WORK_MIDWAY_CENSUS);
}

void review_alarm(struct capture *capture)
{
    lock_take();
    enum alarm alarm = capture->pressure.due;
    capture->pressure.due = ALARM_NONE;
    lock_release();
    if (alarm == ALARM_NONE || (alarm == ALARM_NEW_HIGH && capture->identity.is_young)) return;
    bool is_urgent = pressure_is_urgent(&capture->pressure, alarm, PySys_GetObject("last_value") != NULL);
    struct rec_census head = {.kind = alarm >= ALARM_REFUSAL ? CENSUS_OUT_OF_MEMORY : CENSUS_PEAK};
    if (alarm == ALARM_FAILURE) head.activity = capture->failure.activity;
    bool taken =
        (is_urgent || alarm == ALARM_NEW_HIGH || alarm == ALARM_FAILURE) && review_midway(capture, head, is_urgent);
    lock_take();
    if (capture->pressure.due < ALARM_REFUSAL) peak_thaw(&capture->ledger.peak);
    lock_release();
    review_limit(capture, NULL);
    if (taken && alarm != ALARM_NEW_HIGH)
        settings_publish(capture, alarm == ALARM_FAILURE ? SETTINGS_AT_FAILURE : SETTINGS_NEAR_LIMIT);
    if (taken) review_flush(capture);
}

/* Charges the time since *since_us, and moves that on. */
static void charge(struct capture *capture, enum work account, uint64_t *since_us)
{
    if (account == WORK_NONE) return;
    uint64_t now_us = thread_time_us();
    capture->schedule.spent_us[account] += now_us - *since_us;
    *since_us = now_us;
}

static void read_totals(struct capture *capture, struct readings readings, struct rec_sample *sample)
{
    uint64_t since_us = thread_time_us();
    if (readings.heaps) totals_read_heaps(sample, &capture->ledger, &capture->recorder);
    charge(capture, readings.heaps, &since_us);
    if (readings.kernel) kernel_view_read(&capture->kernel_view, &capture->ledger, sample);
    charge(capture, readings.kernel, &since_us);
    if (readings.survey) kernel_view_survey(&capture->kernel_view, &capture->recorder, sample);
    charge(capture, readings.survey, &since_us);
    if (readings.sharing) totals_read_sharing(sample);
    charge(capture, readings.sharing, &since_us);
}

static bool take_ordered_census(struct capture *capture, struct course *course, const struct rec_sample *sample,
                                struct census_order order)
{
    struct census_job job = {
        {CENSUS_STEP, order.work == WORK_FULL_CENSUS ? CENSUS_FULL : 0, sample->clock, sample->step},
        order.with_anatomy,
        *sample};
    if (!census_take(capture, &job, order.work)) return false;
    schedule_note_census(&capture->schedule, course, sample, &job.head, order.is_rising);
    sampler_publish(&capture->sampler, job.head.tick);
    enum sampling sampling = hidden_note_census(&course->hidden, &job.head, sample, job.found_beyond);
    if (sampling == SAMPLING_ON) sampler_start(&capture->sampler);
    if (sampling == SAMPLING_OFF) sampler_stop(&capture->sampler);
    return true;
}

static void write_levels(struct capture *capture, uint64_t clock, uint64_t step)
{
    struct usage usages[PEAK_DEVICES];
    size_t count = 0;
    lock_take();
    struct usage *live = capture->ledger.peak.usages;
    for (; count < PEAK_DEVICES && live[count ? count : 1].device; count++) {
        usages[count] = live[count];
        live[count].low = live[count].high = live[count].live;
    }
    lock_release();
    for (const struct usage *usage = usages; usage < usages + count; usage++)
        writer_level(&capture->recorder.writer,
                     &(struct rec_level){clock, step, usage->device, usage->low, usage->high});
}

bool review_step(struct capture *capture, struct clock *clock, struct occasion occasion, bool is_whole)
{
    struct recorder *recorder = &capture->recorder;
    lock_take();
    occasion.has_queues = recorder->process.role == ROLE_WORKER || capture->ledger.blocks.ever_mapped;
    lock_release();
    occasion.is_forked = recorder->process.is_forked;
    occasion.has_company = recorder->has_company;
    if (occasion.flushes) occasion.process_us = process_time_us();
    if (occasion.is_forked) occasion.written_bytes = totals_written(&capture->ledger);
    struct rec_sample sample = clock->window;
    clock->window = (struct rec_sample){0};
    totals_read_sizes(&sample);
    sample.pinned_bytes = devices_pinned(&capture->devices);
    capture->schedule.is_on_device = capture->ledger.peak.course.device != 0;

    struct readings readings = schedule_readings(&capture->schedule, &clock->course, &sample, &occasion);
    read_totals(capture, readings, &sample);
    writer_sample(&recorder->writer, &sample);
    write_levels(capture, sample.clock, sample.step);
    struct census_order order = schedule_census(&capture->schedule, &clock->course, &sample, &occasion, readings);
    bool has_census = order.work && take_ordered_census(capture, &clock->course, &sample, order);
    if (occasion.is_main_work) {
        bool has_devices = has_census || devices_publish_sample(&capture->devices, recorder, sample.tick);
        openings_note_sample(&capture->search.openings, &sample, has_devices ? capture->devices.outside : 0);
    }

    review_limit(capture, is_whole ? &sample : NULL);
    review_alarm(capture);
    if (has_census || (sample.step - clock->probes_step) * (occasion.flushes ? 128 : 16) > clock->probes_step) {
        probes_publish(&capture->probes, &recorder->writer);
        clock->probes_step = sample.step;
    }
    return has_census;
}

/* The other totals no longer tell of a step. Returns the private size, if that was read. */
static uint64_t write_last_samples(struct capture *capture)
{
    struct rec_sample sharing = {0};
    if (capture->recorder.has_company) totals_read_sharing(&sharing);
    for (struct clock *clock = capture->clocks.at; clock < capture->clocks.at + MAX_CLOCKS; clock++) {
        lock_take();
        struct rec_sample sample = clock->window;
        if (sample.tick) clock->window = (struct rec_sample){0};
        lock_release();
        sample.private_bytes = sharing.private_bytes;
        sample.proportional_bytes = sharing.proportional_bytes;
        if (sample.tick) writer_sample(&capture->recorder.writer, &sample);
    }
    write_levels(capture, 0, 0);
    return sharing.private_bytes;
}

void review_finish(struct capture *capture)
{
    search_stop(&capture->search);
    if (recorder_is_on(&capture->recorder)) review_alarm(capture);
    uint64_t private_bytes = write_last_samples(capture);
    /* What the end of the program leaves behind, if a census is quick; and what a worker has copied. */
    const struct clock *training = &capture->clocks.at[CLOCK_OPTIMIZER];
    bool is_quick = training->step && training->course.hidden.previous.objects < LARGE_HEAP;
    bool has_copied = capture->recorder.process.is_forked && schedule_has_copied(&capture->schedule, private_bytes);
    /* A loop's last turn has no end, and in a server that grows it is the highest. */
    lock_take();
    bool has_new_peak = capture->ledger.peak.course.device && is_undescribed(capture);
    lock_release();
    /* A guest that could not wait for a step's end would take what the step is working on for left behind. */
    bool is_midway = capture->recorder.is_guest && capture->requests.has_stopped && !capture->requests.stop_is_due;
    if (recorder_is_on(&capture->recorder) && (has_copied || (!is_midway && (is_quick || has_new_peak))))
        review_midway(capture, (struct rec_census){.kind = CENSUS_RELEASE}, true);
    if (recorder_is_on(&capture->recorder)) settings_publish(capture, SETTINGS_AT_END);
    probes_publish(&capture->probes, &capture->recorder.writer);
    review_flush(capture);
}
