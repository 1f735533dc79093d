//! `rankwise explain`: shows how a collective would be carried out, without running it.
//!
//! The [`args`] make a [`question`]. Its [`answer`] comes from the executor's own choice of
//! [`method`] and a [`trace`] of the plans, with a [`forecast`] of the time if [`speeds`] are given.
//! It is written as [`text`], [`svg`] or JSON.

mod answer;
mod args;
mod forecast;
mod hosts;
mod method;
mod question;
mod speeds;
mod svg;
mod text;
mod trace;

use anyhow::Result;

use self::answer::Answer;
pub use self::args::Args;
use self::args::Format;
use self::question::Question;

/// Runs the command, and gives its exit status.
pub fn main(args: &Args) -> Result<u8> {
    let answer = Answer::new(Question::new(args)?)?;
    let output = match args.format {
        Format::Text => text::render(&answer),
        Format::Svg => svg::render(&answer),
        Format::Json => answer.json()?,
    };
    crate::write_lines(output.lines().map(str::trim_end)).map(|()| 0)
}
