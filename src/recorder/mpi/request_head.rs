//! Whether one of Open MPI's requests has failed, which no call of its tells without moving messages.

/// A request's public status, and the word after it.
#[repr(C)]
#[derive(PartialEq)]
struct Head {
    source: i32,
    tag: i32,
    error: i32,
    cancelled: i32,
    bytes: usize,
    completion: usize,
}

const COMPLETED: usize = 1;
/// That of `ompi_request_empty`, which is from `MPI_PROC_NULL` and has `MPI_ANY_TAG`.
const OF_EMPTY: Head = Head { source: -2, tag: -1, error: 0, cancelled: 0, bytes: 0, completion: COMPLETED };
/// The status comes after a list item, whose size depends on how Open MPI was built.
const MAX_WORDS_BEFORE: usize = 16;

/// Where every request has its [`Head`].
#[derive(Clone, Copy)]
pub struct HeadOffset(usize);

impl HeadOffset {
    /// # Safety
    /// `empty` is the address of `ompi_request_empty`.
    pub unsafe fn find(empty: usize) -> Option<Self> {
        let mut candidates = (0..MAX_WORDS_BEFORE).map(|words| Self(words * size_of::<usize>()));
        // SAFETY: a request is at least 20 words long.
        candidates.find(|offset| unsafe { offset.read(empty) } == OF_EMPTY)
    }

    /// # Safety
    /// `request` is the address of a request.
    unsafe fn read(self, request: usize) -> Head {
        // SAFETY: the caller's. It is volatile since another thread may complete the request meanwhile.
        unsafe { std::ptr::with_exposed_provenance::<Head>(request + self.0).read_volatile() }
    }

    /// # Safety
    /// `request` is null, or a handle that MPI is about to read itself.
    pub unsafe fn has_failed(self, request: usize) -> bool {
        // SAFETY: the caller's.
        let head = (request != 0).then(|| unsafe { self.read(request) });
        head.is_some_and(|head| head.completion == COMPLETED && head.error != 0)
    }
}
