//! Exact sums beside the plain loops that they replace: `cargo bench --bench exact [-- SECTION..]`.
//!
//! An exact time includes making the accumulator and rounding it. The two contenders take turns,
//! and each one's best round counts.

use std::hint::black_box;
use std::time::Instant;

use ndarray::{Array2, ArrayView1, ArrayView2, Axis, ShapeBuilder, s};
use num_complex::Complex;
use rankwise::Input;
use rankwise::exact::{Accumulator, Float, complex_sum, sums_along};

const IN_CACHE: usize = 32_768;
const IN_MEMORY: usize = 50_000_000;

type Distribution = (&'static str, fn(&mut Random) -> f64);

const NORMAL: Distribution = ("normal", Random::normal);
const WIDEST: Distribution = ("1e±300", |random| random.decades(300.0));
const DISTRIBUTIONS: [Distribution; 11] = [
    ("uniform", Random::uniform),
    NORMAL,
    ("1e±10", |random| random.decades(10.0)),
    ("1e±30", |random| random.decades(30.0)),
    ("1e±60", |random| random.decades(60.0)),
    WIDEST,
    ("half zeros", |random| random.sometimes(0.5, 0.0)),
    ("all zeros", |_| 0.0),
    ("1% subnormals", |random| random.sometimes(0.01, 1e-310)),
    ("all subnormals", |random| random.normal() * 1e-310),
    ("1% NaN", |random| random.sometimes(0.01, f64::NAN)),
];

fn main() {
    let sections: [(&str, fn()); 7] = [
        ("sums", sums),
        ("dots", dots),
        ("lengths", lengths),
        ("memory", memory),
        ("layouts", layouts),
        ("columns", columns),
        ("calls", calls),
    ];
    let wanted: Vec<_> = std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    for (name, section) in sections {
        if wanted.is_empty() || wanted.iter().any(|wanted| wanted == name) {
            println!("\n{name:<48} {:>9} {:>9} {:>9}", "plain ns", "exact ns", "speed-up");
            section();
        }
    }
}

fn sums() {
    for distribution in DISTRIBUTIONS {
        compare_sums(distribution.0, &sample(distribution, IN_CACHE));
    }
    for distribution in &DISTRIBUTIONS[..4] {
        let x = narrowed(&sample(*distribution, IN_CACHE));
        let name = format!("f32 sum, {}", distribution.0);
        compare(&name, x.len(), || black_box(&x).iter().sum::<f32>(), || sum(&x));
    }
}

fn dots() {
    for distribution in DISTRIBUTIONS {
        compare_dots(distribution.0, &sample(distribution, 2 * IN_CACHE));
    }
    for distribution in &DISTRIBUTIONS[..4] {
        let both = narrowed(&sample(*distribution, 2 * IN_CACHE));
        let (x, y) = both.split_at(IN_CACHE);
        let plain = || black_box(x).iter().zip(y).map(|(x, y)| x * y).sum::<f32>();
        compare(&format!("f32 dot, {}", distribution.0), x.len(), plain, || dot(x, y));
    }
}

fn lengths() {
    for distribution in [NORMAL, WIDEST] {
        for len in [10, 30, 100, 1_000, 10_000, 1_000_000] {
            let x = sample(distribution, 2 * len);
            let name = format!("{}, {len}", distribution.0);
            compare_sums(&name, &x[..len]);
            compare_dots(&name, &x);
        }
    }
}

fn memory() {
    for distribution in [NORMAL, DISTRIBUTIONS[3], WIDEST] {
        let x = sample(distribution, IN_MEMORY / 50).repeat(50);
        compare_sums(&format!("{}, {IN_MEMORY}", distribution.0), &x);
        compare_dots(&format!("{}, {}", distribution.0, IN_MEMORY / 2), &x);
    }
}

fn layouts() {
    let data = sample(NORMAL, 1_000_000);
    let matrix = |rows, columns| ArrayView2::from_shape((rows, columns), &data).unwrap();
    let (square, thin) = (matrix(250, 250), matrix(16_384, 4));
    for (name, x) in [
        ("sum, every other element", thin.slice(s![.., ..;2])),
        ("sum, 3 columns of 4", thin.slice(s![.., ..3])),
        ("sum, interior of 250 x 250", square.slice(s![1..249, 1..249])),
    ] {
        compare(name, x.len(), || black_box(&x).iter().sum::<f64>(), || sum(&x));
    }
    let x = ArrayView1::from(&data[..200]);
    let x = x.slice(s![..;2]);
    compare("sum, every other of 200", x.len(), || black_box(&x).iter().sum::<f64>(), || sum(&x));
    for side in [250, 1000] {
        let x = matrix(side, side);
        let plain = || ndarray::Zip::from(black_box(x)).and(x.t()).fold(0.0, |s, x, y| s + x * y);
        compare(&format!("dot, C with F order, {side} x {side}"), x.len(), plain, || {
            dot(&x, &x.t())
        });
    }
    let x: &[Complex<f64>] = bytemuck::cast_slice(&data[..IN_CACHE]);
    let exact = || {
        let total = complex_sum(black_box(x));
        (total.re.round::<f64>(), total.im.round::<f64>())
    };
    compare("complex sum", x.len(), || black_box(x).iter().sum::<Complex<f64>>(), exact);
}

/// Here the plain loop is `sum_axis`, which is itself vectorized when rows or columns are long.
fn columns() {
    let shapes = [(100_000, 3), (10_000, 50), (1_000, 1_000), (16, 10_000), (4_096, 4_096)];
    for (distribution, shapes) in [(NORMAL, &shapes[..]), (WIDEST, &shapes[..3])] {
        for &(rows, columns) in shapes {
            let data = sample(distribution, rows * columns / 16).repeat(16);
            for (order, fortran) in [("C", false), ("F", true)] {
                let x =
                    Array2::from_shape_vec((rows, columns).set_f(fortran), data.clone()).unwrap();
                let name = format!("{}, {rows} x {columns}, {order} order", distribution.0);
                let exact = || sums_along(black_box(&x), Axis(0)).map(Accumulator::round::<f64>);
                compare(&name, x.len(), || black_box(&x).sum_axis(Axis(0)), exact);
            }
        }
    }
}

fn calls() {
    for distribution in [NORMAL, WIDEST] {
        let x = sample(distribution, 4096);
        let plain = || black_box(&x).iter().sum::<f64>();
        let exact = || black_box(&x).iter().sum::<Accumulator>().round::<f64>();
        compare(&format!("add, {}", distribution.0), x.len(), plain, exact);
        let pairs = || black_box(&x).iter().zip(&x[1..]);
        let exact = || {
            let mut total = Accumulator::new();
            pairs().for_each(|(&x, &y)| total.add_product(x, y));
            total.round::<f64>()
        };
        let plain = || pairs().map(|(x, y)| x * y).sum::<f64>();
        compare(&format!("add_product, {}", distribution.0), x.len(), plain, exact);
    }
    let mut total = Accumulator::new();
    total.add_squares(&sample(NORMAL, 1000));
    let plain: f64 = total.round();
    compare("round", 1, || black_box(plain), || black_box(&total).round::<f64>());
    compare("sqrt", 1, || black_box(plain).sqrt(), || black_box(&total).sqrt::<f64>());
    let exact = || black_box(&total).divided::<f64>(black_box(1000));
    compare("divided", 1, || black_box(plain) / 1000.0, exact);
}

fn sum<T: Float>(x: &(impl Input<Element = T> + ?Sized)) -> T {
    let mut total = Accumulator::new();
    total.add_all(black_box(x));
    total.round()
}

fn dot<T: Float, A: Input<Element = T> + ?Sized>(x: &A, y: &A) -> T {
    let mut total = Accumulator::new();
    total.add_products(black_box(x), y);
    total.round()
}

fn compare_sums(name: &str, x: &[f64]) {
    compare(&format!("sum, {name}"), x.len(), || black_box(x).iter().sum::<f64>(), || sum(x));
}

/// Times the dot product of the two halves of `both`.
fn compare_dots(name: &str, both: &[f64]) {
    let (x, y) = both.split_at(both.len() / 2);
    let plain = || black_box(x).iter().zip(y).map(|(x, y)| x * y).sum::<f64>();
    compare(&format!("dot, {name}"), x.len(), plain, || dot(x, y));
}

/// Prints a row: the nanoseconds that each contender takes for one of its `terms`.
fn compare<A, B>(name: &str, terms: usize, plain: impl Fn() -> A, exact: impl Fn() -> B) {
    fn time<R>(terms: usize, run: impl Fn() -> R) -> f64 {
        let repeats = (2_000_000 / (terms + 50)).max(1);
        let start = Instant::now();
        for _ in 0..repeats {
            black_box(run());
        }
        start.elapsed().as_secs_f64() * 1e9 / (repeats * terms) as f64
    }
    let (mut plain_ns, mut exact_ns) = (f64::MAX, f64::MAX);
    for _ in 0..5 {
        plain_ns = plain_ns.min(time(terms, &plain));
        exact_ns = exact_ns.min(time(terms, &exact));
    }
    println!("{name:<48} {plain_ns:>9.3} {exact_ns:>9.3} {:>8.2}x", plain_ns / exact_ns);
}

fn sample((_, draw): Distribution, len: usize) -> Vec<f64> {
    let mut random = Random(1);
    (0..len).map(|_| draw(&mut random)).collect()
}

fn narrowed(x: &[f64]) -> Vec<f32> {
    x.iter().map(|&x| x as f32).collect()
}

/// A linear congruential generator, of which only the upper bits are used.
struct Random(u64);

impl Random {
    fn uniform(&mut self) -> f64 {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 11) as f64 / (1u64 << 53) as f64
    }

    fn normal(&mut self) -> f64 {
        (-2.0 * (1.0 - self.uniform()).ln()).sqrt() * (std::f64::consts::TAU * self.uniform()).cos()
    }

    /// Either sign, and an exponent uniform between ±`decades`.
    fn decades(&mut self, decades: f64) -> f64 {
        10f64.powf(decades * (2.0 * self.uniform() - 1.0)).copysign(self.uniform() - 0.5)
    }

    /// Normal, but scaled by `scale` with the given probability.
    fn sometimes(&mut self, probability: f64, scale: f64) -> f64 {
        self.normal() * if self.uniform() < probability { scale } else { 1.0 }
    }
}
