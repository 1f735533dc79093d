//! The README's program: deals the numbers from 1 to 100 out to the ranks, and adds them up.

use rankwise::{Axis, op};

fn main() -> rankwise::Result<()> {
    let world = rankwise::init()?;
    let numbers = (world.rank() == 0).then(|| Vec::from_iter(1..=100u64));
    let (piece, rows) = world.scatter(numbers.as_ref(), Axis(0), 0)?;
    let total = world.all_reduce(&piece.iter().sum::<u64>(), op::Sum)?;
    println!("rows {rows:?}, total {total}");
    Ok(())
}
