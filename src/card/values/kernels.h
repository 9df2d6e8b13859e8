/* kernels.h: puts the values around PyTorch's kernels, in the dispatcher's own table.
 *
 * That is below autograd, autocast and every tensor subclass, and changes no dispatch key, so PyTorch takes the paths
 * that it would take on a real card. Operators are wrapped with the GIL held, and stay so. */
#ifndef CAULK_CARD_VALUES_KERNELS_H
#define CAULK_CARD_VALUES_KERNELS_H

#include "card/values/call.h"

enum backend { BACKEND_HOST, BACKEND_CARD, BACKEND_COUNT };

/* Finds the backend's place in the table. `register_fallthrough` must give the operator that kernel for it. */
bool kernels_find_place(enum backend backend, const char *name, PyObject *register_fallthrough);
/* Confirms the layout of arguments. `call_with_specimens` must call the operator as abi_learn_tags wants it. */
bool kernels_check_arguments(const char *name, PyObject *call_with_specimens);
/* Keeps a reference to the operator's rules. It may be called again, after PyTorch has replaced the kernel. */
bool kernels_wrap(enum backend backend, const char *name, const char *overload, struct op op);

#endif
