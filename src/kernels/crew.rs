//! Threads that help one caller from pass to pass, and end with its job.
//!
//! Starting a thread takes as long as a step on some thousands of levels. A pool for the whole
//! process would hang in a forked child, and make one caller wait for another.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, Sender, TryRecvError, channel};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

/// Waking a sleeping core takes about this long, so a shorter wait is spent awake.
pub const SPIN: Duration = Duration::from_micros(200);

type Task<'a> = &'a (dyn Fn() + Sync);

#[derive(Default)]
pub struct Crew {
    idle: Mutex<Vec<Helper>>,
    busy: AtomicUsize,
}

/// Its thread ends once `tasks` is dropped. Waiting for that would add a sixth to a fit of a million rows.
struct Helper {
    tasks: Sender<Task<'static>>,
    outcomes: Receiver<thread::Result<()>>,
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// `None` once the sender is gone.
fn receive<T>(receiver: &Receiver<T>) -> Option<T> {
    let start = Instant::now();
    while start.elapsed() < SPIN {
        match receiver.try_recv() {
            Err(TryRecvError::Empty) => thread::yield_now(),
            outcome => return outcome.ok(),
        }
    }
    receiver.recv().ok()
}

impl Helper {
    /// `None` if the system refuses a thread.
    fn start() -> Option<Self> {
        let (tasks, inbox) = channel::<Task>();
        let (outbox, outcomes) = channel();
        let serve = move || {
            while let Some(task) = receive(&inbox) {
                drop(outbox.send(catch_unwind(AssertUnwindSafe(task))));
            }
        };
        thread::Builder::new().spawn(serve).ok()?;
        Some(Self { tasks, outcomes })
    }
}

impl Crew {
    /// The helpers that are at work.
    pub fn busy(&self) -> usize {
        self.busy.load(Relaxed)
    }

    /// Runs `own` here, and `help` on each of up to `count` other threads. It returns when all have ended.
    pub fn run(&self, count: usize, help: Task, own: Task) {
        let task = || {
            help();
            self.busy.fetch_sub(1, Relaxed);
        };
        // SAFETY: a helper uses the task only until it sends its outcome. Each outcome is awaited
        // below, and no panic passes before that.
        #[allow(unsafe_code)]
        let task = unsafe { std::mem::transmute::<Task, Task<'static>>(&task) };
        let mut helpers = Vec::with_capacity(count);
        let mut outcome = catch_unwind(AssertUnwindSafe(|| {
            for _ in 0..count {
                let idle = lock(&self.idle).pop();
                let Some(helper) = idle.or_else(Helper::start) else { break };
                self.busy.fetch_add(1, Relaxed);
                helper.tasks.send(task).expect("a helper lives as long as its sender");
                helpers.push(helper);
            }
            own();
        }));
        for helper in &helpers {
            outcome = outcome.and(receive(&helper.outcomes).unwrap_or(Ok(())));
        }
        lock(&self.idle).append(&mut helpers);
        outcome.unwrap_or_else(|panic| resume_unwind(panic));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn later_passes_have_the_same_helper() {
        let crew = Crew::default();
        let seen = Mutex::new(Vec::new());
        for _ in 0..3 {
            crew.run(1, &|| lock(&seen).push(thread::current().id()), &|| ());
        }
        let seen = seen.into_inner().unwrap();
        assert_eq!(seen, [seen[0]; 3]);
        assert_ne!(seen[0], thread::current().id());
    }

    #[test]
    fn a_panic_on_either_side_waits_for_the_other() {
        for does_helper_panic in [false, true] {
            let ended = AtomicUsize::new(0);
            let slow: Task = &|| {
                thread::sleep(20 * SPIN);
                ended.fetch_add(1, Relaxed);
            };
            let failing: Task = &|| panic!("on purpose");
            let [help, own] = if does_helper_panic { [failing, slow] } else { [slow, failing] };
            let crew = Crew::default();
            assert!(catch_unwind(AssertUnwindSafe(|| crew.run(1, help, own))).is_err());
            assert_eq!(ended.load(Relaxed), 1);
        }
    }
}
