//! Recovers the tags of the messages that were sent and not received, from sums alone.
//!
//! For each class of tags the recorder sums 1, the tag and its square over all messages. The
//! sender's sums less the receiver's are then the sums over the outstanding messages only.

use crate::snapshot::Tally;

/// Each tag, and how many messages have it.
pub type Tags = Vec<(i32, u64)>;

pub fn sum(one: Tally, other: Tally) -> Tally {
    std::array::from_fn(|index| one[index].wrapping_add(other[index]))
}

pub fn difference(one: Tally, other: Tally) -> Tally {
    std::array::from_fn(|index| one[index].wrapping_sub(other[index]))
}

fn tally(tag: i32, count: u64) -> Tally {
    [count, (tag as u64).wrapping_mul(count), (tag as u64).wrapping_mul(tag as u64).wrapping_mul(count)]
}

/// `guesses` are lists of tags that may all be among them, such as those of unfinished sends.
pub fn decode(outstanding: Tally, guesses: [&[i32]; 2], is_in_class: impl Fn(i32) -> bool) -> Option<Tags> {
    let mut tags = std::iter::once(&[][..]).chain(guesses).find_map(|guess| {
        let rest = guess.iter().fold(outstanding, |rest, &tag| difference(rest, tally(tag, 1)));
        let mut tags = solve(rest).filter(|tags| tags.iter().all(|&(tag, _)| is_in_class(tag)))?;
        tags.extend(guess.iter().map(|&tag| (tag, 1)));
        Some(tags)
    })?;
    tags.sort_unstable();
    Some(
        tags.chunk_by(|one, next| one.0 == next.0)
            .map(|same| (same[0].0, same.iter().map(|(_, count)| count).sum()))
            .collect(),
    )
}

/// The sums determine any number of equal tags, which have no variance, or two different ones.
fn solve(sums: Tally) -> Option<Tags> {
    let [count, tags, squares] = sums;
    if count == 0 {
        return (sums == [0; 3]).then(Vec::new);
    }
    if count > 1 << 32 {
        return None;
    }
    let mean = i32::try_from(tags / count).ok()?;
    if tally(mean, count) == sums {
        return Some(vec![(mean, count)]);
    }
    let spread = (2 * u128::from(squares)).checked_sub(u128::from(tags).pow(2)).filter(|_| count == 2)?.isqrt() as u64;
    let (low, high) = (i32::try_from(tags.checked_sub(spread)? / 2).ok()?, i32::try_from((tags + spread) / 2).ok()?);
    (difference(sums, tally(low, 1)) == tally(high, 1)).then(|| vec![(low, 1), (high, 1)])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sums(tags: &[i32]) -> Tally {
        tags.iter().fold([0; 3], |sums, &tag| difference(sums, difference([0; 3], tally(tag, 1))))
    }

    #[test]
    fn recovers_equal_tags_and_pairs() {
        let decode = |tags: &[i32]| decode(sums(tags), [&[], &[]], |_| true);
        assert_eq!(decode(&[]), Some(vec![]));
        assert_eq!(decode(&[i32::MAX; 9]), Some(vec![(i32::MAX, 9)]));
        assert_eq!(decode(&[i32::MAX, 0]), Some(vec![(0, 1), (i32::MAX, 1)]));
        assert_eq!(decode(&[1, 14, 27]), None);
    }

    #[test]
    fn unfinished_sends_explain_the_rest() {
        assert_eq!(
            decode(sums(&[1, 14, 27, 40]), [&[14, 40], &[]], |_| true),
            Some(vec![(1, 1), (14, 1), (27, 1), (40, 1)])
        );
    }

    #[test]
    fn more_received_than_sent_is_unknown() {
        assert_eq!(decode(difference(sums(&[5]), sums(&[5, 5])), [&[], &[]], |_| true), None);
    }
}
