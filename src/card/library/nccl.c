/* nccl.c: NCCL for one process that stands for all ranks. Nothing is sent anywhere, and no buffer is touched. */
#include <stdlib.h>

#include "card/library/ledger.h"
#include "card/library/machine.h"

enum { NCCL_CUDA_ERROR = 1, NO_COLOUR = -1, FIRST_OWN_REDUCTION = 5 };

struct unique_id {
    char bytes[128];
};

struct communicator {
    size_t ranks, rank;
    int device;
    bool has_peers, has_buffers;
};

/* On an H100, a group of one rank takes 390 MiB. */
static uint64_t buffer_bytes(const struct communicator *communicator)
{
    return machine_card()->communicator_bytes / 8 * (communicator->has_peers ? 8 : 3);
}

EXPORT int ncclGetUniqueId(struct unique_id *id)
{
    *id = (struct unique_id){"simulated"};
    return 0;
}

static int create(struct communicator **out, struct communicator communicator)
{
    if (machine_open(communicator.device)) return NCCL_CUDA_ERROR;
    *out = machine_object(sizeof **out);
    **out = communicator;
    return 0;
}

EXPORT int ncclCommInitRankScalable(struct communicator **out, unsigned ranks, unsigned rank)
{
    return create(out, (struct communicator){ranks, rank, machine_current(), ranks > 1});
}

EXPORT int ncclCommInitRank(struct communicator **out, unsigned ranks, struct unique_id id, unsigned rank)
{
    (void)id;
    return ncclCommInitRankScalable(out, ranks, rank);
}
ALSO(ncclCommInitRank, ncclCommInitRankConfig);

EXPORT int ncclCommInitAll(struct communicator **out, int count, const int *devices)
{
    int status = 0;
    for (int i = 0; i < count && !status; i++)
        status = create(&out[i], (struct communicator){(size_t)count, (size_t)i, devices ? devices[i] : i, count > 1});
    return status;
}

/* Only the other ranks could tell how large the part is, so ranks.py does. Otherwise, a single rank keeps callers
 * within their buffers. */
EXPORT int ncclCommSplit(const struct communicator *whole, int colour, SKIP1, struct communicator **out)
{
    *out = NULL;
    if (colour == NO_COLOUR) return 0;
    const char *part = getenv("CAULK_CARD_PART");
    return create(out, (struct communicator){part ? strtoul(part, NULL, 10) : 1, 0, whole->device, whole->has_peers});
}

EXPORT int ncclCommDestroy(struct communicator *communicator)
{
    if (communicator && communicator->has_buffers)
        ledger_give_back(machine_slot(communicator->device), buffer_bytes(communicator), LEDGER_OUTSIDE);
    free(communicator);
    return 0;
}
ALSO(ncclCommDestroy, ncclCommAbort);

EXPORT int ncclCommCount(const struct communicator *communicator, int *ranks)
{
    *ranks = (int)communicator->ranks;
    return 0;
}

EXPORT int ncclCommUserRank(const struct communicator *communicator, int *rank)
{
    *rank = (int)communicator->rank;
    return 0;
}

EXPORT int ncclCommCuDevice(const struct communicator *communicator, int *device)
{
    *device = communicator->device;
    return 0;
}

EXPORT int ncclCommGetAsyncError(SKIP1, int *error)
{
    *error = 0;
    return 0;
}

EXPORT int ncclCommRegister(SKIP1, void *start, SKIP1, void **handle)
{
    *handle = start;
    return 0;
}
ALSO(ncclCommRegister, ncclCommWindowRegister);

EXPORT int ncclRedOpCreatePreMulSum(int *reduction)
{
    *reduction = FIRST_OWN_REDUCTION;
    return 0;
}

SHARED int change_nothing(void)
{
    return 0;
}
ALSO(change_nothing, ncclGroupStart, ncclGroupEnd, ncclCommFinalize, ncclCommDeregister, ncclCommWindowDeregister,
     ncclRedOpDestroy);

/* NCCL connects the ranks, and takes its buffers, when a communicator is first used. */
static int communicate(struct communicator *communicator)
{
    if (!communicator->has_buffers) {
        if (!ledger_take(machine_slot(communicator->device), buffer_bytes(communicator), LEDGER_OUTSIDE))
            return NCCL_CUDA_ERROR;
        communicator->has_buffers = true;
    }
    return machine_tick() ? NCCL_CUDA_ERROR : 0;
}

EXPORT int ncclAllGather(SKIP4, struct communicator *communicator)
{
    return communicate(communicator);
}
ALSO(ncclAllGather, ncclAlltoAll, ncclBcast, ncclSend, ncclRecv, ncclAllGatherConfig, ncclAlltoAllConfig);

EXPORT int ncclAllReduce(SKIP5, struct communicator *communicator)
{
    return communicate(communicator);
}
ALSO(ncclAllReduce, ncclBroadcast, ncclReduceScatter, ncclGather, ncclScatter, ncclAllReduceConfig, ncclBroadcastConfig,
     ncclReduceScatterConfig, ncclGatherConfig);

EXPORT int ncclReduce(SKIP6, struct communicator *communicator)
{
    return communicate(communicator);
}
ALSO(ncclReduce, ncclReduceConfig);
