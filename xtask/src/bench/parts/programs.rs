//! Whole programs, timed from launch to exit: the examples against `bench/mpi/programs`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use super::super::contender::Contender;
use super::super::mode::Mode;
use super::super::peers::{compile, compile_sources, confined};
use super::super::results::{Case, Entrant, Heat, Results, Row};
use super::super::{cores, table};
use super::{Findings, Meeting};
use crate::command::{Run, build, root};

const MODES: [Mode; 2] = [Mode::Processes, Mode::Threads];
const POINTS: usize = 1_000_000;
const DIMENSIONS: usize = 4;
const CLUSTERS: usize = 8;
const ITERATIONS: usize = 40;

#[derive(Clone, Copy)]
enum Program {
    /// The benchmark's own server, with no request.
    StartUp,
    Cg {
        side: usize,
    },
    KMeans,
}

/// Start-up comes first. It is also the program that gives each contender's version.
const PROGRAMS: [Program; 4] =
    [Program::StartUp, Program::Cg { side: 400 }, Program::Cg { side: 800 }, Program::KMeans];

impl Program {
    fn case(self) -> Case {
        let (name, size) = match self {
            Self::StartUp => ("start-up", String::new()),
            Self::Cg { side } => ("cg", format!("{side} × {side}")),
            Self::KMeans => ("kmeans", format!("{POINTS} × {DIMENSIONS}")),
        };
        Case { collective: name.into(), bytes: 0, size, grid: false }
    }

    /// What every contender's run must agree on, and the share by which it may differ.
    fn answer(self, printed: &str) -> Result<(f64, f64)> {
        let after = |label: &str| -> Result<f64> {
            let rest =
                printed.split_once(label).with_context(|| format!("no {label:?} in {printed}"));
            Ok(rest?.1.split_whitespace().next().unwrap_or_default().parse()?)
        };
        match self {
            Self::StartUp => Ok((after("ready ")?, 0.0)),
            Self::Cg { .. } => {
                ensure!(after("error: ")? < 1e-9, "the solution is wrong: {printed}");
                Ok((after("iterations: ")?, 1e-2))
            }
            Self::KMeans => Ok((after("with inertia ")?, 1e-8)),
        }
    }
}

impl Meeting<'_> {
    pub fn programs(&self) -> Result<Findings> {
        let (ranks, rounds, points) =
            (self.args.ranks(), self.rounds(3), self.scratch.join("points.npy"));
        fs::write(&points, points_file())?;
        let crowded = ranks > cores();
        // For each contender, a command for each program.
        let (mut names, mut commands) = (Vec::new(), Vec::new());
        for peer in self.peers(crowded)? {
            let prefix = peer.install()?;
            let command = |program| -> Result<Command> {
                let mut command = peer.mpiexec(&prefix, crowded)?;
                command.args(["-n", &ranks.to_string()]);
                self.add_peers_program(&mut command, program, &prefix, &points)?;
                Ok(command)
            };
            names.push(peer.name());
            commands.push(PROGRAMS.into_iter().map(command).collect::<Result<Vec<_>>>()?);
        }
        let peer_count = names.len();
        for mode in MODES {
            let command = |program| self.own_command(program, mode, ranks, &points);
            names.push(mode.name());
            commands.push(PROGRAMS.into_iter().map(command).collect::<Result<_>>()?);
        }

        let mut peers = Vec::new();
        for (name, commands) in names.into_iter().zip(&mut commands) {
            let version = Contender::start(name, &mut commands[0])?.await_ready(ranks)?;
            peers.push(Entrant { name, version });
        }
        let mut rows = PROGRAMS.map(|program| Row { case: program.case(), heats: Vec::new() });
        for round in 0..rounds {
            for (index, row) in rows.iter_mut().enumerate() {
                let times = in_turn(&mut commands, index, round + index);
                let mut peers = times.with_context(|| format!("running {}", row.case))?;
                let modes = peers.split_off(peer_count);
                row.heats.push(Heat { peers, modes });
            }
        }
        let modes = peers.split_off(peer_count);
        let results = Results { ranks, rounds, peers, modes, rows: rows.into() };
        let preface = "Times are from launch to exit, so those of the examples include a start-up.";
        let text = format!("{preface}\n\n{}", table::means(&results));
        Ok(Findings { races: vec![results], text, plots: Vec::new(), targets: Vec::new() })
    }

    fn add_peers_program(
        &self,
        command: &mut Command,
        program: Program,
        prefix: &Path,
        points: &Path,
    ) -> Result<()> {
        let compiled = |name: &str| -> Result<PathBuf> {
            let source = root().join(format!("bench/mpi/programs/{name}.c"));
            compile_sources(prefix, &[source], &self.scratch.join(name))
        };
        match program {
            Program::StartUp => command.arg(compile(prefix, self.scratch)?),
            Program::Cg { side } => command.arg(compiled("cg")?).arg(side.to_string()),
            Program::KMeans => {
                let numbers = [CLUSTERS, ITERATIONS].map(|number| number.to_string());
                command.arg(compiled("kmeans")?).arg(points).args(numbers)
            }
        };
        Ok(())
    }

    /// It is confined as the MPIs are, since making the namespace takes time.
    fn own_command(
        &self,
        program: Program,
        mode: Mode,
        ranks: usize,
        points: &Path,
    ) -> Result<Command> {
        let (example, words) = match program {
            Program::StartUp => {
                let mut command = confined(self.rankwise);
                command.args(mode.launcher(self.rankwise, ranks).get_args());
                return Ok(command);
            }
            Program::Cg { side } => ("cg", format!("--side {side}")),
            Program::KMeans => ("kmeans", format!("-k {CLUSTERS} --max-iterations {ITERATIONS}")),
        };
        let example = build(&["--example", example])?;
        let mut command = confined(if mode == Mode::Threads { &example } else { self.rankwise });
        match mode {
            Mode::Threads => command.args(["--threads", &ranks.to_string()]),
            _ => command.args(["run", "--no-tags", "-n", &ranks.to_string()]).arg(example),
        };
        command.args(words.split(' ')).args(matches!(program, Program::KMeans).then_some(points));
        Ok(command)
    }
}

/// Each contender's seconds for the program at `index`. They take turns to go `first`.
fn in_turn(commands: &mut [Vec<Command>], index: usize, first: usize) -> Result<Vec<f64>> {
    let count = commands.len();
    let (mut seconds, mut agreed) = (vec![0.0; count], None);
    for contender in (first..first + count).map(|turn| turn % count) {
        let start = Instant::now();
        let printed = commands[contender][index].stdin(Stdio::null()).read()?;
        seconds[contender] = start.elapsed().as_secs_f64();
        let (answer, tolerance) = PROGRAMS[index].answer(&printed)?;
        let agreed = *agreed.get_or_insert(answer);
        ensure!(
            (answer - agreed).abs() <= tolerance * agreed,
            "one found {agreed}, and one {answer}"
        );
    }
    Ok(seconds)
}

/// A `.npy` file of points that fill a cube evenly, so that the centres are slow to settle.
fn points_file() -> Vec<u8> {
    let header =
        format!("{{'descr': '<f8', 'fortran_order': False, 'shape': ({POINTS}, {DIMENSIONS})}}");
    let mut file = [b"\x93NUMPY\x01\x00\x76\x00", format!("{header:117}\n").as_bytes()].concat();
    let mut state = 1u64;
    for _ in 0..POINTS * DIMENSIONS {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        file.extend(((state >> 11) as f64 / (1u64 << 53) as f64).to_le_bytes());
    }
    file
}
