#include "diagnose/sized.h"

#include "base/util.h"
#include "base/vec.h"

void sized_add(struct sized_texts *list, struct sized_text entry)
{
    vec_each (same, list) {
        if (!str_is(same->text, entry.text)) continue;
        same->bytes += entry.bytes;
        return;
    }
    if (entry.bytes) list->at[list->count++] = entry;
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
