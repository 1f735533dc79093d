//! A message is the same whether or not it takes a short cut: the express for a small one, an offer
//! between threads for a long one. Each needs a queue that is warm and a receiver that is waiting.

use crate::support::{Dice, assert_error, list, on_sizes};
use rankwise::ErrorKind;
use rankwise::ndarray::{Array2, ShapeBuilder};

#[test]
fn ping_pong_with_any_size_layout_and_delay() {
    on_sizes(&[2], |world| {
        let (mut dice, other) = (Dice::new(1), 1 - world.rank());
        for turn in 0..600 {
            let shape = (dice.pick(&[1, 3]), dice.pick(&[0, 1, 4, 5, 2048, 2049, 4097, 30_001]));
            let [sent_by_columns, received_by_columns, late] = [(); 3].map(|()| dice.below(8) == 0);
            let elements = list(turn, shape.0 * shape.1);
            let array = Array2::from_shape_vec(shape.set_f(sent_by_columns), elements).unwrap();
            let mut out = Array2::<u64>::zeros(shape.set_f(received_by_columns));
            world.barrier()?;
            if turn % 2 == world.rank() {
                world.send(&array, other, 0)?;
                continue;
            }
            if late {
                world.probe(Some(other), 0)?;
                std::thread::sleep(std::time::Duration::from_micros(50));
            }
            world.receive_into(&mut out.view_mut(), other, 0)?;
            assert!(out == array, "turn {turn}, {shape:?}");
        }
        Ok(())
    });
}

#[test]
fn an_output_larger_than_the_caches_is_written_whole() {
    on_sizes(&[2], |world| {
        let (other, bytes) = (1 - world.rank(), (9 << 20) + 13);
        let message = |rank| (0..bytes).map(|i| (i % 251 + rank) as u8).collect::<Vec<_>>();
        let mut out = vec![0u8; 1 + bytes];
        world.send_receive(&message(world.rank()), other, &mut out[1..], other, 0)?;
        assert!(out[0] == 0 && out[1..] == message(other));
        Ok(())
    });
}

#[test]
fn a_message_never_overtakes_one_that_was_set_aside() {
    on_sizes(&[1], |world| {
        for (number, tag) in [(0, 0), (1, 1), (2, 0), (3, 1), (4, 2)] {
            world.send(&number, 0, tag)?;
        }
        for (number, tag) in [(0, 0), (2, 0), (1, 1), (3, 1), (4, 2)] {
            assert_eq!(world.receive::<i32>(0, tag)?, number);
        }
        Ok(())
    });
}

#[test]
fn a_warm_queue_still_checks_type_and_shape() {
    for wrong_type in [false, true] {
        on_sizes(&[1], |world| {
            world.send(&[1u64; 2], 0, 0)?;
            world.receive_into(&mut [0u64; 2], 0, 0)?;
            world.send(&[1u64; 2], 0, 0)?;
            let result = match wrong_type {
                true => world.receive_into(&mut [0f64; 2], 0, 0),
                false => world.receive_into(&mut [0u64; 3], 0, 0),
            };
            assert_error(&result.unwrap_err(), ErrorKind::Mismatch, Some(0), &["sent u64[2]"]);
            Ok(())
        });
    }
}
