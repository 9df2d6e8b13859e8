/* cufft.c: cuFFT's plans, which are numbers. PyTorch allocates the workspace that a plan asks for. */
#include "base/util.h"
#include "card/library/ledger.h"
#include "card/library/machine.h"

enum { CUFFT_ALLOC_FAILED = 2, LARGEST_RADIX = 127 };
/* The longest transforms that one kernel does in shared memory. */
enum { LONGEST_SMOOTH = 16384, LONGEST_ROUGH = 2048 };
enum { COMPLEX_FLOAT = 4, COMPLEX_DOUBLE = 5, COMPLEX_HALF = 6, COMPLEX_BFLOAT = 15 };

EXPORT int cufftCreate(int *plan)
{
    static int last;
    *plan = __atomic_add_fetch(&last, 1, __ATOMIC_RELAXED);
    return machine_enter(machine_current()) ? CUFFT_ALLOC_FAILED : 0;
}

/* A length with a large prime factor goes through Bluestein's algorithm, on padded copies. */
static uint64_t copies_for(uint64_t length)
{
    uint64_t rest = length;
    for (uint64_t radix = 2; radix <= LARGEST_RADIX && rest > 1; radix++)
        while (rest % radix == 0) rest /= radix;
    if (rest > 1) return length > LONGEST_ROUGH ? 4 : 0;
    return length > LONGEST_SMOOTH;
}

static bool is_complex(int type)
{
    return type == COMPLEX_FLOAT || type == COMPLEX_DOUBLE || type == COMPLEX_HALF || type == COMPLEX_BFLOAT;
}

/* Fitted to CUDA 13.0 on an H100: as many copies of the data as the worst dimension needs. Real numbers are taken in
 * pairs, which an odd length must first widen. */
EXPORT int cufftXtMakePlanMany(SKIP1, int rank, const uint64_t *lengths, SKIP3, int input, SKIP3, int output,
                               uint64_t batch, size_t *workspace, int type)
{
    uint64_t bytes = batch * (type == COMPLEX_DOUBLE ? 16 : type == COMPLEX_FLOAT ? 8 : 4), copies = 0;
    for (int i = 0; i < rank; i++) {
        bytes *= lengths[i];
        copies = max_u64(copies, copies_for(lengths[i]));
    }
    bool is_real = !is_complex(input) || !is_complex(output);
    *workspace =
        ledger_note_workspace(CARD_FFT, is_real ? copies * bytes / 2 + lengths[rank - 1] % 2 * bytes : copies * bytes);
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
