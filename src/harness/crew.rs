//! Extends the job's coordination to the threads of each process.

use std::any::Any;
use std::sync::{Mutex, MutexGuard};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::failure::{Kind, Result};
use crate::gate::Gate;
use crate::world::{Pulse, World};

type Slot = Mutex<Option<Box<dyn Any + Send>>>;

pub struct Crew<'a> {
    world: &'a World,
    gate: Gate,
    /// Each thread's offer to a fold, and then its answer.
    slots: Vec<Slot>,
}

#[derive(Clone, Copy)]
pub struct Member<'a> {
    crew: &'a Crew<'a>,
    pub thread: usize,
}

impl<'a> Crew<'a> {
    pub fn new(world: &'a World, threads: usize) -> Self {
        Self {
            world,
            gate: Gate::default(),
            slots: (0..threads).map(|_| Slot::default()).collect(),
        }
    }

    pub fn member(&'a self, thread: usize) -> Member<'a> {
        Member { crew: self, thread }
    }

    fn meet(&self) {
        self.gate.pass(self.slots.len());
    }

    fn slot(&self, thread: usize) -> MutexGuard<'_, Option<Box<dyn Any + Send>>> {
        crate::system::lock(&self.slots[thread])
    }

    fn take<T: 'static>(&self, thread: usize) -> Result<T> {
        let value = self
            .slot(thread)
            .take()
            .and_then(|value| value.downcast().ok());
        value
            .map(|value| *value)
            .ok_or_else(|| Kind::Internal.because("threads fell out of step"))
    }
}

impl<'a> Member<'a> {
    pub fn pulse(self) -> &'a Pulse {
        self.crew.world.pulse(self.thread)
    }

    /// Whether this is the one thread of the job that draws conclusions and reports.
    pub fn leads(self) -> bool {
        self.thread == 0 && self.crew.world.process() == 0
    }

    /// As [`World::fold`], over every thread of every process.
    pub fn fold<T, R>(
        self,
        mine: T,
        merge: impl Fn(T, T) -> T,
        conclude: impl FnOnce(T) -> Result<R>,
    ) -> Result<R>
    where
        T: Serialize + DeserializeOwned + Send + 'static,
        R: Serialize + DeserializeOwned + Send + Clone + 'static,
    {
        let crew = self.crew;
        if self.thread > 0 {
            *crew.slot(self.thread) = Some(Box::new(mine));
            crew.meet();
            crew.meet();
            return crew.take(self.thread);
        }
        crew.meet();
        let others = 1..crew.slots.len();
        let total = others.clone().try_fold(mine, |total, thread| {
            crew.take(thread).map(|theirs| merge(total, theirs))
        })?;
        let answer = crew.world.fold(total, merge, conclude)?;
        others.for_each(|thread| *crew.slot(thread) = Some(Box::new(answer.clone())));
        crew.meet();
        Ok(answer)
    }

    pub fn barrier(self) -> Result<()> {
        self.fold((), |(), ()| (), Ok)
    }

    /// A barrier for a timed loop, provided that [`World::fast_barrier`] is one in this job.
    pub fn fast_barrier(self) -> Result<()> {
        self.crew.meet();
        if self.crew.world.processes() > 1 {
            if self.thread == 0 {
                self.crew.world.fast_barrier()?;
            }
            self.crew.meet();
        }
        Ok(())
    }
}
