//! Runs chunks of work on several threads, with results that don't depend on how many.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Condvar, LazyLock, Mutex, OnceLock, PoisonError, mpsc};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use super::crew::{Crew, SPIN, lock};
use crate::error::{Error, Result, require_memory, reserve};

const POLL_INTERVAL: Duration = Duration::from_millis(40);
/// Room for the buffers of one chunk, which would abort the process if they couldn't be had.
const JOB_BYTES: usize = 3 << 20;
/// About a tenth of a second, which an interrupt can wait for.
const MOST_UNWATCHED_OPERATIONS: usize = 200_000_000;
/// More only cost memory, whatever `n_jobs` asks.
const MOST_THREADS_PER_CORE: usize = 4;
/// A thread that ran further ahead of a slow one would pile up results in memory.
const MOST_UNFOLDED_PER_THREAD: usize = 2;

/// Counted once, because it reads files and takes longer than a small fit.
static CORES: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));

/// How far a long job has come.
#[derive(Clone, Copy, Debug)]
pub struct Progress {
    pub rows_read: usize,
    pub steps: usize,
}

pub struct Workers<'a> {
    n_jobs: Option<i64>,
    threads: OnceLock<usize>,
    /// A pass within a job gets only the threads that are idle.
    crew: Crew,
    /// Asked now and then, on the calling thread alone, whether to go on.
    poll: Box<dyn Fn(Progress) -> Result<()> + Sync + 'a>,
    /// Those that this is part of, which are asked in place of `poll`.
    parent: Option<&'a Self>,
    caller: ThreadId,
    created: Instant,
    /// In milliseconds since then. It has no lock, since even the smallest step checks.
    last_poll: AtomicU64,
    interrupted: AtomicBool,
    pub rows_read: AtomicUsize,
    pub steps: AtomicUsize,
}

/// Splits `0..len` evenly into ranges of at most `most`. The count suits 2, 4 or 8 threads.
pub fn chunks(len: usize, most: usize) -> impl ExactSizeIterator<Item = Range<usize>> + Send {
    let needed = len.div_ceil(most.max(1));
    let count = if needed <= 8 { needed.next_power_of_two() } else { needed.next_multiple_of(8) };
    let size = len.div_ceil(count).next_multiple_of(8).max(1);
    (0..len).step_by(size).map(move |start| start..len.min(start + size))
}

/// What the threads of one pass share.
struct SharedJobs<Jobs, T, Fold> {
    jobs: Jobs,
    started: usize,
    folded: usize,
    waiting: BTreeMap<usize, Result<T>>,
    fold: Fold,
    outcome: Result<()>,
}

impl<'a> Workers<'a> {
    pub fn new(n_jobs: Option<i64>, poll: impl Fn(Progress) -> Result<()> + Sync + 'a) -> Self {
        Self {
            n_jobs,
            threads: OnceLock::new(),
            crew: Crew::default(),
            poll: Box::new(poll),
            parent: None,
            caller: thread::current().id(),
            created: Instant::now(),
            last_poll: AtomicU64::new(0),
            interrupted: AtomicBool::new(false),
            rows_read: AtomicUsize::new(0),
            steps: AtomicUsize::new(0),
        }
    }

    /// One thread, which nothing interrupts.
    pub fn unwatched() -> Self {
        Self::new(Some(1), |_| Ok(()))
    }

    /// For work within a job: one thread, which stops when this does.
    pub fn serial(&self) -> Workers<'_> {
        self.child(1)
    }

    /// For a pass that starts beside a shorter job: it has every thread that is idle now, though one is briefly shared.
    pub fn unshared(&self) -> Workers<'_> {
        self.child(self.idle_threads())
    }

    fn child(&self, threads: usize) -> Workers<'_> {
        Workers { parent: Some(self), ..Workers::new(i64::try_from(threads).ok(), |_| Ok(())) }
    }

    pub fn threads(&self) -> usize {
        *self.threads.get_or_init(|| {
            let cores = *CORES;
            let from_environment = || {
                let levels = std::env::var("OMP_NUM_THREADS").ok()?;
                levels.split(',').next()?.trim().parse().ok().filter(|&count| count > 0)
            };
            let count = |n: i64| usize::try_from(n.unsigned_abs()).unwrap_or(usize::MAX);
            match self.n_jobs.or_else(from_environment) {
                None => cores,
                Some(n) if n < 0 => (cores + 1).saturating_sub(count(n)).max(1),
                Some(n) => count(n).min(MOST_THREADS_PER_CORE * cores),
            }
        })
    }

    /// With the one that asks.
    fn idle_threads(&self) -> usize {
        self.threads().saturating_sub(self.crew.busy()).max(1)
    }

    /// Fails once the job has been interrupted. Long loops call this every few milliseconds.
    pub fn check(&self) -> Result<()> {
        if self.interrupted.load(Relaxed) {
            return Err(Error::Interrupted);
        }
        if let Some(parent) = self.parent {
            return parent.check();
        }
        let due = Duration::from_millis(self.last_poll.load(Relaxed)) + POLL_INTERVAL;
        if self.created.elapsed() < due || thread::current().id() != self.caller {
            return Ok(());
        }
        let progress =
            Progress { rows_read: self.rows_read.load(Relaxed), steps: self.steps.load(Relaxed) };
        let outcome = (self.poll)(progress);
        self.interrupted.store(outcome.is_err(), Relaxed);
        let now = u64::try_from(self.created.elapsed().as_millis()).unwrap_or(u64::MAX);
        self.last_poll.store(now, Relaxed);
        outcome
    }

    /// `vec![value; len]`, for a length at which first touching the pages takes long.
    pub fn filled<T: Clone>(&self, value: T, len: usize) -> Result<Vec<T>> {
        const BYTES_BETWEEN_CHECKS: usize = 1 << 23;
        let step = BYTES_BETWEEN_CHECKS / size_of::<T>();
        let mut values = Vec::new();
        reserve(&mut values, len)?;
        for end in (step..len).step_by(step) {
            values.resize(end, value.clone());
            self.check()?;
        }
        values.resize(len, value);
        Ok(values)
    }

    /// Runs about this many operations that can't call `check`. If that is long, they get a thread
    /// of their own, which an interrupt leaves to finish unwatched.
    pub fn opaque<T: Send + 'static>(
        &self,
        operations: usize,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T> {
        self.check()?;
        if operations < MOST_UNWATCHED_OPERATIONS {
            return Ok(work());
        }
        let (sender, receiver) = mpsc::channel();
        let refused = Error::unavailable("a thread", "the system refused one, or it failed");
        thread::Builder::new()
            .spawn(move || drop(sender.send(work())))
            .map_err(|_| refused.clone())?;
        loop {
            match receiver.recv_timeout(POLL_INTERVAL / 4) {
                Ok(result) => return Ok(result),
                Err(mpsc::RecvTimeoutError::Timeout) => self.check()?,
                Err(mpsc::RecvTimeoutError::Disconnected) => return Err(refused),
            }
        }
    }

    /// Runs two pieces of work side by side.
    pub fn join<A: Send, B: Send>(
        &self,
        first: impl Fn() -> Result<A> + Sync,
        second: impl Fn() -> Result<B> + Sync,
    ) -> Result<(A, B)> {
        let mut a = None;
        let mut b = None;
        let mut run_first = || first().map(|done| a = Some(done));
        let mut run_second = || second().map(|done| b = Some(done));
        let jobs: [&mut (dyn FnMut() -> Result<()> + Send); 2] = [&mut run_first, &mut run_second];
        self.for_each(jobs.into_iter(), |job| job())?;
        a.zip(b).ok_or(Error::Interrupted)
    }

    /// `join`, unless the work is too short to repay a thread.
    pub fn join_if<A: Send, B: Send>(
        &self,
        is_long: bool,
        first: impl Fn() -> Result<A> + Sync,
        second: impl Fn() -> Result<B> + Sync,
    ) -> Result<(A, B)> {
        if is_long { self.join(first, second) } else { Ok((first()?, second()?)) }
    }

    /// `fold` for long jobs that have passes of their own. Each gets one thread, but a last one that would run alone gets them all.
    pub fn fold_long<Job: Send, T: Send>(
        &self,
        mut jobs: impl ExactSizeIterator<Item = Job> + DoubleEndedIterator + Send,
        work: impl Fn(Job, &Workers) -> Result<T> + Sync,
        mut fold: impl FnMut(T) + Send,
    ) -> Result<()> {
        let last = if jobs.len() % self.threads() == 1 { jobs.next_back() } else { None };
        let serial = self.serial();
        self.fold(jobs, |job| work(job, &serial), &mut fold)?;
        last.map_or(Ok(()), |job| work(job, self).map(fold))
    }

    /// `fold` for results whose folding is a pass of its own. The last few have no job to run beside, so they get every thread.
    pub fn fold_by_passes<Job, T: Send>(
        &self,
        jobs: impl ExactSizeIterator<Item = Job> + Send,
        work: impl Fn(Job) -> Result<T> + Sync,
        mut fold: impl FnMut(T, &Workers) -> Result<()> + Send,
    ) -> Result<()> {
        let mut left = jobs.len();
        let mut last = Vec::new();
        let mut outcome = Ok(());
        self.fold(jobs, work, |result| {
            left -= 1;
            if left < self.threads() {
                last.push(result);
            } else if outcome.is_ok() {
                outcome = fold(result, &Workers::unwatched());
            }
        })?;
        outcome?;
        last.into_iter().try_for_each(|result| fold(result, self))
    }

    pub fn for_each<Job>(
        &self,
        jobs: impl ExactSizeIterator<Item = Job> + Send,
        work: impl Fn(Job) -> Result<()> + Sync,
    ) -> Result<()> {
        self.fold(jobs, work, |()| ())
    }

    /// Works on the jobs in parallel, and folds their results in order, up to the first error.
    pub fn fold<Job, T: Send>(
        &self,
        mut jobs: impl ExactSizeIterator<Item = Job> + Send,
        work: impl Fn(Job) -> Result<T> + Sync,
        mut fold: impl FnMut(T) + Send,
    ) -> Result<()> {
        let count = jobs.len();
        let threads = if count > 1 { self.idle_threads().min(count) } else { 1 };
        let work = |job| self.check().and_then(|()| work(job));
        if count > 1 {
            require_memory(JOB_BYTES * threads)?;
        }
        if threads == 1 {
            return jobs.try_for_each(|job| work(job).map(&mut fold));
        }
        let waiting = BTreeMap::new();
        let queue =
            Mutex::new(SharedJobs { jobs, started: 0, folded: 0, waiting, fold, outcome: Ok(()) });
        let advanced = Condvar::new();
        let serve = |is_caller: bool| {
            let _guard = StopOnPanic(&self.interrupted);
            let mut shared = lock(&queue);
            let mut idle_since = None;
            while shared.outcome.is_ok() && shared.folded < count {
                if shared.started < count.min(shared.folded + MOST_UNFOLDED_PER_THREAD * threads) {
                    let Some(job) = shared.jobs.next() else { break };
                    let index = shared.started;
                    shared.started += 1;
                    idle_since = None;
                    drop(shared);
                    let result = work(job);
                    shared = lock(&queue);
                    shared.deliver(index, result);
                    advanced.notify_all();
                } else if shared.started == count && !is_caller {
                    break;
                } else {
                    if idle_since.get_or_insert_with(Instant::now).elapsed() < SPIN {
                        drop(shared);
                        thread::yield_now();
                    } else {
                        drop(advanced.wait_timeout(shared, POLL_INTERVAL / 4));
                    }
                    let outcome = self.check();
                    shared = lock(&queue);
                    if outcome.is_err() {
                        shared.outcome = outcome;
                    }
                }
            }
        };
        // If the system refuses a thread, the others do its share.
        self.crew.run(threads - 1, &|| serve(false), &|| serve(true));
        if self.interrupted.load(Relaxed) {
            return Err(Error::Interrupted);
        }
        queue.into_inner().unwrap_or_else(PoisonError::into_inner).outcome
    }
}

impl<Jobs, T, Fold: FnMut(T)> SharedJobs<Jobs, T, Fold> {
    fn deliver(&mut self, index: usize, result: Result<T>) {
        self.waiting.insert(index, result);
        while self.outcome.is_ok()
            && let Some(result) = self.waiting.remove(&self.folded)
        {
            self.outcome = result.map(&mut self.fold);
            self.folded += 1;
        }
    }
}

/// Keeps the other threads from waiting for ever on the result of one that panicked.
struct StopOnPanic<'a>(&'a AtomicBool);

impl Drop for StopOnPanic<'_> {
    fn drop(&mut self) {
        if thread::panicking() {
            self.0.store(true, Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn results_are_folded_in_order_on_any_number_of_threads() {
        for threads in [1, 2, 4] {
            let mut seen = Vec::new();
            let workers = Workers::new(Some(threads), |_| Ok(()));
            workers.fold(chunks(1001, 10), Ok, |range| seen.extend(range)).unwrap();
            assert_eq!(seen, (0..1001).collect::<Vec<_>>());
        }
    }

    #[test]
    fn large_results_are_folded_in_order_and_the_last_with_every_thread() {
        let workers = Workers::new(Some(2), |_| Ok(()));
        let mut seen = Vec::new();
        let note = |job, own: &Workers| {
            seen.push((job, own.threads()));
            Ok(())
        };
        workers.fold_by_passes(0..4, Ok, note).unwrap();
        assert_eq!(seen, [(0, 1), (1, 1), (2, 2), (3, 2)]);
        let fail = |job, _: &Workers| if job == 0 { Err(Error::Interrupted) } else { Ok(()) };
        assert_eq!(workers.fold_by_passes(0..4, Ok, fail), Err(Error::Interrupted));
    }

    #[test]
    fn a_pass_within_a_job_starts_no_thread_while_all_are_busy() {
        let workers = Workers::new(Some(2), |_| Ok(()));
        let both_are_busy = std::sync::Barrier::new(2);
        let job = |_| {
            both_are_busy.wait();
            let own = thread::current().id();
            let stays =
                workers.fold(0..50, |_| Ok(thread::current().id()), |id| assert_eq!(id, own));
            both_are_busy.wait();
            stays
        };
        workers.for_each(0..2, job).unwrap();
    }

    #[test]
    fn an_interrupt_reaches_a_long_job_on_another_thread() {
        let workers = Workers::new(Some(2), |_| Err(Error::Interrupted));
        let caller = thread::current().id();
        let both_have_started = std::sync::Barrier::new(2);
        let job = |_, own: &Workers| {
            both_have_started.wait();
            while thread::current().id() != caller {
                own.check()?;
            }
            Ok(())
        };
        assert_eq!(workers.fold_long(0..2, job, |()| ()), Err(Error::Interrupted));
    }

    #[test]
    fn the_first_error_in_order_is_the_one_reported() {
        let fail =
            |row| if row < 5 { Ok(()) } else { Err(Error::NegativeWeight { value: -1.0, row }) };
        assert_eq!(Workers::new(Some(4), |_| Ok(())).for_each(0..100, fail), fail(5));
    }

    #[test]
    fn a_refusal_from_the_poll_ends_endless_work_on_every_thread() {
        let workers = Workers::new(Some(3), |_| Err(Error::Interrupted));
        let endless = |_| loop {
            workers.check()?;
        };
        assert_eq!(workers.for_each(0..3, endless), Err(Error::Interrupted));
    }
}
