"""A DLPack producer whose every field a test can set, and which counts its deleter's calls."""

import ctypes as c


class DLTensor(c.Structure):
    _fields_ = (
        ("data", c.c_void_p),
        ("device_type", c.c_int32),
        ("device_id", c.c_int32),
        ("ndim", c.c_int32),
        ("code", c.c_uint8),
        ("bits", c.c_uint8),
        ("lanes", c.c_uint16),
        ("shape", c.POINTER(c.c_int64)),
        ("strides", c.POINTER(c.c_int64)),
        ("byte_offset", c.c_uint64),
    )


Deleter = c.CFUNCTYPE(None, c.c_void_p)


class Versioned(c.Structure):
    _fields_ = (
        ("major", c.c_uint32),
        ("minor", c.c_uint32),
        ("context", c.c_void_p),
        ("deleter", Deleter),
        ("flags", c.c_uint64),
        ("tensor", DLTensor),
    )


NAME = b"dltensor_versioned"
_new = c.PYFUNCTYPE(c.py_object, c.c_void_p, c.c_char_p, c.c_void_p)(("PyCapsule_New", c.pythonapi))
_open = c.PYFUNCTYPE(c.c_void_p, c.py_object, c.c_char_p)(("PyCapsule_GetPointer", c.pythonapi))
# Tensors may outlive the test's own reference to their producer.
_alive = []


def contents(capsule):
    return Versioned.from_address(_open(capsule, NAME))


class Producer:
    """float32 elements at `data`, on the CPU, unless `fields` say otherwise."""

    def __init__(self, data, shape, strides=None, major=1, deleter=True, **fields):
        self.deleted = 0
        self.requests = []

        def longs(values):
            return None if values is None else (c.c_int64 * len(values))(*values)

        def delete(_):
            self.deleted += 1

        fields = {"device_type": 1, "ndim": len(shape), "code": 2, "bits": 32, "lanes": 1, **fields}
        tensor = DLTensor(data=data, shape=longs(shape), strides=longs(strides), **fields)
        self.managed = Versioned(
            major, 0, None, Deleter(delete) if deleter else Deleter(), 0, tensor
        )
        _alive.append(self)

    def __dlpack__(self, **request):
        self.requests.append(request)
        return _new(c.addressof(self.managed), NAME, None)

    def __dlpack_device__(self):
        return self.managed.tensor.device_type, self.managed.tensor.device_id
