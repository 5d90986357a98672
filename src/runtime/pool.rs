//! The one thread pool.
//!
//! It runs one job at a time, and a caller who finds it busy does the work alone. Each thread starts
//! on its own share of the tasks, so repeated ops find their data in the same core's cache, and then
//! helps with the others' shares, so nobody waits for a thread that is slow to wake.

use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use memmap2::MmapMut;
use smallvec::SmallVec;

use crate::Result;
use crate::limits::{MAX_THREADS, check_threads};

/// How long an idle worker watches for the next op before it sleeps. Waking takes about as long.
const WATCH: Duration = Duration::from_micros(200);
const STACK_BYTES: usize = 2 << 20;

/// Zero until first read or set.
static THREADS: AtomicUsize = AtomicUsize::new(0);
static POOL: AtomicPtr<Pool> = AtomicPtr::new(ptr::null_mut());

/// The most threads that one CPU op uses.
///
/// Until it is set, this is the number of CPUs that the process may use, within its affinity mask
/// and cgroup quota, or `OMP_NUM_THREADS` if that is lower.
pub fn get_num_threads() -> usize {
    if THREADS.load(Relaxed) == 0 {
        let allowed = thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
        // Launchers such as torchrun and Ray share a host between processes through this variable.
        let share = std::env::var("OMP_NUM_THREADS").ok().and_then(|text| text.trim().parse().ok());
        let threads = share.filter(|share| (1..allowed).contains(share)).unwrap_or(allowed);
        let _ = THREADS.compare_exchange(0, threads, Relaxed, Relaxed);
    }
    THREADS.load(Relaxed)
}

/// Sets the most threads that one CPU op uses. Results don't depend on it.
///
/// # Errors
///
/// Unless `threads` is 1 to 1024.
pub fn set_num_threads(threads: usize) -> Result<()> {
    check_threads(threads)?;
    THREADS.store(threads, Relaxed);
    Ok(())
}

/// A value on cache lines of its own.
#[derive(Default)]
#[repr(align(128))]
struct Apart<T>(T);

/// Takes a task's number and a worker's.
type Body<'a> = &'a (dyn Fn(usize, usize) + Sync);

struct Work<'a> {
    body: Body<'a>,
    /// For each thread, the next task of its share and the end of the share.
    shares: SmallVec<[Apart<(AtomicUsize, usize)>; 8]>,
}

impl Work<'_> {
    fn help(&self, worker: usize) {
        let (before, from_own) = self.shares.split_at(worker);
        for Apart((next, end)) in from_own.iter().chain(before) {
            while next.load(Relaxed) < *end {
                let task = next.fetch_add(1, Relaxed);
                if task < *end {
                    (self.body)(task, worker);
                }
            }
        }
    }
}

struct Worker {
    thread: Thread,
    called: Arc<Apart<AtomicBool>>,
}

#[derive(Default)]
struct Pool {
    /// Whoever holds this lock has the pool.
    workers: Mutex<Vec<Worker>>,
    work: Apart<AtomicPtr<Work<'static>>>,
    /// How many workers may be looking at `work`.
    inside: Apart<AtomicUsize>,
}

impl Pool {
    fn get() -> &'static Self {
        if POOL.load(Acquire).is_null() {
            // A thread that loses this race leaks an empty pool.
            let new = Box::into_raw(Box::default());
            let _ = POOL.compare_exchange(ptr::null_mut(), new, Release, Relaxed);
        }
        // SAFETY: pools are never freed, and the pointer is cleared only in a new child process,
        // whose one thread is then inside `fork`.
        unsafe { &*POOL.load(Acquire) }
    }

    fn serve(&self, worker: usize, called: &AtomicBool) {
        loop {
            let idle_since = Instant::now();
            while !spin_until(|| called.load(Relaxed)) {
                match idle_since.elapsed() < WATCH {
                    true => thread::yield_now(),
                    false => thread::park(),
                }
            }
            called.swap(false, SeqCst);
            self.inside.0.fetch_add(1, SeqCst);
            // SAFETY: the owner of the work clears the pointer and then waits for `inside` to be
            // zero. All four accesses are sequentially consistent, so work seen here outlives them.
            if let Some(work) = unsafe { self.work.0.load(SeqCst).as_ref() }
                && worker < work.shares.len()
            {
                work.help(worker);
            }
            self.inside.0.fetch_sub(1, Release);
        }
    }

    /// Starts workers until there are `wanted`, or the system has no more to give.
    fn grow(&'static self, workers: &mut Vec<Worker>, wanted: usize) {
        // A thread that gets its stack, but then no memory for its own variables, ends the process.
        while workers.len() < wanted && MmapMut::map_anon(4 * STACK_BYTES).is_ok() {
            let number = workers.len() + 1;
            let called = Arc::<Apart<AtomicBool>>::default();
            let own = Arc::clone(&called);
            let builder = thread::Builder::new().name(format!("anydevice-{number}"));
            match builder.stack_size(STACK_BYTES).spawn(move || self.serve(number, &own.0)) {
                Ok(handle) => workers.push(Worker { thread: handle.thread().clone(), called }),
                Err(_) => return,
            }
        }
    }
}

/// Whether `done` came true within a few microseconds.
fn spin_until(done: impl Fn() -> bool) -> bool {
    (0..256).any(|_| {
        std::hint::spin_loop();
        done()
    })
}

/// Withdraws the work from the pool when dropped, and waits for those who took it up.
struct Offer(&'static Pool);

impl Drop for Offer {
    fn drop(&mut self) {
        self.0.work.0.store(ptr::null_mut(), SeqCst);
        while !spin_until(|| self.0.inside.0.load(SeqCst) == 0) {
            thread::yield_now();
        }
    }
}

/// Calls `body(task, worker)` once for each task. Workers are below both `threads` and `tasks`.
pub(super) fn run(tasks: usize, threads: usize, body: Body<'_>) {
    let pool = Pool::get();
    let threads = threads.min(tasks);
    let (Ok(mut workers), 2..) = (pool.workers.try_lock(), threads) else {
        return (0..tasks).for_each(|task| body(task, 0));
    };
    pool.grow(&mut workers, threads - 1);
    let start = |share: usize| share * (tasks / threads) + share.min(tasks % threads);
    let shares = (0..threads).map(|share| Apart((start(share).into(), start(share + 1))));
    let work = Work { body, shares: shares.collect() };
    let _offer = Offer(pool);
    pool.work.0.store(ptr::from_ref(&work).cast_mut().cast(), SeqCst);
    for worker in workers.iter().take(threads - 1) {
        worker.called.0.store(true, SeqCst);
        worker.thread.unpark();
    }
    work.help(0);
}

/// Abandons the pool, whose threads a forked child does not have.
pub(super) fn forget() {
    POOL.store(ptr::null_mut(), Relaxed);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_task_runs_once_and_no_worker_number_is_shared() {
        for (tasks, threads) in [(0, 4), (1, 4), (3, 8), (1000, 3), (1001, 16)].repeat(20) {
            let runs: Vec<_> = (0..tasks).map(|_| AtomicUsize::new(0)).collect();
            let busy: Vec<_> = (0..threads.min(tasks)).map(|_| AtomicBool::new(false)).collect();
            let shared = AtomicBool::new(false);
            run(tasks, threads, &|task, worker| {
                shared.fetch_or(busy[worker].swap(true, SeqCst), SeqCst);
                runs[task].fetch_add(1, SeqCst);
                busy[worker].store(false, SeqCst);
            });
            assert!(runs.iter().all(|runs| runs.load(SeqCst) == 1));
            assert!(!shared.load(SeqCst));
        }
    }

    #[test]
    fn a_task_can_start_a_job_of_its_own() {
        let total = AtomicUsize::new(0);
        run(4, 2, &|_, _| run(5, 2, &|task, _| _ = total.fetch_add(task, SeqCst)));
        assert_eq!(total.load(SeqCst), 4 * (1 + 2 + 3 + 4));
    }
}
