//! Temperatures as a picture: a perceptually uniform colour map, with isotherms.

use std::fs::File;
use std::io::BufWriter;
use std::path::Path;

use anyhow::Result;
use rankwise::ndarray::Array2;

/// The isotherms cut the colour scale into this many equal bands.
const BANDS: f64 = 12.0;

/// Writes a PNG with a pixel for each cell. Colour goes with the square root of the temperature,
/// which shows the cool trails as well as the hot spots.
pub fn write(path: &Path, temperatures: &Array2<f64>) -> Result<()> {
    let hottest = temperatures.fold(f64::MIN_POSITIVE, |most, &cell| most.max(cell));
    let levels = temperatures.map(|cell| (cell / hottest).sqrt());
    let pixels = Vec::from_iter(levels.indexed_iter().flat_map(|(cell, &level)| {
        let (colour, line) = (colorous::INFERNO.eval_continuous(level), isotherm(&levels, cell));
        colour.into_array().map(|own| own + (0.35 * line * f64::from(255 - own)) as u8)
    }));

    let (file, (rows, columns)) = (BufWriter::new(File::create(path)?), levels.dim());
    let mut encoder = png::Encoder::new(file, columns.try_into()?, rows.try_into()?);
    encoder.set_color(png::ColorType::Rgb);
    encoder.set_compression(png::Compression::High);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(&pixels)?;
    Ok(writer.finish()?)
}

/// How much of a cell an isotherm covers, from 0 to 1.
fn isotherm(levels: &Array2<f64>, (row, column): (usize, usize)) -> f64 {
    let own = levels[[row, column]];
    let at = |row, column| *levels.get([row, column]).unwrap_or(&own);
    let down = at(row + 1, column) - at(row.wrapping_sub(1), column);
    let across = at(row, column + 1) - at(row, column.wrapping_sub(1));
    let nearest = (own * BANDS).round().clamp(1.0, BANDS - 1.0) / BANDS;
    let cells_away = (own - nearest).abs() / (0.5 * down.hypot(across));
    (1.0 - cells_away).max(0.0)
}
