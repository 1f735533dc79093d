//! The predicted time of a call: the simulation, set up as the executor and transport would be.

use rankwise::plan::Placement;
use rankwise::plan::simulation::{
    Direction, LinkLoad, MOST_RANKS, Machine, Prediction, Protocol, Sample, Simulation, Way, Window,
};
use rankwise::{Route, Schedule};
use rankwise_transport::wire::Head;
use rankwise_transport::{PREFACE_BYTES, Rings};
use serde_json::{Value, json};

use super::method::Method;
use super::question::Question;
use super::speeds::{bit_rate, byte_rate, time};
use crate::words::{amount, count};

/// In seconds.
const LEAST_SHOWN: f64 = 1e-9;
const WORD: usize = size_of::<u64>();
/// A wire gives a frame's length in a word, and the terms of a call on lists take three.
const PROTOCOL: Protocol = Protocol {
    frame_bytes: WORD + size_of::<Head>(),
    post_bytes: PREFACE_BYTES + 3 * WORD,
    window,
};

/// Only the windows between hosts count.
fn window(size: usize, outlets: usize, wanted: usize) -> Window {
    let rings =
        Rings::between_hosts(size, outlets, 1, wanted).expect("any plan has room for a byte");
    Window { chunk_bytes: rings.slot_bytes(), chunks: rings.slots() }
}

pub struct Forecast {
    machine: Machine,
    prediction: Prediction,
}

/// One term of the time.
struct Part {
    key: &'static str,
    words: &'static str,
    seconds: f64,
}

impl Forecast {
    /// `tree` is the route's. The error says why there is no prediction.
    pub fn new(
        question: &Question,
        machine: Machine,
        method: Method,
        tree: Option<&Schedule>,
    ) -> Result<Self, String> {
        if question.size() > MOST_RANKS {
            return Err(format!("the simulation takes up to {MOST_RANKS} ranks"));
        }
        let bytes = isize::try_from(question.bytes).map_err(|_| "no array can be so large")?;
        let route = tree.map(Route::along);
        let way = match method {
            Method::Carried => Way::Carried,
            Method::Planned(algorithm) => Way::Planned(algorithm),
            Method::Routed(_) => Way::Routed(route.as_ref().ok_or("the tree is too large")?),
        };
        let [processes, hosts] = question.places();
        let simulation = Simulation {
            placement: Placement { processes: &processes, hosts: &hosts },
            call: question.call(),
            bytes: bytes as usize,
            way,
            machine,
            protocol: PROTOCOL,
        };
        Ok(Self { machine, prediction: simulation.predict() })
    }

    fn parts(&self) -> [Part; 5] {
        let time = self.prediction.time;
        [
            ("opening", "opening exchange", time.opening),
            ("latency", "latency", time.latency),
            ("windows", "full windows", time.windows),
            ("bandwidth", "bandwidth", time.bandwidth),
            ("hosts", "work within hosts", time.hosts),
        ]
        .map(|(key, words, seconds)| Part { key, words, seconds })
    }

    /// The largest part.
    fn limit(&self) -> Part {
        let parts = self.parts().into_iter();
        parts.max_by(|one, other| one.seconds.total_cmp(&other.seconds)).expect("there are five")
    }

    pub fn facts(&self) -> Vec<(&'static str, String)> {
        let (machine, Prediction { link, sample, .. }) = (self.machine, self.prediction);
        let setting = match link {
            Some(_) => {
                format!("links of {} and {}", bit_rate(machine.bandwidth), time(machine.latency))
            }
            None => format!(
                "one host, at {} a rank and {} a hop",
                byte_rate(machine.host_bandwidth),
                time(machine.host_latency)
            ),
        };
        let parts = self.parts().into_iter().filter(|part| part.seconds >= LEAST_SHOWN);
        let parts =
            Vec::from_iter(parts.map(|part| format!("{} {}", part.words, time(part.seconds))));
        let busiest = link.map_or_else(String::new, |LinkLoad { host, direction, bytes }| {
            let way = if direction == Direction::Out { "out of" } else { "into" };
            format!("; the busiest link takes {} {way} host {host}", amount(bytes as u128))
        });
        let mut facts = vec![
            ("time", format!("{}, predicted for {setting}", time(self.prediction.time.total()))),
            ("of which", parts.join(", ")),
            ("limit", format!("{}{busiest}", self.limit().words)),
        ];
        facts.retain(|(_, fact)| !fact.is_empty());
        facts.extend(sample.map(|Sample { ranks, hosts }| {
            let (ranks, hosts) = (count(ranks, "rank"), count(hosts, "host"));
            ("sample", format!("the prediction rests on the plans of {ranks} on {hosts}"))
        }));
        facts
    }

    pub fn json(&self) -> Value {
        let (machine, Prediction { time, link, sample }) = (self.machine, self.prediction);
        let link = link.map(|LinkLoad { host, direction, bytes }| {
            let direction = if direction == Direction::Out { "out" } else { "in" };
            json!({ "host": host, "direction": direction, "bytes": bytes.round() })
        });
        json!({
            "seconds": time.total(),
            "parts": Value::from_iter(self.parts().map(|part| (part.key, part.seconds))),
            "limit": self.limit().key,
            "link": link,
            "sample": sample.map(|Sample { ranks, hosts }| json!({ "ranks": ranks, "hosts": hosts })),
            "machine": {
                "latency": machine.latency,
                "bandwidth": machine.bandwidth,
                "overhead": machine.overhead,
                "host_latency": machine.host_latency,
                "host_bandwidth": machine.host_bandwidth,
            },
        })
    }
}
