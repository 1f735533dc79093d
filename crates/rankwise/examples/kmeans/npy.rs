//! NumPy's `.npy` files.

use std::fs::{self, File};
use std::io::{self, BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use npyz::{DType, Deserialize, NpyFile, Order, TypeChar, WriteOptions, WriterBuilder};
use rankwise::ndarray::{Array2, ShapeBuilder};

/// NumPy too refuses a longer header, unless it is told to trust the file.
const LONGEST_HEADER: usize = 10_000;

/// Reads a matrix of finite numbers: floats or integers, in any order of elements or bytes.
pub fn read_matrix(path: &Path) -> Result<Array2<f64>> {
    let read = || parse(BufReader::new(File::open(path)?));
    read().with_context(|| format!("cannot read {}", path.display()))
}

pub fn write_labels(path: &Path, labels: &[usize]) -> Result<()> {
    npyz::to_file_1d(path, labels.iter().map(|&label| label as i64))
        .with_context(|| format!("cannot write {}", path.display()))
}

pub fn write_matrix(path: &Path, matrix: &Array2<f64>) -> Result<()> {
    let (mut bytes, shape) = (Vec::new(), [matrix.nrows() as u64, matrix.ncols() as u64]);
    let mut writer =
        WriteOptions::new().default_dtype().shape(&shape).writer(&mut bytes).begin_nd()?;
    writer.extend(matrix.iter().copied())?;
    writer.finish()?;
    fs::write(path, bytes).with_context(|| format!("cannot write {}", path.display()))
}

/// [`read_matrix`] from any source.
pub fn parse(mut source: impl Read) -> Result<Array2<f64>> {
    let mut start = Vec::new();
    source.by_ref().take(2 * LONGEST_HEADER as u64).read_to_end(&mut start)?;
    check_header(&start)?;
    let file = NpyFile::new(start.chain(source)).context("no valid .npy header")?;
    let &[rows, columns] = file.shape() else {
        bail!("expected 2 dimensions, but the shape is {:?}", file.shape());
    };
    ensure!(rows > 0 && columns > 0, "the array is empty: its shape is [{rows}, {columns}]");
    let shape = (rows as usize, columns as usize).set_f(file.order() == Order::Fortran);

    let dtype = file.dtype();
    let DType::Plain(element) = &dtype else { bail!("expected numbers, but found records") };
    let values = match (element.type_char(), element.size_field()) {
        (TypeChar::Float, 8) => values(file, |x: f64| x),
        (TypeChar::Float, 4) => values(file, |x: f32| x.into()),
        (TypeChar::Int, 8) => values(file, |x: i64| x as f64),
        (TypeChar::Int, 4) => values(file, |x: i32| x.into()),
        (TypeChar::Int, 2) => values(file, |x: i16| x.into()),
        (TypeChar::Int, 1) => values(file, |x: i8| x.into()),
        (TypeChar::Uint, 8) => values(file, |x: u64| x as f64),
        (TypeChar::Uint, 4) => values(file, |x: u32| x.into()),
        (TypeChar::Uint, 2) => values(file, |x: u16| x.into()),
        (TypeChar::Uint, 1) => values(file, |x: u8| x.into()),
        _ => bail!("expected float64, float32 or integers, but the dtype is {element}"),
    }?;
    let matrix = Array2::from_shape_vec(shape, values)?;
    if let Some(((row, column), value)) = matrix.indexed_iter().find(|(_, x)| !x.is_finite()) {
        bail!("element [{row}, {column}] is {value}, but all must be finite");
    }
    Ok(matrix)
}

/// Refuses what `npyz` would choke on: each level of brackets multiplies the time that it takes.
fn check_header(start: &[u8]) -> Result<()> {
    let (length, rest) = match start.strip_prefix(b"\x93NUMPY") {
        Some(&[1, _, a, b, ref rest @ ..]) => (u32::from_le_bytes([a, b, 0, 0]) as usize, rest),
        Some(&[2 | 3, _, a, b, c, d, ref rest @ ..]) => {
            (u32::from_le_bytes([a, b, c, d]) as usize, rest)
        }
        _ => bail!("no valid .npy header"),
    };
    ensure!(length <= LONGEST_HEADER, "the header has {length} bytes, over {LONGEST_HEADER}");
    // A matrix's has one pair round the whole, and one round the shape.
    let brackets = rest.iter().take(length).filter(|byte| b"{[(".contains(byte)).count();
    ensure!(brackets <= 2, "expected numbers, but found records or other nesting in the header");
    Ok(())
}

fn values<T: Deserialize>(file: NpyFile<impl Read>, widen: fn(T) -> f64) -> Result<Vec<f64>> {
    let values: io::Result<_> = file.data()?.map(|value| value.map(widen)).collect();
    values.map_err(|error| match error.kind() {
        io::ErrorKind::UnexpectedEof => anyhow!("the file is truncated"),
        _ => error.into(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(version: u8, shape: &str) -> Vec<u8> {
        let header = format!("{{'descr': '|u1', 'fortran_order': False, 'shape': {shape}}}\n");
        let length = &(header.len() as u32).to_le_bytes()[..if version == 1 { 2 } else { 4 }];
        [b"\x93NUMPY", &[version, 0][..], length, header.as_bytes(), &b"{[(".repeat(9000)].concat()
    }

    #[test]
    fn a_header_that_would_take_ages_is_refused_and_data_is_not_taken_for_one() {
        for version in 1..=3 {
            let refusal =
                |shape: String| parse(&file(version, &shape)[..]).unwrap_err().to_string();
            for nest in ["{", "[", "(", "{')':"] {
                assert!(refusal(nest.repeat(60)).contains("nesting in the header"));
            }
            assert!(refusal(" ".repeat(10_000) + "(1, 1)").contains("bytes, over 10000"));
            let matrix = parse(&file(version, "(9000, 3)")[..]).unwrap();
            assert_eq!(matrix, Array2::from_shape_fn((9000, 3), |(_, at)| b"{[("[at].into()));
        }
    }
}
