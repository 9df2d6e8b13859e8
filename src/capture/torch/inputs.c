#include "capture/torch/inputs.h"

#include "capture/torch/tensor.h"

static void consider(PyObject *argument, struct dimensions *largest)
{
    const void *tensor = PyObject_TypeCheck(argument, layout.tensor_type) ? tensor_of_object(argument) : NULL;
    struct dimensions dimensions = tensor ? tensor_dimensions(tensor) : (struct dimensions){0};
    if (dimensions_elements(&dimensions) > dimensions_elements(largest)) *largest = dimensions;
}

/* The call's own tuple and dict of arguments, which no other thread has. */
static int read_arguments(PyObject *name, PyObject *value, void *largest)
{
    if (PyTuple_CheckExact(value) && !PyUnicode_CompareWithASCIIString(name, "args"))
        for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(value); i++) consider(PyTuple_GET_ITEM(value, i), largest);
    if (!PyDict_CheckExact(value) || PyUnicode_CompareWithASCIIString(name, "kwargs")) return 0;
    PyObject *argument;
    for (Py_ssize_t at = 0; PyDict_Next(value, &at, NULL, &argument);) consider(argument, largest);
    return 0;
}

struct dimensions inputs_of_model(struct py_frame *top)
{
    struct dimensions outermost = {0};
    for (struct py_frame *frame = layout.reads_tensors ? top : NULL; frame; frame = py_frame_caller(frame)) {
        struct dimensions largest = {0};
        if (py_frame_place(frame).code == layout.module_call) py_frame_locals(frame, read_arguments, &largest);
        if (largest.rank) outermost = largest;
    }
    return outermost;
}
