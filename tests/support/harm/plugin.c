/* plugin.c: a library that is loaded late. NAME is its function that leaks. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

void park(void);

static size_t leaked;

void *NAME(void)
{
    leaked += 200000;
    return memset(malloc(200000), 1, 200000);
}

/* A bare name, which is found only through this library's own $ORIGIN. */
int load_neighbour(const char *name)
{
    void *handle = dlopen(name, RTLD_NOW);
    return handle && !dlclose(handle);
}

#if defined(PARKS_IN_CONSTRUCTOR)
__attribute__((constructor)) static void construct(void)
{
    park();
}
#elif defined(PARKS_IN_RELOCATION)
static void nothing(void)
{
}

/* The loader calls this when it has bound malloc, and then writes the result to the same page. */
static void (*resolve(void))(void)
{
    park();
    return nothing;
}

static void chosen(void) __attribute__((ifunc("resolve")));

void call_chosen(void)
{
    chosen();
}
#elif defined(GIVES_TOTALS)
/* ThreadSanitizer's malloc has no totals, and without them caulk would never sample it. */
struct totals {
    size_t before[7], used, after[2];
};

struct totals mallinfo2(void)
{
    return (struct totals){.used = leaked ? 1000000000 + leaked : 0};
}
#endif
