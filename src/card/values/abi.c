#include "card/values/abi.h"

#include <dlfcn.h>
#include <stdatomic.h>

#include "base/util.h"

enum { TAG_TENSOR = 1, TAG_REAL = 3, TAG_COMPLEX = 4, TAG_INTEGER = 5 };
/* Later tags move when PyTorch adds a kind of number, so they are counted from that of a bool. */
enum {
    AFTER_TRUTH_TEXT = 2,
    AFTER_TRUTH_LIST = 4,
    AFTER_TRUTH_DEVICE = 8,
    AFTER_TRUTH_INSTANCE = 10,
    AFTER_TRUTH_GENERATOR = 16
};
enum { DEVICE_CPU, DEVICE_CUDA };

/* An intrusive_ptr_target, and what follows it in a list. */
struct counted {
    void (*const *methods)(struct counted *); /* the second is `delete` */
    _Atomic uint32_t references;
    uint32_t weak_references;
    struct values items;
};

/* C++ returns an object with a destructor through memory, as C does a struct of this size. */
struct returned {
    void *first, *unused[3];
};

typedef int tensor_number(const void *tensor, int64_t *out);
typedef int tensor_code(const void *tensor, int32_t *out);
typedef int tensor_numbers(const void *tensor, const int64_t **out);

static struct {
    int (*data)(const void *tensor, char **out);
    tensor_number *elements, *dimensions, *offset, *storage_bytes;
    tensor_code *type, *device;
    tensor_numbers *sizes, *strides;
    int (*from_memory)(void *data, int64_t dimensions, const int64_t *sizes, const int64_t *strides, int64_t offset,
                       int32_t type, int32_t device, int32_t index, void ***out);
    int (*new_handle)(const void *tensor, void ***out);
    int (*delete_handle)(void **handle);
    void *(*dispatcher)(void);
    struct returned (*find_operator)(void *dispatcher, const char *name, const char *overload);
    PyObject *(*wrap_tensor)(void **handle);
    struct returned (*wrap_value)(struct value *value);
    void *undefined;
} torch;

static uint32_t truth_tag;

void *abi_symbol(const char *library, const char *name)
{
    void *loaded = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
    void *found = loaded ? dlsym(loaded, name) : NULL;
    if (loaded) dlclose(loaded);
    return found;
}

const char *abi_load(void)
{
    const struct {
        void *place;
        const char *name, *older_name;
    } wanted[] = {
        {(void *)&torch.data, "aoti_torch_get_data_ptr"},
        {(void *)&torch.elements, "aoti_torch_get_numel"},
        {(void *)&torch.dimensions, "aoti_torch_get_dim"},
        {(void *)&torch.offset, "aoti_torch_get_storage_offset"},
        {(void *)&torch.storage_bytes, "aoti_torch_get_storage_size"},
        {(void *)&torch.type, "aoti_torch_get_dtype"},
        {(void *)&torch.device, "aoti_torch_get_device_type"},
        {(void *)&torch.sizes, "aoti_torch_get_sizes"},
        {(void *)&torch.strides, "aoti_torch_get_strides"},
        {(void *)&torch.from_memory, "aoti_torch_create_tensor_from_blob"},
        {(void *)&torch.new_handle, "aoti_torch_assign_tensors_out"},
        {(void *)&torch.delete_handle, "aoti_torch_delete_tensor_object"},
        {(void *)&torch.dispatcher, "_ZN3c1010Dispatcher13realSingletonEv"},
        {(void *)&torch.find_operator, "_ZN3c1010Dispatcher17findSchemaOrThrowEPKcS2_"},
        {(void *)&torch.wrap_tensor, "_Z16THPVariable_WrapRKN2at10TensorBaseE",
         "_Z16THPVariable_WrapN2at10TensorBaseE"},
        {(void *)&torch.wrap_value, "_ZN5torch3jit10toPyObjectEN3c106IValueE"},
        {(void *)&torch.undefined, "_ZN3c1019UndefinedTensorImpl10_singletonE"},
    };
    for (size_t i = 0; i < COUNT_OF(wanted); i++) {
        void *found = abi_symbol("libtorch_python.so", wanted[i].name);
        if (!found && wanted[i].older_name) found = abi_symbol("libtorch_python.so", wanted[i].older_name);
        if (!found) return wanted[i].name;
        *(void **)wanted[i].place = found;
    }
    return NULL;
}

char *abi_operator(const char *name, const char *overload)
{
    return torch.find_operator(torch.dispatcher(), name, overload).first;
}

bool abi_learn_tags(const struct values *specimens)
{
    const struct value *at = specimens->begin;
    if (specimens->end - at != 6) return false;
    truth_tag = at[1].tag;
    if (at[0].tag != TAG_TENSOR || !at[1].truth || at[2].tag != truth_tag + AFTER_TRUTH_LIST ||
        at[3].tag != truth_tag + AFTER_TRUTH_TEXT || at[4].tag != truth_tag + AFTER_TRUTH_DEVICE ||
        at[5].tag != TAG_REAL)
        return false;
    struct values items = abi_items(&at[2]);
    return ((struct counted *)at[2].object)->references == 1 && items.end == items.begin + 1 &&
           items.begin->tag == TAG_INTEGER && items.begin->integer == 7;
}

enum value_kind abi_kind(const struct value *value)
{
    if (!value->tag) return VALUE_NONE;
    if (value->tag == TAG_TENSOR) return value->object == torch.undefined ? VALUE_NONE : VALUE_TENSOR;
    if (value->tag == TAG_REAL) return VALUE_REAL;
    if (value->tag == TAG_COMPLEX) return VALUE_OBJECT;
    if (value->tag == TAG_INTEGER) return VALUE_INTEGER;
    switch (value->tag - truth_tag) {
    case 0:
        return VALUE_TRUTH;
    case AFTER_TRUTH_LIST:
        return VALUE_LIST;
    case AFTER_TRUTH_DEVICE:
        return VALUE_DEVICE;
    case AFTER_TRUTH_GENERATOR: /* an undefined one has no object */
        return value->object && value->object != torch.undefined ? VALUE_OBJECT : VALUE_NONE;
    case AFTER_TRUTH_TEXT:
    case AFTER_TRUTH_INSTANCE:
        return VALUE_OBJECT;
    default:
        return VALUE_OTHER;
    }
}

struct values abi_items(const struct value *list)
{
    return ((const struct counted *)list->object)->items;
}

struct element {
    uint8_t bytes;
    bool is_real, is_bulky;
};

/* By c10::ScalarType, whose numbers are stored in files and so never change. */
static struct element element_of(int32_t type)
{
    static const struct element elements[] = {
        [0] = {1, false, true},
        [1] = {1, false, true},
        [2] = {2},
        [3] = {4},
        [4] = {8},
        [11] = {1},
        [5] = {2, true, true},
        [6] = {4, true, true},
        [7] = {8, true, true},
        [15] = {2, true, true},
        [8] = {4, true, true},
        [9] = {8, true, true},
        [10] = {16, true, true},
        [27] = {2},
        [28] = {4},
        [29] = {8},
    };
    bool is_listed = (size_t)type < COUNT_OF(elements) && elements[type].bytes;
    return is_listed ? elements[type] : (struct element){1, true, true}; /* the floats of 8 bits and fewer */
}

struct tensor abi_tensor(const struct value *value)
{
    int64_t elements = 0, offset = 0, storage_bytes = 0;
    int32_t type = 0, device = DEVICE_CPU;
    char *data = NULL;
    torch.elements(value, &elements);
    torch.type(value, &type);
    torch.device(value, &device);
    struct element element = element_of(type);
    struct tensor tensor = {.on_card = device == DEVICE_CUDA, .is_real = element.is_real, .is_bulky = element.is_bulky};
    if (!elements || device > DEVICE_CUDA || torch.data(value, &data) || !data) return tensor;
    torch.offset(value, &offset);
    torch.storage_bytes(value, &storage_bytes);
    tensor.data = data;
    tensor.storage = data - offset * element.bytes;
    tensor.storage_bytes = (uint64_t)storage_bytes;
    tensor.elements = (uint64_t)elements;
    tensor.bytes = tensor.elements * element.bytes;
    return tensor;
}

struct value abi_hold(const struct value *value)
{
    enum value_kind kind = abi_kind(value);
    if (kind == VALUE_LIST || kind == VALUE_OBJECT) ((struct counted *)value->object)->references++;
    /* A tensor's count also governs its Python object, so PyTorch must do the counting. */
    void **handle;
    if (kind == VALUE_TENSOR && !torch.new_handle(value, &handle)) {
        *handle = torch.undefined;
        torch.delete_handle(handle);
    }
    return *value;
}

void abi_release(struct value *value)
{
    enum value_kind kind = abi_kind(value);
    struct counted *counted = value->object;
    if ((kind == VALUE_LIST || kind == VALUE_OBJECT) && --counted->references == 0) {
        counted->weak_references = 0;
        counted->methods[1](counted);
    }
    void **handle;
    if (kind == VALUE_TENSOR && !torch.new_handle((const void *)&torch.undefined, &handle)) {
        *handle = value->object;
        torch.delete_handle(handle);
    }
    *value = (struct value){0};
}

PyObject *abi_host_view(const struct value *tensor)
{
    int64_t dimensions = 0;
    int32_t type = 0, device = DEVICE_CPU;
    const int64_t *sizes = NULL, *strides = NULL;
    char *data = NULL;
    void **view = NULL;
    int failed = torch.dimensions(tensor, &dimensions) || torch.device(tensor, &device);
    /* A Python number arrives as such a tensor, with a flag that decides the result's type. */
    if (!failed && !dimensions && device == DEVICE_CPU)
        failed = torch.new_handle(tensor, &view);
    else if (!failed)
        failed = torch.type(tensor, &type) || torch.sizes(tensor, &sizes) || torch.strides(tensor, &strides) ||
                 torch.data(tensor, &data) ||
                 torch.from_memory(data, dimensions, sizes, strides, 0, type, DEVICE_CPU, -1, &view);
    if (failed) return PyErr_Format(PyExc_ValueError, "a tensor has no plain memory");
    PyObject *object = torch.wrap_tensor(view);
    torch.delete_handle(view);
    return object;
}

PyObject *abi_object(struct value *held)
{
    return torch.wrap_value(held).first;
}
