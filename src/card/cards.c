#include "card/cards.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/err.h"
#include "base/util.h"

#define EXAMPLE "cc=8.6,mib=24576,sms=82"

enum { NAME_SIZE = sizeof((struct card *)0)->name, NAMES_SUGGESTED = 3 };

/* The blocks are those of NVIDIA's cuda_occupancy.h, and 7.0, 8.6, 9.0 and 10.0 agree with the devices that OpenXLA
 * describes. The rest is assumed, as are the L2 cache, which differs within a generation, and NCCL's buffers. */
static const struct card_architecture architectures[] = {
    {60, 2048, 32, 64, 48, 4, 128},       {61, 2048, 32, 96, 48, 3, 128},       {70, 2048, 32, 96, 96, 6, 256},
    {75, 1024, 16, 64, 64, 4, 128},       {80, 2048, 32, 164, 163, 40, 512},    {86, 1536, 16, 100, 99, 6, 128},
    {87, 1536, 16, 164, 163, 4, 128},     {89, 1536, 24, 100, 99, 48, 128},     {90, 2048, 32, 228, 227, 50, 1024},
    {100, 2048, 32, 228, 227, 126, 1024}, {103, 2048, 32, 228, 227, 126, 1024}, {120, 1536, 24, 100, 99, 64, 128},
    {121, 1536, 24, 100, 99, 24, 128},
};

/* Most of a context is a stack for each thread that the card can run at once. docs/measurements.md compares this with
 * published figures. A made-up card with many multiprocessors and little memory keeps the share of a real one. */
static uint64_t context_bytes(const struct card *card)
{
    uint64_t threads = (uint64_t)card->sms * card->architecture->threads_per_sm;
    return min_u64(40 * MIB + threads * 2200, card->bytes / 16) / (2 * MIB) * (2 * MIB);
}

/* Only letters and digits count, so that "RTX 4090" and "rtx4090" name the same card. */
static void simplify(const char *name, char out[NAME_SIZE])
{
    size_t length = 0;
    for (; *name && length < NAME_SIZE - 1; name++)
        if (isalnum((unsigned char)*name)) out[length++] = (char)tolower((unsigned char)*name);
    out[length] = 0;
}

/* Levenshtein's, except that a name is nearest to those that hold it or that it holds. */
static size_t distance(const char *a, const char *b)
{
    if (str_is(a, b)) return 0;
    if (strstr(a, b) || strstr(b, a)) return 1;
    size_t row[NAME_SIZE], length = strlen(b);
    for (size_t j = 0; j <= length; j++) row[j] = j;
    for (; *a; a++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= length; j++) {
            size_t replaced = diagonal + (*a != b[j - 1]);
            diagonal = row[j];
            row[j] = min_u64(replaced, min_u64(row[j], row[j - 1]) + 1);
        }
    }
    return 1 + row[length];
}

static int look_up(const char *name, struct card *out, struct err *err)
{
    char wanted[NAME_SIZE], known[NAME_SIZE];
    simplify(name, wanted);
    size_t count, found = 0;
    const struct card_model *models = card_models(&count), *nearest[NAMES_SUGGESTED];
    for (size_t away = 0; found < NAMES_SUGGESTED; away++)
        for (const struct card_model *model = models; model < models + count && found < NAMES_SUGGESTED; model++) {
            simplify(model->name, known);
            if (distance(wanted, known) != away) continue;
            nearest[found++] = model;
            if (away) continue;
            snprintf(out->name, sizeof out->name, "%s", model->name);
            snprintf(out->title, sizeof out->title, "%s", model->title);
            out->capability = model->capability;
            out->sms = model->sms;
            out->bytes = model->mib * MIB;
            return 0;
        }
    return err_set(err, -ENOENT,
                   "there is no card named '%s'; the nearest are %s, %s and %s. `caulk cards` lists them all, and any "
                   "other can be given as " EXAMPLE,
                   name, nearest[0]->name, nearest[1]->name, nearest[2]->name);
}

static int read_number(const char *field, unsigned most, unsigned *out, struct err *err)
{
    const char *digits = strchr(field, '=') + 1;
    char *end;
    unsigned long value = strtoul(digits, &end, 10);
    if (!isdigit((unsigned char)*digits) || *end || !value || value > most)
        return err_set(err, -EINVAL, "the card's '%s' must be a whole number from 1 to %u", field, most);
    *out = (unsigned)value;
    return 0;
}

static int read_capability(const char *field, unsigned *out, struct err *err)
{
    for (size_t i = 0; i < COUNT_OF(architectures); i++) {
        char text[32];
        *out = architectures[i].capability;
        snprintf(text, sizeof text, "cc=%u.%u", *out / 10, *out % 10);
        if (str_is(field, text)) return 0;
    }
    return err_set(err, -EINVAL, "the card's '%s' is no known compute capability, such as cc=7.5, cc=8.6 or cc=12.0",
                   field);
}

static int read_field(const char *field, bool is_first, struct card *out, struct err *err)
{
    if (str_starts(field, "count=")) return read_number(field, CARD_MOST, &out->count, err);
    if (is_first && !strchr(field, '=')) return look_up(field, out, err);
    if (out->name[0]) return err_set(err, -EINVAL, "only count=N may follow a card's name, not '%s'", field);
    if (str_starts(field, "cc=")) return read_capability(field, &out->capability, err);
    if (str_starts(field, "sms=")) return read_number(field, 1024, &out->sms, err);
    if (!str_starts(field, "mib="))
        return err_set(err, -EINVAL, "a card has cc, mib, sms and count, as in " EXAMPLE ", not '%s'", field);
    unsigned mib = 0;
    int result = read_number(field, 1 << 24, &mib, err);
    out->bytes = mib * MIB;
    return result;
}

int card_parse(const char *spec, struct card *out, struct err *err)
{
    *out = (struct card){.count = 1};
    char fields[128];
    if (!spec[0] || (size_t)snprintf(fields, sizeof fields, "%s", spec) >= sizeof fields)
        return err_set(err, -EINVAL, "a card is a name that `caulk cards` lists, or figures such as " EXAMPLE);
    for (char *rest = fields, *field; (field = strsep(&rest, ","));) {
        int result = read_field(field, field == fields, out, err);
        if (result) return result;
    }
    if (!out->capability || !out->bytes || !out->sms)
        return err_set(err, -EINVAL, "the card '%s' needs all of cc, mib and sms, as in " EXAMPLE, spec);
    if (!out->name[0]) {
        snprintf(out->name, sizeof out->name, "cc=%u.%u,mib=%u,sms=%u", out->capability / 10, out->capability % 10,
                 (unsigned)(out->bytes / MIB), out->sms);
        snprintf(out->title, sizeof out->title, "Simulated card");
    }
    out->architecture = architectures;
    while (out->architecture->capability != out->capability) out->architecture++;
    out->context_bytes = context_bytes(out);
    out->communicator_bytes = min_u64(out->architecture->communicator_mib * MIB, out->bytes / 32);
    return 0;
}
