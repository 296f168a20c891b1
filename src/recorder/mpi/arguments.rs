//! A call's arguments by role. This is the only code that reads the program's memory.

use super::abi::Abi;
use super::constants::MAX_STATUS_SIZE;
use super::library::invoke;
use super::side::{Implied, RECEIVED, SENT, Side};
use super::signature::{Flow, MAX_ARGUMENTS, Role, Signature};
use crate::table::NOBODY;
use std::ffi::CStr;
use std::marker::PhantomData;
use std::ptr::{with_exposed_provenance, with_exposed_provenance_mut};

#[derive(Clone, Copy)]
pub struct Arguments {
    words: [usize; MAX_ARGUMENTS],
    pub signature: &'static Signature,
}

/// An array of the program's, whose items have one of two widths.
#[derive(Clone, Copy)]
pub enum Numbers<'a, Narrow, Wide> {
    Narrow(&'a [Narrow]),
    Wide(&'a [Wide]),
}

impl<Narrow: Copy + Into<Wide>, Wide: Copy> Numbers<'_, Narrow, Wide> {
    #[inline(always)]
    pub fn get(self, index: usize) -> Option<Wide> {
        match self {
            Self::Narrow(numbers) => numbers.get(index).map(|&number| number.into()),
            Self::Wide(numbers) => numbers.get(index).copied(),
        }
    }
}

/// Room for one status.
pub type StatusSpace = [u64; MAX_STATUS_SIZE / 8];

/// Where MPI puts a status, or an array of them.
#[derive(Clone, Copy)]
pub struct Status<'a>(usize, PhantomData<&'a ()>);

impl<'a> Status<'a> {
    #[inline(always)]
    pub fn in_space(space: &'a mut [StatusSpace]) -> Self {
        Self(space.as_mut_ptr().expose_provenance(), PhantomData)
    }

    #[inline(always)]
    fn if_real(abi: &Abi, address: usize) -> Option<Self> {
        (address != 0 && address != abi.constants.ignored_status).then_some(Self(address, PhantomData))
    }

    pub fn address(self) -> usize {
        self.0
    }

    /// # Safety
    ///
    /// The array has more than `index` statuses.
    #[inline(always)]
    pub unsafe fn at(self, abi: &Abi, index: usize) -> Self {
        Self(self.0 + index * abi.constants.status_size, PhantomData)
    }

    /// The source and tag.
    #[inline(always)]
    pub fn envelope(self, abi: &Abi) -> (i32, i32) {
        // SAFETY: it is the address of a status, which has these two `int`s there.
        unsafe { with_exposed_provenance::<[i32; 2]>(self.0 + abi.constants.status_source).read() }.into()
    }
}

impl Arguments {
    /// # Safety
    ///
    /// They are what a program has passed to this function, whose call has not returned. So each
    /// address is null, or holds what the standard says.
    #[inline(always)]
    pub unsafe fn new(signature: &'static Signature, given: &[usize]) -> Self {
        let mut words = [0; MAX_ARGUMENTS];
        words[..given.len()].copy_from_slice(given);
        Self { words, signature }
    }

    /// Word by word, since the compiler would merge a plain copy with the original.
    #[inline(always)]
    pub fn copy(&self) -> Self {
        Self { words: self.words.map(std::hint::black_box), signature: self.signature }
    }

    #[inline(always)]
    pub fn has(&self, role: Role) -> bool {
        self.signature.position(role).is_some()
    }

    /// Whether it is a collective with a count for each peer.
    #[inline(always)]
    pub fn has_lists(&self) -> bool {
        self.has(Role::Counts) || self.has(Role::ReceiveCounts)
    }

    /// One for all peers, or one for each.
    #[inline(always)]
    pub fn has_count_for(&self, side: &Side) -> bool {
        self.has(side.count) || self.has(side.counts)
    }

    /// `None` if the collective's own arguments say what it sends.
    #[inline(always)]
    pub fn implied_sending(&self, is_in_place: bool) -> Option<Implied> {
        let names_what_it_sends = self.has_count_for(&SENT) && !is_in_place;
        if self.signature.flow != Flow::AmongAll || names_what_it_sends {
            None
        } else if self.has(RECEIVED.counts) && !self.has(SENT.counts) {
            Some(Implied::OwnShare)
        } else {
            Some(Implied::AsReceived)
        }
    }

    /// The first of two roles that the function has.
    #[inline(always)]
    pub fn either(&self, first: Role, second: Role) -> Role {
        if self.has(first) { first } else { second }
    }

    /// 0 if the function has no such argument.
    #[inline(always)]
    pub fn word(&self, role: Role) -> usize {
        self.signature.position(role).map_or(0, |position| self.words[position])
    }

    #[inline(always)]
    pub fn int(&self, role: Role) -> i32 {
        self.word(role) as i32
    }

    /// In the table's terms.
    #[inline(always)]
    pub fn root(&self, abi: &Abi) -> i32 {
        match self.int(Role::Root) {
            _ if !self.has(Role::Root) => NOBODY,
            rank @ 0.. => rank,
            special => {
                std::hint::cold_path();
                abi.peer(special)
            }
        }
    }

    #[inline(always)]
    pub fn signed_count(&self, role: Role) -> i64 {
        let is_wide = self.signature.is_large || matches!(role, Role::PartitionLength);
        if is_wide { self.word(role) as i64 } else { self.int(role).into() }
    }

    /// A negative one, which MPI will refuse, gives 0.
    #[inline(always)]
    pub fn count(&self, role: Role) -> u64 {
        self.signed_count(role).max(0) as u64
    }

    /// What an argument points to, if it is not null.
    #[inline(always)]
    fn array<T>(&self, role: Role, length: usize) -> &[T] {
        match self.word(role) {
            0 => &[],
            // SAFETY: see `new`. The callers below pass the type and length that the standard gives the role.
            address => unsafe { std::slice::from_raw_parts(with_exposed_provenance(address), length) },
        }
    }

    /// The `int` that MPI has put in an output argument.
    #[inline(always)]
    pub fn output(&self, role: Role) -> i32 {
        self.array(role, 1).first().copied().unwrap_or(0)
    }

    /// The handle that an argument is.
    #[inline(always)]
    pub fn handle_of(&self, abi: &Abi, role: Role) -> usize {
        if matches!(role, Role::File) { self.word(role) } else { self.word(role) & abi.handle_mask }
    }

    /// The handle that an argument points to, or 0.
    #[inline(always)]
    pub fn handle_in(&self, abi: &Abi, role: Role) -> usize {
        if abi.constants.handle_size == 4 && !matches!(role, Role::FilePlace) {
            self.output(role) as u32 as usize
        } else {
            self.array(role, 1).first().copied().unwrap_or(0)
        }
    }

    /// The bytes of the array of requests, or of the only request.
    #[inline(always)]
    pub fn requests(&self, abi: &Abi) -> &[u8] {
        let count = if self.has(Role::RequestCount) { self.count(Role::RequestCount) as usize } else { 1 };
        self.array(Role::Request, count * abi.constants.handle_size)
    }

    /// After a successful `MPI_Waitany` or `MPI_Waitsome`, or a test of that kind.
    #[inline(always)]
    pub fn ended_indices(&self) -> &[i32] {
        let count = if self.has(Role::EndedCount) { self.output(Role::EndedCount).max(0) as usize } else { 1 };
        self.array(Role::Index, count)
    }

    /// An array of counts that the call makes use of, and that has `length` of them. `None` if it is null.
    #[inline(always)]
    pub fn counts(&self, role: Role, length: usize) -> Option<Numbers<'_, i32, i64>> {
        match self.word(role) {
            0 => None,
            _ if self.signature.is_large => Some(Numbers::Wide(self.array(role, length))),
            _ => Some(Numbers::Narrow(self.array(role, length))),
        }
    }

    /// The same for an array of datatypes.
    #[inline(always)]
    pub fn datatypes(&self, abi: &Abi, role: Role, length: usize) -> Option<Numbers<'_, u32, u64>> {
        match self.word(role) {
            0 => None,
            _ if abi.constants.handle_size == 4 => Some(Numbers::Narrow(self.array(role, length))),
            _ => Some(Numbers::Wide(self.array(role, length))),
        }
    }

    /// A missing or negative one gives 0.
    #[inline(always)]
    pub fn count_at(&self, role: Role, length: usize, index: usize) -> u64 {
        self.counts(role, length).and_then(|counts| counts.get(index)).unwrap_or(0).max(0) as u64
    }

    /// A missing one gives 0.
    pub fn datatype_at(&self, abi: &Abi, role: Role, length: usize, index: usize) -> usize {
        self.datatypes(abi, role, length).and_then(|handles| handles.get(index)).unwrap_or(0) as usize
    }

    pub fn partition_list(&self) -> &[i32] {
        self.array(Role::PartitionList, self.count(Role::Partitions) as usize)
    }

    pub fn name(&self) -> &[u8] {
        match self.word(Role::Name) {
            0 => &[],
            // SAFETY: see `new`.
            address => unsafe { CStr::from_ptr(with_exposed_provenance(address)) }.to_bytes(),
        }
    }

    /// `None` if the program wants none.
    #[inline(always)]
    pub fn status(&self, abi: &Abi) -> Option<Status<'static>> {
        Status::if_real(abi, self.word(Role::Status))
    }

    /// With `own` in place of one that the program ignores. `None` for a null one that MPI will refuse.
    #[inline(always)]
    pub fn status_or<'a>(&self, abi: &Abi, own: Status<'a>) -> Option<Status<'a>> {
        if self.word(Role::Status) == abi.constants.ignored_status { Some(own) } else { self.status(abi) }
    }

    /// Whether a count is one that MPI will refuse.
    pub fn is_negative(&self, role: Role) -> bool {
        self.signed_count(role) < 0
    }

    pub fn words(&self) -> &[usize] {
        &self.words[..self.signature.arity]
    }

    /// # Safety
    ///
    /// The value is valid in that role for as long as the result is used.
    pub unsafe fn with(mut self, role: Role, value: usize) -> Self {
        self.signature.position(role).into_iter().for_each(|position| self.words[position] = value);
        self
    }

    /// Sets an `int` output, if the function has it.
    pub fn put(&self, role: Role, value: i32) {
        if self.word(role) != 0 {
            // SAFETY: see `new`.
            unsafe { with_exposed_provenance_mut::<i32>(self.word(role)).write(value) };
        }
    }

    /// Sets a handle in the array of requests, or the only request.
    pub fn put_request(&self, abi: &Abi, index: usize, handle: usize) {
        let (size, room) = (abi.constants.handle_size, self.requests(abi).len());
        if (index + 1) * size <= room {
            let place = with_exposed_provenance_mut::<u8>(self.word(Role::Request) + index * size);
            // SAFETY: that is within the array, which MPI would write to as well.
            unsafe { place.copy_from(handle.to_le_bytes().as_ptr(), size) };
        }
    }

    /// Makes the call.
    ///
    /// # Safety
    ///
    /// `function` has this signature.
    #[inline(always)]
    pub unsafe fn pass_to(&self, function: usize) -> i32 {
        let words = self.words;
        // SAFETY: see above, and `new`.
        unsafe { invoke(function, &words[..self.signature.arity]) }
    }

    /// The same with another address for its status.
    ///
    /// # Safety
    ///
    /// `function` has this signature, and the address is the program's or has room for all that the call gives.
    #[inline(always)]
    pub unsafe fn pass_into(&self, function: usize, status: usize) -> i32 {
        // Only the words are copied, so that the signature stays a constant.
        let mut words = self.words;
        if let Some(position) = self.signature.position(Role::Status) {
            words[position] = status;
        }
        // SAFETY: see above, and `new`.
        unsafe { invoke(function, &words[..self.signature.arity]) }
    }

    /// The same with `own` in place of a status that the program ignores. Also gives the status that MPI had.
    /// A null one that does not mean "ignore" reaches MPI, for it to refuse.
    ///
    /// # Safety
    ///
    /// `function` has this signature, and `own` has room for all that the call gives.
    #[inline(always)]
    pub unsafe fn pass_with_status<'a>(
        &self,
        function: usize,
        abi: &Abi,
        own: Option<Status<'a>>,
    ) -> (i32, Option<Status<'a>>) {
        let status = own.and_then(|own| self.status_or(abi, own));
        let address = status.map_or(self.word(Role::Status), Status::address);
        // SAFETY: see above.
        let result = unsafe { self.pass_into(function, address) };
        (result, Status::if_real(abi, address))
    }
}
