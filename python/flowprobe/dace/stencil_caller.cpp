// A Python extension that calls the library of any gt4py.cartesian stencil, by a plan that _stencil.py makes.
#include <Python.h>
#include <stdint.h>
#include <string.h>
#include <time.h>

namespace {

enum Action : int64_t { domain, scalar, host_field, device_field, shift, stride };

// Fills the value numbered `slot`. `shift` and `stride` are about the latest field.
struct Step {
  Action action;
  int64_t argument, slot, kind, bytes;
  int64_t first, second;  // a field's rank and whether it is written; else an axis and an amount
};

constexpr int most_axes = 32;

struct Plan {
  void* (*init)(void**);
  void (*call)(void*, void**);
  int (*exit)(void*);
  const char* (*error)();
  PyObject *steps, *names, *failure;
  Py_ssize_t slots;
  void* state;
  unsigned long long calls;
};

union Value {
  char* address;
  double f64;
  float f32;
  int64_t i64;
  int32_t i32;
  int16_t i16;
  int8_t i8;
};

struct Field {
  char* start;
  int64_t strides[most_axes];
};

bool refuse(PyObject* kind, const char* why) { return PyErr_SetString(kind, why), false; }

bool set_integer(Value& value, const Step& step, long long number) {
  const int unused = 64 - 8 * int(step.bytes);
  const bool fits = step.kind == 'u' ? number >= 0 && (unused == 0 || number >> (64 - unused) == 0)
                                     : int64_t(uint64_t(number) << unused) >> unused == number;
  if (!fits) return refuse(PyExc_OverflowError, "a number is too large for its type");
  if (step.bytes == 8) value.i64 = number;
  if (step.bytes == 4) value.i32 = int32_t(number);
  if (step.bytes == 2) value.i16 = int16_t(number);
  if (step.bytes == 1) value.i8 = int8_t(number);
  return true;
}

bool item(PyObject* sequence, int64_t at, long long& number) {
  PyObject* const own = PySequence_GetItem(sequence, at);
  if (!own) return false;
  number = PyLong_AsLongLong(own);
  Py_DECREF(own);
  return number != -1 || !PyErr_Occurred();
}

bool set_scalar(Value& value, const Step& step, PyObject* given) {
  if (step.kind == 'b') return (value.i8 = int8_t(PyObject_IsTrue(given))) >= 0;
  if (step.kind != 'f') {
    const long long number = PyLong_AsLongLong(given);
    return (number != -1 || !PyErr_Occurred()) && set_integer(value, step, number);
  }
  const double number = PyFloat_AsDouble(given);
  if (step.bytes == 8) value.f64 = number;
  else value.f32 = float(number);
  return number != -1 || !PyErr_Occurred();
}

bool check(const Step& step, int64_t rank, int64_t bytes, char kind, bool is_read_only) {
  if (rank != step.first) return refuse(PyExc_ValueError, "it has the wrong number of dimensions");
  if (bytes != step.bytes || kind != step.kind) return refuse(PyExc_TypeError, "its elements have the wrong type");
  return !(is_read_only && step.second) || refuse(PyExc_ValueError, "it is read-only, and the stencil writes it");
}

// NumPy's letter for the kind of a buffer's elements.
char kind_of(const char* format) {
  const char letter = format[*format == '@' || *format == '='];
  return strchr("efd", letter) ? 'f' : strchr("bhilqn", letter) ? 'i' : strchr("BHILQN", letter) ? 'u' : letter == '?' ? 'b' : 0;
}

bool on_host(Field& field, const Step& step, PyObject* given) {
  Py_buffer view;
  if (PyObject_GetBuffer(given, &view, PyBUF_RECORDS_RO) != 0) return false;
  const bool is_right = check(step, view.ndim, view.itemsize, kind_of(view.format), view.readonly);
  for (int axis = 0; is_right && axis < view.ndim; ++axis) field.strides[axis] = view.strides[axis];
  field.start = static_cast<char*>(view.buf);
  PyBuffer_Release(&view);
  return is_right;
}

bool from_interface(Field& field, const Step& step, PyObject* interface) {
  PyObject *const data = PyDict_GetItemString(interface, "data"), *const shape = PyDict_GetItemString(interface, "shape");
  PyObject *const type = PyDict_GetItemString(interface, "typestr"), *const strides = PyDict_GetItemString(interface, "strides");
  const char* const name = type ? PyUnicode_AsUTF8(type) : nullptr;
  if (!data || !shape || !name || strlen(name) < 3) return refuse(PyExc_TypeError, "its array interface is incomplete");
  long long address, is_read_only, dense = step.bytes, number;
  if (!item(data, 0, address) || !item(data, 1, is_read_only)) return false;
  if (!check(step, PySequence_Size(shape), atoi(name + 2), name[1], is_read_only)) return false;
  field.start = reinterpret_cast<char*>(address);
  const bool is_dense = !strides || strides == Py_None;
  for (int64_t axis = step.first; axis-- > 0;) {
    if (!item(is_dense ? shape : strides, axis, number)) return false;
    field.strides[axis] = is_dense ? dense : number;
    if (is_dense) dense *= number;
  }
  return true;
}

bool on_device(Field& field, const Step& step, PyObject* given) {
  PyObject* interface = PyObject_GetAttrString(given, "__cuda_array_interface__");
  if (!interface) PyErr_Clear(), interface = PyObject_GetAttrString(given, "__hip_array_interface__");
  const bool is_right = interface ? from_interface(field, step, interface) : refuse(PyExc_TypeError, "it is no array on a GPU");
  Py_XDECREF(interface);
  return is_right;
}

bool take(const Step& step, PyObject* const* arguments, Field& field, int64_t& element_bytes, Value& value) {
  PyObject* const given = arguments[step.argument];
  long long number;
  switch (step.action) {
    case domain: return item(given, step.first, number) && set_integer(value, step, number);
    case scalar: return set_scalar(value, step, given);
    case shift: return value.address += step.second * field.strides[step.first], true;
    case stride: return set_integer(value, step, field.strides[step.first] / element_bytes);
    default: break;
  }
  if (!(step.action == host_field ? on_host : on_device)(field, step, given)) return false;
  value.address = field.start, element_bytes = step.bytes;
  for (int64_t axis = 0; axis < step.first; ++axis) {
    if (field.strides[axis] % step.bytes) return refuse(PyExc_ValueError, "its strides are no whole elements");
    if (!item(arguments[step.argument + 1], axis, number)) return false;
    value.address += number * field.strides[axis];
  }
  return true;
}

// Puts the argument's name into the error.
PyObject* blame(PyObject* name) {
  PyObject *kind, *cause, *trace;
  PyErr_Fetch(&kind, &cause, &trace);
  PyErr_Format(kind, "cannot pass `%S`: %S", name, cause ? cause : Py_None);
  Py_XDECREF(kind);
  Py_XDECREF(cause);
  Py_XDECREF(trace);
  return nullptr;
}

bool note_time(PyObject* info, const char* key) {
  if (info == Py_None) return true;
  timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  PyObject* const seconds = PyFloat_FromDouble(double(now.tv_sec) + 1e-9 * double(now.tv_nsec));
  const bool is_set = seconds && PyMapping_SetItemString(info, key, seconds) == 0;
  Py_XDECREF(seconds);
  return is_set;
}

Plan& plan_of(PyObject* capsule) { return *static_cast<Plan*>(PyCapsule_GetPointer(capsule, nullptr)); }

PyObject* run(PyObject* capsule, PyObject* const* arguments, Py_ssize_t count) {
  Plan& plan = plan_of(capsule);
  if (count != PyTuple_GET_SIZE(plan.names)) return PyErr_Format(PyExc_TypeError, "the arguments are %S", plan.names);
  auto* const values = static_cast<Value*>(__builtin_alloca(sizeof(Value) * (plan.slots + 1)));
  auto** const places = static_cast<void**>(__builtin_alloca(sizeof(void*) * (plan.slots + 1)));
  for (Py_ssize_t slot = 0; slot < plan.slots; ++slot) values[slot].i64 = 0, places[slot] = values + slot;
  Field field{};
  int64_t element_bytes = 1;
  for (Py_ssize_t at = 0; at < PyBytes_GET_SIZE(plan.steps); at += sizeof(Step)) {
    Step step;
    memcpy(&step, PyBytes_AS_STRING(plan.steps) + at, sizeof step);
    if (!take(step, arguments, field, element_bytes, values[step.slot])) return blame(PyTuple_GET_ITEM(plan.names, step.argument));
  }
  if (!plan.state) plan.state = plan.init(places);
  if (plan.state && !note_time(arguments[count - 1], "run_cpp_start_time")) return nullptr;
  if (plan.state) plan.call(plan.state, places), ++plan.calls;
  if (const char* why = plan.error()) return PyErr_Format(plan.failure, "the stencil failed: %s", why);
  if (!note_time(arguments[count - 1], "run_cpp_end_time")) return nullptr;
  Py_RETURN_NONE;
}

void release(PyObject* capsule) {
  Plan& plan = plan_of(capsule);
  if (plan.state) plan.exit(plan.state);
  Py_DECREF(plan.steps);
  Py_DECREF(plan.names);
  Py_DECREF(plan.failure);
  delete &plan;
}

PyObject* bind(PyObject*, PyObject* given) {
  static PyMethodDef method{"run_computation", reinterpret_cast<PyCFunction>(reinterpret_cast<void*>(run)), METH_FASTCALL, nullptr};
  Plan plan{};
  unsigned long long entries[4];
  if (!PyArg_ParseTuple(given, "(KKKK)SO!On", entries, entries + 1, entries + 2, entries + 3, &plan.steps, &PyTuple_Type,
                        &plan.names, &plan.failure, &plan.slots)) {
    return nullptr;
  }
  plan.init = reinterpret_cast<decltype(plan.init)>(entries[0]), plan.call = reinterpret_cast<decltype(plan.call)>(entries[1]);
  plan.exit = reinterpret_cast<decltype(plan.exit)>(entries[2]), plan.error = reinterpret_cast<decltype(plan.error)>(entries[3]);
  Py_INCREF(plan.steps);
  Py_INCREF(plan.names);
  Py_INCREF(plan.failure);
  PyObject* const capsule = PyCapsule_New(new Plan(plan), nullptr, release);
  PyObject* const function = capsule ? PyCFunction_New(&method, capsule) : nullptr;
  Py_XDECREF(capsule);
  return function;
}

PyObject* calls(PyObject*, PyObject* function) {
  PyObject* const capsule = PyCFunction_GetSelf(function);
  return capsule ? PyLong_FromUnsignedLongLong(plan_of(capsule).calls) : nullptr;
}

}  // namespace

PyMODINIT_FUNC PyInit_stencil_caller() {
  static PyMethodDef methods[] = {{"bind", bind, METH_VARARGS, nullptr}, {"calls", calls, METH_O, nullptr}, {}};
  static PyModuleDef module{PyModuleDef_HEAD_INIT, "stencil_caller", nullptr, -1, methods};
  return PyModule_Create(&module);
}
