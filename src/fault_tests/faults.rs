//! Which call fails, and how.

use std::sync::Mutex;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// One call fails without effect.
    Before,
    /// One call takes effect, and is reported as failed.
    After,
    /// All calls from one on fail without effect, as for a process that is killed.
    OutageBefore,
    /// The same, but the first takes effect, and deletes go on working. That shows a
    /// writer that clears away the files of a commit that it only thinks has failed.
    OutageAfter,
    /// From one call on, all that need room fail.
    Full,
    /// One call takes effect and is never answered, and the caller gives up.
    Abandoned,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Pass,
    FailBefore,
    FailAfter,
    NoRoom,
    Hang,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Call {
    Read,
    Write,
    Delete,
}

#[derive(Debug, Default)]
pub struct Faults(Mutex<(usize, Option<(usize, Fault)>)>);

impl Faults {
    /// Fails the call with this number, counted from now.
    pub fn plan(&self, fault: Option<(usize, Fault)>) {
        *self.0.lock().unwrap() = (0, fault);
    }

    /// A disk that is full by now no longer is.
    pub fn make_room(&self) {
        let (calls, plan) = &mut *self.0.lock().unwrap();
        plan.take_if(|&mut (first, fault)| fault == Fault::Full && *calls > first);
    }

    pub fn calls(&self) -> usize {
        self.0.lock().unwrap().0
    }

    pub fn next(&self, call: Call) -> Verdict {
        let (calls, plan) = &mut *self.0.lock().unwrap();
        *calls += 1;
        let Some((first, fault)) = plan.filter(|&(first, _)| *calls > first) else {
            return Verdict::Pass;
        };
        match (fault, *calls == first + 1) {
            (Fault::After | Fault::OutageAfter, true) => Verdict::FailAfter,
            (Fault::OutageAfter, _) if call == Call::Delete => Verdict::Pass,
            (Fault::Before, true) | (Fault::OutageBefore | Fault::OutageAfter, _) => {
                Verdict::FailBefore
            }
            (Fault::Full, _) if call == Call::Write => Verdict::NoRoom,
            (Fault::Abandoned, true) => Verdict::Hang,
            _ => Verdict::Pass,
        }
    }
}
