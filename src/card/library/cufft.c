/* cufft.c: cuFFT's plans, which are numbers. PyTorch allocates the workspace that a plan asks for. */
#include "card/library/ledger.h"
#include "card/library/machine.h"

enum { CUFFT_ALLOC_FAILED = 2, LARGEST_RADIX = 127 };
enum { COMPLEX_DOUBLE = 5, COMPLEX_HALF = 6 };

EXPORT int cufftCreate(int *plan)
{
    static int last;
    *plan = __atomic_add_fetch(&last, 1, __ATOMIC_RELAXED);
    return machine_enter(machine_current()) ? CUFFT_ALLOC_FAILED : 0;
}

/* A length with a large prime factor goes through Bluestein's algorithm, on two padded copies. */
static uint64_t working_length(uint64_t length)
{
    uint64_t rest = length, padded = 1;
    for (uint64_t radix = 2; radix <= LARGEST_RADIX && rest > 1; radix++)
        while (rest % radix == 0) rest /= radix;
    while (padded < 2 * length) padded *= 2;
    return rest > 1 ? 2 * padded : length;
}

/* Assumed: one complex copy of the data, stretched along the worst of its dimensions. */
EXPORT int cufftXtMakePlanMany(SKIP1, int rank, const uint64_t *lengths, SKIP8, uint64_t batch, size_t *workspace,
                               int type)
{
    uint64_t items = batch, most = 0;
    for (int i = 0; i < rank; i++) items *= lengths[i];
    for (int i = 0; i < rank && items; i++)
        if (items / lengths[i] * working_length(lengths[i]) > most)
            most = items / lengths[i] * working_length(lengths[i]);
    *workspace = ledger_note_workspace(CARD_FFT, most * (type == COMPLEX_DOUBLE ? 16 : type == COMPLEX_HALF ? 4 : 8));
    return 0;
}

SHARED int change_nothing(void)
{
    return 0;
}
ALSO(change_nothing, cufftDestroy, cufftSetAutoAllocation, cufftSetStream, cufftSetWorkArea);

EXPORT int cufftXtExec(void)
{
    return machine_launch() ? CUFFT_ALLOC_FAILED : 0;
}
