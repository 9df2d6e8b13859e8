/* test_trace.c: what is written is read back, and whatever happens to the file, all before the damage is kept. */
#include "support.h"

#include <errno.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "trace/codec.h"

enum { SAMPLE_RECORDS = 60 };

/* Zeros, and numbers of every length. */
static void fill(void *record, size_t size, uint64_t *seed)
{
    for (uint64_t *field = record; size; size -= sizeof *field) {
        uint64_t shift = random_below(seed, 96);
        *field++ = shift < 64 ? random_next(seed) >> shift : 0;
    }
}

static size_t count_records(const struct trace *trace)
{
    size_t count = trace->strings.count;
#define COUNT(number, tag, name, plural) count += trace->plural.count;
    TRACE_RECORDS(COUNT)
    return count;
}

/* ends[n] is the file's size once it has n records. */
static struct writer write_sample(size_t *ends)
{
    struct writer writer = writer_in_memory();
    uint64_t seed = 1;
    ends[0] = writer.pending.count;
    for (size_t n = 1; n <= SAMPLE_RECORDS; n++) {
        struct rec_sample sample;
        fill(&sample, sizeof sample, &seed);
        if (n % 3)
            writer_sample(&writer, &sample);
        else
            writer_bytes(&writer, (const char *)&seed, sizeof seed);
        ends[n] = writer.pending.count;
    }
    return writer;
}

TEST(every_record_type_round_trips)
{
    for (uint64_t round = 0; round < 100; round++) {
        uint64_t seed = round;
        struct writer writer = writer_in_memory();
#define FILL(number, tag, name, plural)                                                                                \
    struct rec_##name written_##name;                                                                                  \
    fill(&written_##name, sizeof written_##name, &seed);
        TRACE_RECORDS(FILL)
        written_anatomy.parts = 1; /* one that claims more parts than the trace has is dropped */
#define WRITE(number, tag, name, plural) writer_##name(&writer, &written_##name);
        TRACE_RECORDS(WRITE)
        struct trace trace = trace_written_by(&writer);
#define COMPARE(number, tag, name, plural)                                                                             \
    assert_int_equal(trace.plural.count, 1);                                                                           \
    assert_memory_equal(trace.plural.at, &written_##name, sizeof written_##name);
        TRACE_RECORDS(COMPARE)
        trace_free(&trace);
    }
}

TEST(strings_are_written_once_and_any_number_may_be_asked_for)
{
    struct writer writer = writer_in_memory();
    assert_int_equal(writer_string(&writer, ""), 0);
    assert_int_equal(writer_string(&writer, "loss"), 1);
    assert_int_equal(writer_string(&writer, "total"), 2);
    assert_int_equal(writer_string(&writer, "loss"), 1);
    struct trace trace = trace_written_by(&writer);
    assert_int_equal(trace.strings.count, 2);
    assert_string_equal(trace_string(&trace, 2), "total");
    assert_string_equal(trace_string(&trace, 0), "");
    assert_string_equal(trace_string(&trace, UINT64_MAX), "");
    assert_int_equal(trace_site(&trace, 1)->line, 0);
    assert_null(trace_source(&trace, 1));
    trace_free(&trace);
}

TEST(flushes_append_to_a_private_file)
{
    char folder[] = P_tmpdir "/caulk-test-XXXXXX", path[sizeof folder + 16];
    assert_non_null(mkdtemp(folder));
    snprintf(path, sizeof path, "%s/1" TRACE_SUFFIX, folder);
    struct writer writer, intruder;
    struct trace trace;
    struct err err;
    assert_int_equal(writer_init(&writer, path, &err), 0);
    for (uint64_t step = 1; step <= 3; step++) {
        writer_sample(&writer, &(struct rec_sample){.step = step});
        assert_int_equal(writer_flush(&writer, &err), 0);
        assert_int_equal(trace_load(&trace, path, &err), 0);
        assert_int_equal(trace.samples.count, step);
        trace_free(&trace);
    }
    struct stat status;
    assert_int_equal(stat(path, &status), 0);
    assert_int_equal(status.st_mode & 077, 0);
    assert_int_equal(writer_init(&intruder, path, &err), 0);
    assert_int_equal(writer_flush(&intruder, &err), -EEXIST);

    assert_int_equal(unlink(path), 0);
    writer_sample(&writer, &(struct rec_sample){.step = 4});
    assert_int_equal(writer_flush(&writer, &err), -ENOENT);
    assert_int_equal(rmdir(folder), 0);
    writer_free(&writer);
    writer_free(&intruder);
}

static void assert_file_has(const char *path, size_t samples, uint64_t last_step, bool is_torn)
{
    struct trace trace;
    struct err err;
    assert_int_equal(trace_load(&trace, path, &err), 0);
    assert_int_equal(trace.samples.count, samples);
    assert_int_equal(vec_last(&trace.samples)->step, last_step);
    assert_int_equal(trace.unread_bytes != 0, is_torn);
    trace_free(&trace);
}

TEST(a_tail_is_overwritten_and_a_failed_write_is_marked_until_it_is_mended)
{
    char folder[] = P_tmpdir "/caulk-test-XXXXXX", path[sizeof folder + 16];
    assert_non_null(mkdtemp(folder));
    snprintf(path, sizeof path, "%s/1" TRACE_SUFFIX, folder);
    struct writer writer;
    struct err err;
    assert_int_equal(writer_init(&writer, path, &err), 0);
    writer_sample(&writer, &(struct rec_sample){.step = 1, .tick = 1});
    for (uint64_t step = 2, seed = 1; step < 200; step++) {
        struct rec_sample interim;
        fill(&interim, sizeof interim, &seed);
        interim.step = interim.tick = step;
        writer_interim(&writer, &interim);
        assert_int_equal(writer_flush(&writer, &err), 0);
        assert_file_has(path, 2, step, false);
    }
    assert_true(writer.extent < 400);

    writer_sample(&writer, &(struct rec_sample){.step = 200, .tick = 200});
    struct rlimit before;
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &before), 0);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, before.rlim_max}), 0);
    int result = writer_flush(&writer, &err);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &before), 0);
    assert_int_equal(result, -EMFILE);
    assert_file_has(path, 1, 1, true);
    assert_int_equal(writer_flush(&writer, &err), 0);
    assert_file_has(path, 2, 200, false);
    assert_int_equal(unlink(path) || rmdir(folder), 0);
    writer_free(&writer);
}

TEST(a_writer_is_full_before_a_reader_would_refuse)
{
    struct writer writer = writer_in_memory();
    for (size_t n = 0; n <= TRACE_MAX_CENSUSES && !writer_is_full(&writer); n++)
        writer_census(&writer, &(struct rec_census){0});
    struct trace trace = trace_written_by(&writer);
    assert_true(trace.censuses.count > TRACE_MAX_CENSUSES / 2);
    trace_free(&trace);
}

TEST(every_prefix_is_readable)
{
    size_t ends[SAMPLE_RECORDS + 1], whole = 0;
    struct writer writer = write_sample(ends);
    for (size_t size = 0; size <= writer.pending.count; size++) {
        if (whole < SAMPLE_RECORDS && ends[whole + 1] == size) whole++;
        struct trace trace;
        struct err err;
        assert_int_equal(parse_copy(&trace, writer.pending.at, size, &err), 0);
        assert_int_equal(count_records(&trace), whole);
        assert_int_equal(trace.unread_bytes, excess(size, ends[whole]));
        trace_free(&trace);
    }
    writer_free(&writer);
}

TEST(a_flipped_bit_stops_reading_at_its_record)
{
    size_t ends[SAMPLE_RECORDS + 1], whole = 0;
    struct writer writer = write_sample(ends);
    unsigned char *bytes = (unsigned char *)writer.pending.at;
    for (size_t at = TRACE_HEADER_SIZE; at < writer.pending.count; at++) {
        if (ends[whole + 1] == at) whole++;
        /* The highest bit changes a varint's length. The others take turns. */
        for (unsigned bit = 1U << at % 7; bit < 256; bit = bit < 128 ? 128 : 256) {
            struct trace trace;
            struct err err;
            bytes[at] ^= bit;
            assert_int_equal(parse_copy(&trace, bytes, writer.pending.count, &err), 0);
            bytes[at] ^= bit;
            assert_int_equal(count_records(&trace), whole);
            assert_int_equal(trace.unread_bytes, writer.pending.count - ends[whole]);
            trace_free(&trace);
        }
    }
    writer_free(&writer);
}

TEST(foreign_files_and_newer_versions_are_refused)
{
    struct trace trace;
    struct err err;
    assert_int_equal(parse_copy(&trace, "import torch\n", 13, &err), -EINVAL);
    assert_string_equal(err.message, "sample is not a caulk trace");
    assert_int_equal(parse_copy(&trace, "CAX", 3, &err), -EINVAL);

    struct writer writer = writer_in_memory();
    writer.pending.at[strlen(TRACE_MAGIC)] = TRACE_VERSION + 1;
    assert_int_equal(parse_copy(&trace, writer.pending.at, writer.pending.count, &err), -ENOTSUP);
    assert_non_null(strstr(err.message, "upgrade caulk"));
    writer_free(&writer);
}

TEST(other_releases_may_have_more_or_fewer_fields_and_types)
{
    struct writer writer = writer_in_memory();
    uint64_t fields[TRACE_MAX_FIELDS];
    for (size_t i = 0; i < COUNT_OF(fields); i++) fields[i] = 1000 + i;
    codec_put_frame(&writer.pending, 250, "\xff\xff\xff", 3);
    codec_put_record(&writer.pending, RECORD_SITE, fields, sizeof fields);
    codec_put_record(&writer.pending, RECORD_SITE, fields, 2 * sizeof *fields);
    struct trace trace = trace_written_by(&writer);
    assert_int_equal(count_records(&trace), 2);
    assert_memory_equal(trace_site(&trace, 1), fields, sizeof(struct rec_site));
    struct rec_site older = {.file = 1000, .line = 1001};
    assert_memory_equal(trace_site(&trace, 2), &older, sizeof older);
    trace_free(&trace);
}

/* The checksum is the standard one, so that other programs can read the format. */
TEST(a_record_has_the_documented_bytes)
{
    struct text out = {0};
    codec_put_record(&out, RECORD_SITE, &(struct rec_site){.line = 300}, sizeof(struct rec_site));
    assert_int_equal(out.count, 9);
    assert_memory_equal(out.at, "\x03\x03\x02\xac\x02\x84\x64\x0f\x7c", 9);
    text_free(&out);
}

static size_t censuses_read(uint64_t parent, uint64_t link_to, uint64_t claimed_groups)
{
    struct writer writer = writer_in_memory();
    writer_group(&writer, &(struct rec_group){.key = 1});
    writer_census(&writer, &(struct rec_census){.groups = 1});
    writer_group(&writer, &(struct rec_group){.key = 1});
    writer_group(&writer, &(struct rec_group){.key = 2, .parent = parent});
    writer_link(&writer, &(struct rec_link){.from = 1, .to = link_to});
    writer_census(&writer, &(struct rec_census){.groups = claimed_groups, .links = 1});
    struct trace trace = trace_written_by(&writer);
    size_t count = trace.censuses.count;
    trace_free(&trace);
    return count;
}

TEST(a_census_that_points_outside_itself_is_dropped)
{
    assert_int_equal(censuses_read(1, 0, 2), 2);
    assert_int_equal(censuses_read(2, 0, 2), 1);
    assert_int_equal(censuses_read(1, 2, 2), 1);
    assert_int_equal(censuses_read(1, 0, 3), 1);
    assert_int_equal(censuses_read(1, 0, UINT64_MAX), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_record_type_round_trips),
        cmocka_unit_test(strings_are_written_once_and_any_number_may_be_asked_for),
        cmocka_unit_test(flushes_append_to_a_private_file),
        cmocka_unit_test(a_tail_is_overwritten_and_a_failed_write_is_marked_until_it_is_mended),
        cmocka_unit_test(a_writer_is_full_before_a_reader_would_refuse),
        cmocka_unit_test(every_prefix_is_readable),
        cmocka_unit_test(a_flipped_bit_stops_reading_at_its_record),
        cmocka_unit_test(foreign_files_and_newer_versions_are_refused),
        cmocka_unit_test(other_releases_may_have_more_or_fewer_fields_and_types),
        cmocka_unit_test(a_record_has_the_documented_bytes),
        cmocka_unit_test(a_census_that_points_outside_itself_is_dropped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
