# Code points to term numbers. All that depends on Unicode is in `alphabet`, one entry a code
# point, which backend/text/alphabet.py fills: the folded character, its kind and two flags.

cimport cython
from libc.stdint cimport INT32_MAX
from libc.stdlib cimport realloc
from libc.string cimport memcmp

cdef enum:
    FOLDED_BITS = 0x1FFFFF
    KIND_SHIFT = 24
    KIND_BITS = 7
    LONGEST_TERM = 64

cdef enum:  # the kinds; for 1 to 3, the number is also the longest n-gram
    SEPARATOR_KIND
    SYMBOL_KIND  # a term on its own
    SYLLABLE_KIND  # unspaced: runs give their 1-grams and 2-grams
    UNSPACED_LETTER_KIND  # runs give their 2-grams and 3-grams
    LETTER_KIND  # a run is a word
    IGNORED_KIND

cdef struct TermSlot:
    uint32_t hash
    int32_t number  # plus one, so that zeroed memory is empty
    uint32_t start
    uint32_t length


def mark_documents(
    const uint32_t[::1] text, const int64_t[::1] starts, const uint32_t[::1] alphabet,
    uint32_t[::1] marks,
):
    """marks[i] = the bitwise OR of the complements of document i's entries."""
    cdef Py_ssize_t document, at
    cdef uint32_t common
    with nogil:
        for document in range(marks.shape[0]):
            common = <uint32_t> -1
            for at in range(starts[document], starts[document + 1]):
                common &= alphabet[text[at]]
            marks[document] = ~common


cdef inline uint32_t hash_term(const uint32_t* term, Py_ssize_t length) noexcept nogil:
    cdef uint64_t state = 0
    cdef Py_ssize_t i
    for i in range(length):
        state = (state + term[i]) * 0x9E3779B97F4A7C15ULL
    return <uint32_t> (((state ^ (state >> 32)) * 0xD6E8FEB86659FD93ULL) >> 32)


@cython.final
cdef class TermTable:
    """Numbers terms in order of arrival, by open addressing. Threads may share it only to read."""

    cdef TermSlot* slots
    cdef uint32_t* characters  # every term, end to end
    cdef size_t n_slots, n_characters, room
    cdef readonly Py_ssize_t n_terms

    def __cinit__(self):
        self.n_slots = self.room = 1024
        self.slots = <TermSlot*> calloc(self.n_slots, sizeof(TermSlot))
        self.characters = <uint32_t*> malloc(self.room * sizeof(uint32_t))
        if not self.slots or not self.characters:
            raise MemoryError()

    def __dealloc__(self):
        free(self.slots)
        free(self.characters)

    cdef int make_room(self, Py_ssize_t length) except -1 nogil:
        """Keep the slots under half full, and space for `length` more characters."""
        cdef TermSlot* slots
        cdef uint32_t* characters = NULL
        cdef size_t old, at, last = 2 * self.n_slots - 1, needed = self.n_characters + length
        if needed > self.room:
            if needed <= INT32_MAX:
                characters = <uint32_t*> realloc(self.characters, 2 * needed * sizeof(uint32_t))
            if not characters:
                raise MemoryError("too many distinct terms")
            self.characters, self.room = characters, 2 * needed
        if 2 * <size_t> self.n_terms >= self.n_slots:
            slots = <TermSlot*> calloc(last + 1, sizeof(TermSlot))
            if not slots:
                raise MemoryError("too many distinct terms")
            for old in range(self.n_slots):
                if self.slots[old].number:
                    at = self.slots[old].hash & last
                    while slots[at].number:
                        at = (at + 1) & last
                    slots[at] = self.slots[old]
            free(self.slots)
            self.slots, self.n_slots = slots, last + 1
        return 0

    cdef inline int32_t number(
        self, const uint32_t* term, Py_ssize_t length, bint grow
    ) except -2 nogil:
        """The term's number. A new term is added if `grow`, and is -1 otherwise."""
        cdef uint32_t hash = hash_term(term, length)
        cdef size_t last = self.n_slots - 1, at = hash & last
        cdef TermSlot* slot = &self.slots[at]
        while slot.number:
            if slot.hash == hash and slot.length == length and not memcmp(
                &self.characters[slot.start], term, length * sizeof(uint32_t)
            ):
                return slot.number - 1
            at = (at + 1) & last
            slot = &self.slots[at]
        if not grow:
            return -1
        self.n_terms += 1
        slot.hash, slot.number = hash, self.n_terms
        slot.start, slot.length = self.n_characters, length
        self.make_room(length)
        memcpy(&self.characters[self.n_characters], term, length * sizeof(uint32_t))
        self.n_characters += length
        return self.n_terms - 1

    def add(self, const uint32_t[::1] text, const int64_t[::1] starts, int32_t[::1] numbers):
        """Number the terms text[starts[i]:starts[i + 1]]."""
        cdef Py_ssize_t i
        with nogil:
            for i in range(numbers.shape[0]):
                numbers[i] = self.number(&text[starts[i]], starts[i + 1] - starts[i], True)

    def spell(self, int64_t[::1] starts):
        """The terms end to end, as bytes of code points. Fills their n_terms + 1 starts."""
        cdef size_t at
        for at in range(self.n_slots):
            if self.slots[at].number:
                starts[self.slots[at].number - 1] = self.slots[at].start
        starts[self.n_terms] = self.n_characters
        return (<char*> self.characters)[: self.n_characters * sizeof(uint32_t)]

    cdef Py_ssize_t scan(
        self, const uint32_t* text, const uint32_t* end, const uint32_t* alphabet, bint grow,
        int32_t* tokens,
    ) except -1 nogil:
        """Write one document's term numbers, at most two a character; return how many."""
        cdef uint32_t[LONGEST_TERM] run
        cdef uint32_t entry, kind
        cdef Py_ssize_t length, size, shortest, count = 0
        run[1] = run[2] = 0
        while text < end:
            kind = alphabet[text[0]] >> KIND_SHIFT & KIND_BITS
            if kind == SEPARATOR_KIND or kind == IGNORED_KIND:
                text += 1
                continue
            length = 0
            shortest = 2 if kind == UNSPACED_LETTER_KIND else 1
            while text < end:
                entry = alphabet[text[0]]
                if entry >> KIND_SHIFT & KIND_BITS != kind:
                    if entry >> KIND_SHIFT & KIND_BITS != IGNORED_KIND:
                        break
                elif kind == LETTER_KIND:
                    if length < LONGEST_TERM:
                        run[length] = entry & FOLDED_BITS
                        length += 1
                else:  # run[:3] slides along, and the n-grams that end here are numbered
                    run[0], run[1], run[2] = run[1], run[2], entry & FOLDED_BITS
                    length += 1
                    for size in range(shortest, min(<Py_ssize_t> kind, length) + 1):
                        tokens[count] = self.number(&run[3 - size], size, grow)
                        count += 1
                text += 1
            if kind == LETTER_KIND:
                tokens[count] = self.number(run, length, grow)
                count += 1
        return count

    def tokenise(
        self, const uint32_t[::1] text, const int64_t[::1] starts, const uint32_t[::1] alphabet,
        bint grow, int32_t[::1] tokens, int64_t[::1] token_starts,
    ):
        """Each document's term numbers, in reading order."""
        cdef Py_ssize_t i
        with nogil:
            token_starts[0] = 0
            for i in range(starts.shape[0] - 1):
                token_starts[i + 1] = token_starts[i] + self.scan(
                    &text[starts[i]], &text[starts[i + 1]], &alphabet[0], grow,
                    &tokens[token_starts[i]],
                )
