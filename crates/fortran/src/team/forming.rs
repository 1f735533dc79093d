//! `form team`: who goes where.

use super::{Circle, Survivors, Team};
use crate::fault::{Fault, Outcome, Status};
use crate::job::image;
use crate::lock;
use rankwise::raw::Operation;
use std::collections::BTreeMap;

/// The images of each team that one statement forms, by its number.
pub(super) type Partition = BTreeMap<i32, Vec<usize>>;

/// An image, its team's number, and its `new_index=`.
type Wish = (usize, i32, Option<i32>);

/// Images that ask for no index take those that are left, in their old order.
fn partition(wishes: &[Wish]) -> Result<Partition, String> {
    let mut teams = BTreeMap::<i32, Vec<Wish>>::new();
    for &wish @ (image, number, _) in wishes {
        if number < 1 {
            return Err(format!("image {} gives team number {number}, below 1", image + 1));
        }
        teams.entry(number).or_default().push(wish);
    }
    teams.into_iter().map(|(number, wishes)| Ok((number, arrange(&wishes)?))).collect()
}

fn arrange(wishes: &[Wish]) -> Result<Vec<usize>, String> {
    let mut places = vec![None; wishes.len()];
    for &(image, number, index) in wishes {
        let Some(index) = index else { continue };
        let fault =
            match places.get_mut((index as usize).wrapping_sub(1)).map(|at| at.replace(image)) {
                Some(None) => continue,
                Some(Some(other)) => format!("and so does image {}", other + 1),
                None => format!("which has {} images", wishes.len()),
            };
        return Err(format!(
            "image {} gives new_index={index} in team {number}, {fault}",
            image + 1
        ));
    }
    let mut rest = wishes.iter().filter(|wish| wish.2.is_none()).map(|wish| wish.0);
    Ok(places.into_iter().filter_map(|place| place.or_else(|| rest.next())).collect())
}

impl Team {
    /// This image's new team, for the variable at `place`. If images are missing, it is formed of
    /// those that are left.
    pub(super) fn form(
        &'static self,
        (number, index): (i32, Option<i32>),
        place: usize,
        status: Status,
    ) -> (Option<&'static Self>, Outcome) {
        image().begin_segment();
        let team = |circle: &'static Circle| {
            let mut children = lock(&self.children);
            let known = children.entry((std::ptr::from_ref(circle).addr(), place));
            *known.or_insert_with(|| Self::new(number, Some(self), circle, image().me))
        };
        match self.call(status, |survivors| self.circle.divide(survivors, number, index)) {
            (Some(Err(text)), _) => (None, Err(Fault::other(text))),
            (circle, outcome) => (circle.and_then(Result::ok).map(team), outcome),
        }
    }
}

impl Circle {
    fn divide(
        &self,
        survivors: &Survivors,
        number: i32,
        index: Option<i32>,
    ) -> rankwise::Result<Result<&'static Self, String>> {
        let words = [number, index.is_some().into(), index.unwrap_or(0)].map(|word| word as usize);
        let wish = |(image, [number, is_given, index]): (usize, [usize; 3])| {
            (image, number as i32, (is_given != 0).then_some(index as i32))
        };
        let all = survivors.gather(Operation::FormTeam, words)?;
        let partition = match partition(&Vec::from_iter(all.into_iter().map(wish))) {
            Ok(partition) => partition,
            Err(text) => return Ok(Err(text)),
        };
        let mut children = lock(&self.children);
        if let Some(known) = children.get(&partition) {
            return Ok(Ok(known));
        }
        let key = partition[&number].iter().position(|&member| member == image().me);
        let key = key.expect("this image is in its team");
        let world = survivors.world.split_apart(Operation::FormTeam, number as usize, key)?;
        let circle = Self::new(partition, world);
        children.insert(&circle.siblings, circle);
        Ok(Ok(circle))
    }
}

#[cfg(test)]
mod tests {
    use super::partition;

    #[test]
    fn images_with_no_index_fill_the_gaps_in_order() {
        let wishes = [(0, 5, None), (1, 2, None), (2, 5, Some(1)), (4, 5, None), (7, 5, Some(3))];
        assert_eq!(partition(&wishes), Ok([(2, vec![1]), (5, vec![2, 0, 7, 4])].into()));
    }

    #[test]
    fn a_bad_number_or_index_is_named() {
        let fault = |number, index| partition(&[(0, 1, Some(1)), (1, number, index)]).unwrap_err();
        assert_eq!(fault(0, None), "image 2 gives team number 0, below 1");
        assert_eq!(fault(1, Some(1)), "image 2 gives new_index=1 in team 1, and so does image 1");
        assert_eq!(fault(1, Some(0)), "image 2 gives new_index=0 in team 1, which has 2 images");
        assert_eq!(fault(1, Some(3)), "image 2 gives new_index=3 in team 1, which has 2 images");
    }
}
