# Work space for kernels.

cimport cython


@cython.final
cdef class Scratch:
    """Cache-aligned, uninitialised memory that lives as long as its owner."""

    cdef void** newest  # each allocation starts with a pointer to the one before

    def __dealloc__(self):
        cdef void** earlier
        while self.newest:
            earlier = <void**> self.newest[0]
            free(self.newest)
            self.newest = earlier

    cdef void* take(self, Py_ssize_t n_bytes) except NULL:
        cdef void** memory = <void**> malloc(n_bytes + 64)
        if not memory:
            raise MemoryError(f"Could not allocate {n_bytes:,} bytes of work space")
        memory[0], self.newest = self.newest, memory
        return <char*> memory + 64 - (<size_t> memory & 63)
