//! The counts of messages.

/// A prime, since programs like tags that are multiples of 2 or 10.
pub const TAG_CLASSES: usize = 13;

/// All messages ever exchanged with one peer in one scope, in constant space.
#[repr(C)]
pub struct Peer<const CLASSES: usize> {
    /// The number of its [`super::Scope`]; 0 while free.
    pub scope: u64,
    pub rank: i32,
    pub reserved: u32,
    /// By `tag % CLASSES`.
    pub classes: [Class; CLASSES],
}

impl<const CLASSES: usize> Default for Peer<CLASSES> {
    fn default() -> Self {
        Self { scope: 0, rank: 0, reserved: 0, classes: [Class::default(); CLASSES] }
    }
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Class {
    pub sent: Tally,
    pub received: Tally,
    pub last_bytes: u64,
    pub last_tag: i32,
    pub reserved: u32,
}

/// Wrapping sums over messages of 1, the tag, and the tag squared. A sender's less its receiver's
/// describes the messages that were never received.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub count: u64,
    pub tags: u64,
    pub squares: u64,
}

impl Tally {
    /// Adds a message, or with `u64::MAX` takes one away.
    #[inline(always)]
    pub fn add(&mut self, tag: i32, times: u64) {
        let tags = (tag as u64).wrapping_mul(times);
        self.count = self.count.wrapping_add(times);
        self.tags = self.tags.wrapping_add(tags);
        self.squares = self.squares.wrapping_add(tags.wrapping_mul(tag as u64));
    }
}
