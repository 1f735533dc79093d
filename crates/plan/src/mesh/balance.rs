//! The grid of a given size that is nearest to a cube.

/// `axes` lengths whose product is `size`, longest first. Of all such lists, the one whose longest
/// is least, then its second longest, and so on. Both arguments are above zero.
pub(super) fn balance(size: usize, axes: usize) -> Vec<usize> {
    let small = (1..=size.isqrt()).filter(|&divisor| size.is_multiple_of(divisor));
    let mut divisors: Vec<_> = small.flat_map(|divisor| [divisor, size / divisor]).collect();
    divisors.sort_unstable();
    divisors.dedup();
    factor(size, axes, &divisors).expect("one axis can take all the ranks")
}

/// The same, with lengths from `choices`, which ascend.
fn factor(size: usize, axes: usize, choices: &[usize]) -> Option<Vec<usize>> {
    if size == 1 {
        return Some(vec![1; axes]);
    }
    let power = u32::try_from(axes).unwrap_or(u32::MAX);
    let can_lead = |longest: usize| {
        size.is_multiple_of(longest) && longest.checked_pow(power).is_none_or(|most| most >= size)
    };
    (0..choices.len()).filter(|&index| can_lead(choices[index])).find_map(|index| {
        let mut lengths = factor(size / choices[index], axes - 1, &choices[..=index])?;
        lengths.insert(0, choices[index]);
        Some(lengths)
    })
}
