#include "diagnose/sized.h"

#include "base/util.h"
#include "base/vec.h"

void sized_add(struct sized_texts *list, const char *text, uint64_t bytes)
{
    size_t at = 0;
    while (at < list->count && !str_is(list->at[at].text, text)) at++;
    if (!bytes) return;
    if (at == list->count) list->at[list->count++].text = text;
    list->at[at].bytes += bytes;
}

int sized_order(const void *a, const void *b)
{
    const struct sized_text *x = a, *y = b;
    return x->bytes != y->bytes ? ORDER(y->bytes, x->bytes) : strcmp(x->text, y->text);
}

void sized_sort(struct sized_texts *list)
{
    vec_sort(list, sized_order);
}
