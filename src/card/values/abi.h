/* abi.h: all that the values know of PyTorch's binary interface.
 *
 * Tensors are read through its stable C functions. The rest is the shape of an IValue and of the dispatcher's table,
 * which kernels.c confirms at start-up on an operator of its own. */
#ifndef CAULK_CARD_VALUES_ABI_H
#define CAULK_CARD_VALUES_ABI_H

#include <Python.h>
#include <stdbool.h>
#include <stdint.h>

/* An IValue. One that holds a tensor can be used as a tensor's handle. */
struct value {
    union {
        void *object;
        int64_t integer;
        double real;
        bool truth;
    };
    uint32_t tag;
};

/* A std::vector<IValue>: an operator's stack, or the items of a list. */
struct values {
    struct value *begin, *end;
};

enum value_kind {
    VALUE_NONE,
    VALUE_TENSOR,
    VALUE_REAL,
    VALUE_INTEGER,
    VALUE_TRUTH,
    VALUE_LIST,
    VALUE_DEVICE,
    VALUE_OBJECT, /* anything else that is counted by reference */
    VALUE_OTHER
};

struct tensor {
    char *storage, *data; /* NULL if it has no elements */
    uint64_t storage_bytes, bytes, elements;
    bool on_card;
    bool is_real;  /* floating or complex */
    bool is_bulky; /* of a type that weights and activations have, unlike indices and masks */
};

/* Returns the name of a symbol that this PyTorch lacks, or NULL. */
const char *abi_load(void);
/* A symbol of one of PyTorch's loaded libraries, or NULL. */
void *abi_symbol(const char *library, const char *name);
/* The dispatcher's entry for an operator, which must exist. */
char *abi_operator(const char *name, const char *overload);
/* Takes the arguments (a tensor, True, [7], "text", the CPU, 0.5). False if they are not laid out as expected. */
bool abi_learn_tags(const struct values *specimens);

enum value_kind abi_kind(const struct value *value);
struct values abi_items(const struct value *list);
struct tensor abi_tensor(const struct value *value);
/* A reference of the caller's own, which abi_release gives up. */
struct value abi_hold(const struct value *value);
void abi_release(struct value *value);

/* These need the GIL. The first makes a CPU tensor on the same memory. The second may leave `held` empty. */
PyObject *abi_host_view(const struct value *tensor);
PyObject *abi_object(struct value *held);

#endif
