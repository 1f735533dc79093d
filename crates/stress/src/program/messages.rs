//! Messages that are sent in one step of a program, and received in a later one.

use rankwise::ndarray::{ArrayD, IxDyn};
use rankwise::{Result, World};
use rankwise_trial::{Dice, Laid, Layout, Started, noise};

#[derive(Clone, Debug)]
struct Message {
    from: usize,
    to: usize,
    tag: u32,
    seed: usize,
    shape: Vec<usize>,
    is_value: bool,
}

impl Message {
    fn random(size: usize, dice: &mut Dice, large: bool) -> Self {
        let most = dice.pick(&[4, 40, 40, 700, 700, 5000, if large { 50_000 } else { 9 }]);
        let shape = [vec![dice.below(most)], vec![dice.below(most / 3), 3]][dice.below(2)].clone();
        let (from, to, tag) = (dice.below(size), dice.below(size), dice.pick(&[0, 1, u32::MAX]));
        Self { from, to, tag, seed: dice.below(1 << 20), shape, is_value: dice.below(5) == 0 }
    }

    fn array(&self) -> ArrayD<u64> {
        let elements = (0..self.shape.iter().product()).map(|index| noise(self.seed, index));
        ArrayD::from_shape_vec(&self.shape[..], elements.collect()).unwrap()
    }

    fn value(&self) -> (String, ArrayD<u64>) {
        (format!("{self:?}"), self.array())
    }

    fn check(&self, right: bool) {
        assert!(right, "a wrong message came in place of {self:?}");
    }

    /// Room for it, in any layout and either kind of memory.
    fn laid(&self, group: &World, own: &mut Dice) -> Result<Laid<u64>> {
        let shared = own.below(4) == 0;
        Laid::new(group, &Layout::new(own, None, self.shape.len(), shared, false), &self.shape)
    }

    fn send(&self, group: &World, own: &mut Dice) -> Result<Option<Started>> {
        let &Self { to, tag, .. } = self;
        match (self.is_value, own.below(3) == 0) {
            (true, true) => {
                return Ok(Some(Started::new(
                    group.start_send_value(&self.value(), to, tag)?,
                    drop,
                )));
            }
            (false, true) => {
                return Ok(Some(Started::new(group.start_send(self.array(), to, tag)?, drop)));
            }
            (true, false) => group.send_value(&self.value(), to, tag)?,
            (false, false) => {
                let mut laid = self.laid(group, own)?;
                laid.assign(&self.array());
                laid.read(|array| group.send(&array, to, tag))?;
            }
        }
        Ok(None)
    }

    fn start_receive(&self, group: &World) -> Result<Started> {
        let (&Self { from, tag, .. }, this) = (self, self.clone());
        Ok(if self.is_value {
            let pending = group.start_receive_value::<(String, ArrayD<u64>)>(from, tag)?;
            Started::new(pending, move |value| this.check(value == this.value()))
        } else {
            let pending = group.start_receive(ArrayD::<u64>::zeros(IxDyn(&[1])), from, tag)?;
            Started::new(pending, move |array| this.check(array == this.array()))
        })
    }

    fn receive(&self, group: &World, own: &mut Dice) -> Result<()> {
        let &Self { from, tag, .. } = self;
        let right = match own.below(3) {
            _ if self.is_value => {
                group.receive_value::<(String, ArrayD<u64>)>(from, tag)? == self.value()
            }
            0 => group.receive::<ArrayD<u64>>(from, tag)? == self.array(),
            _ => {
                let mut out = self.laid(group, own)?;
                let mut after = out.copy();
                after.assign(&self.array());
                group.receive_into(&mut *out.view_mut(), from, tag)?;
                out.memory() == after.memory()
            }
        };
        self.check(right);
        Ok(())
    }
}

/// A group's messages. Every rank knows of them all.
#[derive(Default)]
pub struct Mail {
    unreceived: Vec<Message>,
    started: Vec<Started>,
}

impl Mail {
    /// Sends a few messages. A receive may be started before its message is.
    pub fn send(
        &mut self,
        group: &World,
        dice: &mut Dice,
        own: &mut Dice,
        large: bool,
    ) -> Result<()> {
        for _ in 0..=dice.below(5) {
            let message = Message::random(group.size(), dice, large);
            let expected = dice.below(4) == 0 && self.oldest_like(&message).is_none();
            if expected && message.to == group.rank() {
                self.started.push(message.start_receive(group)?);
            }
            if message.from == group.rank() {
                self.started.extend(message.send(group, own)?);
            }
            self.unreceived.extend((!expected).then_some(message));
        }
        Ok(())
    }

    fn oldest_like(&self, message: &Message) -> Option<usize> {
        let channel = |message: &Message| (message.from, message.to, message.tag);
        self.unreceived.iter().position(|other| channel(other) == channel(message))
    }

    /// Receives a few, in any order that keeps that of each sender and tag.
    pub fn deliver(&mut self, group: &World, dice: &mut Dice, own: &mut Dice) -> Result<()> {
        for _ in 0..dice.below(6).min(self.unreceived.len()) {
            let index = self.oldest_like(&self.unreceived[dice.below(self.unreceived.len())]);
            let message = self.unreceived.remove(index.expect("it is like itself"));
            match own.below(4) {
                _ if message.to != group.rank() => {}
                0 => self.started.push(message.start_receive(group)?),
                _ => message.receive(group, own)?,
            }
        }
        Ok(())
    }

    pub fn deliver_all(&mut self, group: &World, own: &mut Dice) -> Result<()> {
        let mut mine = self.unreceived.drain(..).filter(|message| message.to == group.rank());
        mine.try_for_each(|message| message.receive(group, own))?;
        self.started.drain(..).try_for_each(Started::wait)
    }
}

/// Every rank sends to the one so far ahead, and receives from the one as far behind.
pub fn shift(group: &World, dice: &mut Dice, own: &mut Dice, large: bool) -> Result<()> {
    const TAG: u32 = 7;
    let (rank, size, distance) = (group.rank(), group.size(), dice.below(group.size()));
    let messages = Vec::from_iter((0..size).map(|_| Message::random(size, dice, large)));
    let (to, from) = ((rank + distance) % size, (rank + size - distance) % size);
    let mut out = ArrayD::<u64>::zeros(IxDyn(&[2]));
    if own.below(2) == 0 {
        group.send_receive(&messages[rank].array(), to, &mut out, from, TAG)?;
    } else {
        group.send(&messages[rank].array(), to, TAG)?;
        messages[from]
            .check(group.probe(Some(from), TAG)?.shape() == Some(&messages[from].shape[..]));
        group.receive_into(&mut out, from, TAG)?;
    }
    messages[from].check(out == messages[from].array());
    Ok(())
}
