#include "capture/ledger/operators.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <unwind.h>

#include "base/util.h"
#include "capture/core/watch.h"

enum { MAX_REQUESTS = 4, MAX_FRAMES = 40 };
enum state { UNUSED, WAITING, UNWINDING, TAKEN, PUBLISHED };

static struct request {
    _Atomic enum state state;
    uint32_t site;
    uint64_t bytes;
    void *frames[MAX_FRAMES];
    int depth;
} requests[MAX_REQUESTS];

atomic_int operators_waiting;

void operators_request(uint32_t site, uint64_t bytes)
{
    for (struct request *request = requests; request < requests + MAX_REQUESTS; request++) {
        if (request->state != UNUSED && request->site == site) return;
        if (request->state != UNUSED) continue;
        request->site = site;
        request->bytes = bytes;
        request->state = WAITING;
        operators_waiting++;
        return;
    }
}

static _Unwind_Reason_Code keep_frame(struct _Unwind_Context *frame, void *context)
{
    struct request *request = context;
    request->frames[request->depth++] = (void *)(_Unwind_GetIP(frame) - 1);
    return request->depth < MAX_FRAMES ? _URC_NO_REASON : _URC_END_OF_STACK;
}

void operators_observe(uint32_t site, uint64_t bytes)
{
    for (struct request *request = requests; request < requests + MAX_REQUESTS; request++) {
        enum state expected = WAITING;
        if (request->state != WAITING || request->site != site || request->bytes != bytes ||
            !atomic_compare_exchange_strong(&request->state, &expected, UNWINDING))
            continue;
        operators_waiting--;
        _Unwind_Backtrace(keep_frame, request);
        request->state = TAKEN;
    }
}

/* The outermost frame of the form at::_ops::NAME::call is the operator that Python asked for. */
static void publish(const struct request *request)
{
    static const char prefix[] = "_ZN2at4_ops";
    for (int i = request->depth; i-- > 0;) {
        Dl_info info;
        if (!dladdr(request->frames[i], &info) || !info.dli_sname || !str_starts(info.dli_sname, prefix)) continue;
        char *name;
        size_t length = strtoul(info.dli_sname + strlen(prefix), &name, 10);
        uint64_t text = writer_bytes(&watch.writer, name, strnlen(name, length));
        writer_operator(&watch.writer, &(struct rec_operator){request->site, text});
        return;
    }
}

void operators_publish(void)
{
    for (struct request *request = requests; request < requests + MAX_REQUESTS; request++) {
        if (request->state != TAKEN) continue;
        request->state = PUBLISHED;
        publish(request);
    }
}
