//! Programs are written against these names, argument orders and types.

use crate::support::everywhere;
use rankwise::ndarray::{Array2, ArrayRef, Ix2};
use rankwise::{Axis, Element, Error, ErrorKind, Input, Operator, Output, World, op};
use std::ops::Range;

#[test]
fn calls_that_allocate() {
    everywhere(|world| {
        let (n, root) = (world.size(), 0);
        let a = Array2::from_shape_fn((n, 2 * n), |(i, j)| (10 * i + j) as f64);
        let input = (world.rank() == root).then_some(&a);
        let _: Array2<f64> = world.broadcast(input, root)?;
        let _: (Array2<f64>, Range<usize>) = world.scatter(input, Axis(0), root)?;
        let _: Option<Array2<f64>> = world.gather(&a, Axis(0), root)?;
        let _: Array2<f64> = world.all_gather(&a, Axis(0))?;
        let turned: Array2<f64> = world.all_to_all(&a, Axis(0), Axis(1))?;
        let _: Option<Array2<f64>> = world.reduce(&a, op::Sum, root)?;
        let _: Array2<f64> = world.all_reduce(&a, op::Sum)?;
        let _: Array2<f64> = world.reduce_scatter(&a, op::Sum, Axis(0))?;
        let _: Array2<f64> = world.scan(&a, op::Sum)?;
        let _: Option<Array2<f64>> = world.exclusive_scan(&a, op::Sum)?;
        assert_eq!(turned.dim(), (1, 2 * n * n));
        Ok(())
    });
}

#[test]
fn calls_that_do_not() {
    everywhere(|world| {
        let (rows, columns, root) = (2, 3, 0);
        let mut a = world.alloc::<f64, _>((rows, columns))?;
        let array: &mut ArrayRef<f64, Ix2> = &mut a;
        array[[1, 2]] = world.rank() as f64;
        let (mut out, mut piece) = (Array2::zeros((0, 0)), Array2::zeros((0, 0)));
        let () = world.gather_into(&a, &mut out, Axis(0), root)?;
        let whole = out;
        let range: Range<usize> = world.scatter_into(&whole, &mut piece, Axis(0), root)?;
        assert_eq!(range, rankwise::partition(rows * world.size(), world.size(), world.rank()));
        assert_eq!(*piece, *a);
        let () = world.all_reduce_in_place(&mut a, op::Max)?;
        let () = world.reduce_in_place(&mut a, op::Sum, root)?;
        let () = world.broadcast_in_place(&mut a, root)?;
        assert_eq!(a[[1, 2]], (world.size() * (world.size() - 1)) as f64);
        assert_eq!(world.joined_shape(&a, Axis(0))?, [rows * world.size(), columns]);
        Ok(())
    });
}

#[test]
fn users_can_write_generic_code_with_the_public_traits() {
    fn twice<T: Element, A: Input<Element = T> + ?Sized>(
        world: &World,
        input: &A,
        operator: impl Operator<T> + Copy,
    ) -> rankwise::Result<A::Owned> {
        let mut once = world.all_reduce(input, operator)?;
        again(world, &mut once, operator).map(|()| once)
    }
    fn again<O: Output + ?Sized>(
        world: &World,
        array: &mut O,
        operator: impl Operator<O::Element>,
    ) -> Result<(), Error> {
        world.all_reduce_in_place(array, operator)
    }
    everywhere(|world| {
        let square = world.size().pow(2);
        assert_eq!(twice(world, &[1, 2], op::Sum)?, [square, 2 * square]);
        assert_eq!(twice(world, &3, op::from_fn(|left: usize, right| left + right))?, 3 * square);
        Ok(())
    });
}

#[test]
fn a_body_may_borrow_and_fail_with_anything_that_displays() {
    fn shareable<T: Send + Sync + 'static>() {}
    shareable::<World>();
    shareable::<Error>();
    rankwise_testkit::in_this_process(|| {
        let words = ["a".to_owned(), "bc".to_owned()];
        let found = rankwise::threads(2, |world| -> Result<&str, Box<dyn std::error::Error>> {
            world.barrier()?;
            Ok(&words[world.rank()])
        });
        assert_eq!(found.unwrap(), ["a", "bc"]);
        let error = rankwise::threads(1, |_| Err::<(), _>(std::rc::Rc::new(42))).unwrap_err();
        assert_eq!((error.kind(), error.rank()), (ErrorKind::RankFailed, Some(0)));
        assert_eq!(error.to_string(), "rank 0 returned an error: 42");
    });
}
