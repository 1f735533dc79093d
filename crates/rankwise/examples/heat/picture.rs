//! Temperatures as a picture: a perceptually uniform colour map, with isotherms.

use rankwise::ndarray::Array2;

/// The isotherms cut the colour scale into this many equal bands.
const BANDS: f64 = 12.0;

/// Red, green and blue for each cell, row by row. Colour goes with the square root of the
/// temperature, which shows the cool trails as well as the hot spots.
pub fn pixels(temperatures: &Array2<f64>) -> Vec<u8> {
    let hottest = temperatures.fold(f64::MIN_POSITIVE, |most, &cell| most.max(cell));
    let levels = temperatures.map(|cell| (cell / hottest).sqrt());
    Vec::from_iter(levels.indexed_iter().flat_map(|(cell, &level)| {
        let (colour, line) = (colorous::INFERNO.eval_continuous(level), isotherm(&levels, cell));
        colour.into_array().map(|own| own + (0.35 * line * f64::from(255 - own)) as u8)
    }))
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
