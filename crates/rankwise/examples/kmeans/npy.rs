//! NumPy's `.npy` files.

use std::fs::{self, File};
use std::io::{self, BufReader};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use npyz::{DType, Deserialize, NpyFile, Order, TypeChar, WriteOptions, WriterBuilder};
use rankwise::ndarray::{Array2, ShapeBuilder};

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
pub fn parse(source: impl io::Read) -> Result<Array2<f64>> {
    let file = NpyFile::new(source).context("no valid .npy header")?;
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

fn values<T: Deserialize>(file: NpyFile<impl io::Read>, widen: fn(T) -> f64) -> Result<Vec<f64>> {
    let values: io::Result<_> = file.data()?.map(|value| value.map(widen)).collect();
    values.map_err(|error| match error.kind() {
        io::ErrorKind::UnexpectedEof => anyhow!("the file is truncated"),
        _ => error.into(),
    })
}
