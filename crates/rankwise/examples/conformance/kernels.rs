//! The bits that each kind of kernel gives, for comparing one build or processor with another.

use anyhow::Result;
use rankwise::half::{bf16, f16};
use rankwise::ndarray::{Array1, Array2, s};
use rankwise::num_complex::Complex32;
use rankwise::{Axis, World, bytemuck, op, partition};
use std::hash::Hasher;

fn show<T: bytemuck::Pod>(world: &World, name: &str, result: &[T]) {
    let mut hasher = fnv::FnvHasher::default();
    hasher.write(bytemuck::cast_slice(result));
    println!("{} {name} {:016x}", world.rank(), hasher.finish());
}

pub fn bits(world: &World) -> Result<()> {
    let number = |index: usize| {
        let bits = (index as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        (bits as i64 >> 11) as f64 / (1u64 << (45 + (bits >> 7) % 18)) as f64
    };
    for len in [1, 77, 70_001] {
        let mine = Array1::from_shape_fn(len, |index| number(index + len * world.rank()));
        macro_rules! reduce {
            ($($convert:expr => $($operator:ident)*;)*) => {$($(
                let result = world.all_reduce(&mine.mapv($convert).to_vec(), op::$operator)?;
                show(world, concat!(stringify!($operator), " ", stringify!($convert)), &result);
            )*)*};
        }
        reduce! {
            |x| x => Sum Product Min Max;
            |x| x as f32 => Sum Product Min Max;
            |x| if x < 0.0 { -0.0 } else { 0.0 } => Min Max;
            |x| f16::from_f32(x as f32) => Sum Max;
            |x| bf16::from_f32(x as f32) => Sum Product;
            |x| Complex32::new(x as f32, 0.3) => Sum Product;
            |x| x.to_bits() as i64 => Sum Product Min Xor;
            |x| x.to_bits() as u8 => Sum Max And;
        }
        show(world, "reversed", &world.scan(&mine.slice(s![..;-2]), op::Sum)?.to_vec());

        let piece = Vec::from_iter(partition(len, world.size(), world.rank()).map(number));
        let narrow = Vec::from_iter(piece.iter().map(|&x| x as f32));
        show(world, "exact", &[world.exact_sum(&piece)?, world.exact_dot(&piece, &piece)?]);
        show(world, "narrow", &[world.exact_sum(&narrow)?, world.exact_dot(&narrow, &narrow)?]);
        show(world, "shards", world.reduce_shards(&piece, op::Sum)?.as_slice());
    }
    let rows = Array2::from_shape_fn((3 * world.rank(), 900), |(i, j)| number(i * 900 + j) as f32);
    let whole = world.all_gather(&rows.t(), Axis(1))?;
    show(world, "columns", &Vec::from_iter(whole));
    Ok(())
}
