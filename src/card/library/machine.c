#include "card/library/machine.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/err.h"
#include "base/mem.h"
#include "base/util.h"
#include "card/library/hooks.h"
#include "card/library/ledger.h"
#include "card/library/lock.h"

void (*caulk_card_on_launch)(void);

static struct card card;
static unsigned slots[CARD_MOST];
static int device_count;
static atomic_bool has_context[CARD_MOST];
static atomic_uint_fast64_t ticks;
static _Thread_local int current;
static _Thread_local bool is_entered;

static void enter_child(void)
{
    tables_renew_lock();
    ledger_forget_parent();
}

static void read_card(void)
{
    const char *spec = getenv(CARD_VARIABLE);
    struct err err;
    if (card_parse(spec ? spec : "", &card, &err) || ledger_open(&card, &err)) {
        fprintf(stderr, "caulk: there is no simulated card: %s\n", err.message);
        card.count = 0;
    }
    pthread_atfork(tables_lock, tables_unlock, enter_child);
}

const struct card *machine_card(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_card);
    return &card;
}

int machine_runtime_version(void)
{
    int version = 0, (*ask)(int *);
    *(void **)&ask = dlsym(RTLD_DEFAULT, "cudaRuntimeGetVersion");
    if (ask) ask(&version);
    return version;
}

void machine_uuid(unsigned slot, unsigned char uuid[16])
{
    memset(uuid, 0, 16);
    uuid[0] = 0xca;
    uuid[3] = (unsigned char)slot;
}

void machine_uuid_text(unsigned slot, char *text, size_t size)
{
    snprintf(text, size, "GPU-ca0000%02x-0000-0000-0000-000000000000", slot);
}

static bool is_named(unsigned slot, const char *entry, size_t length)
{
    char name[48];
    if ((size_t)snprintf(name, sizeof name, "%u", slot) == length && !strncmp(entry, name, length)) return true;
    machine_uuid_text(slot, name, sizeof name);
    return length >= strlen("GPU-ca000000") && !strncmp(entry, name, length);
}

/* As with the driver, the list is read once, at the first call, and ends at the first entry that names no card. */
static void find_visible(void)
{
    const char *list = getenv("CUDA_VISIBLE_DEVICES");
    unsigned count = machine_card()->count;
    for (; (unsigned)device_count < count; device_count++) {
        unsigned slot = list ? 0 : (unsigned)device_count;
        if (list) {
            list += strspn(list, ", ");
            size_t length = strcspn(list, ", ");
            while (slot < count && !is_named(slot, list, length)) slot++;
            if (slot == count) return;
            list += length;
        }
        slots[device_count] = slot;
    }
}

int machine_device_count(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_visible);
    return device_count;
}

int machine_check(int device)
{
    if (!machine_device_count()) return CUDA_NO_DEVICE;
    return device < 0 || device >= device_count ? CUDA_INVALID_DEVICE : 0;
}

unsigned machine_slot(int device)
{
    return slots[device];
}

int machine_current(void)
{
    return current;
}

int machine_open(int device)
{
    int status = machine_check(device);
    if (status || has_context[device]) return status;
    tables_lock();
    if (!has_context[device]) has_context[device] = ledger_take(slots[device], card.context_bytes, LEDGER_OUTSIDE);
    tables_unlock();
    return has_context[device] ? 0 : CUDA_OUT_OF_MEMORY;
}

int machine_enter(int device)
{
    int status = machine_open(device);
    if (status) return status;
    current = device;
    is_entered = true;
    return 0;
}

void machine_leave(void)
{
    is_entered = false;
}

bool machine_is_open(int device)
{
    return has_context[device];
}

bool machine_is_entered(void)
{
    return is_entered;
}

int machine_tick(void)
{
    ticks++;
    return is_entered ? 0 : machine_enter(current);
}

int machine_launch(void)
{
    if (caulk_card_on_launch) caulk_card_on_launch();
    return machine_tick();
}

uint64_t machine_ticks(void)
{
    return ticks;
}

void *machine_object(size_t size)
{
    return mem_grow(NULL, 0, size);
}
